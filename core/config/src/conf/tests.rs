use super::*;

fn read(text: &str) -> Result<Vec<String>> {
    let mut conf = Conf::default();
    conf.add_text(text, Path::new("test.conf"))?;
    let settings = conf.settings(&Environment::from_pairs([("PORT", "5673")]))?;
    Ok(settings.iter().map(|setting| format!("{}={}", setting.key, setting.value)).collect())
}

#[test]
fn an_untidy_file_reads_like_a_clean_one() {
    let untidy = "\u{feff}# note\r\n\ta\t=\t1 # one\r\n\r\nb='x#y' # it's\rc = \"two words\"";
    assert_eq!(read(untidy).unwrap(), ["a=1", "b=x#y", "c=two words"]);
}

#[test]
fn the_last_setting_of_a_key_wins() {
    assert_eq!(read("a = 1\na = 2").unwrap(), ["a=2"]);
}

#[test]
fn a_value_in_triple_quotes_spans_lines() {
    assert_eq!(read("a = '''\nx\ny\n'''\nb = ''").unwrap(), ["a=x\ny", "b="]);
    assert!(read("a = '''\nx").is_err());
}

#[test]
fn references_take_other_keys_and_variables() {
    assert_eq!(read("a = $(b):$(PORT)\nb = ::1").unwrap(), ["a=::1:5673", "b=::1"]);
    assert!(read("a = $(UNSET)").unwrap_err().to_string().contains("UNSET"));
    assert!(read("a = $(b)\nb = $(a)").unwrap_err().to_string().contains("itself"));
}

#[test]
fn errors_give_the_line_and_never_a_password() {
    for text in ["\ndefault_pass hunter2", "\ndefault_pass = a$(hunter2)", "\ndefault_pass ="] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.starts_with("test.conf, line 2: "), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}
