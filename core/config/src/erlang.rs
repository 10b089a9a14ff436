//! The little of Erlang's term syntax that warren reads: a file that holds one list.

use crate::text;

/// The names in an `enabled_plugins` file, or `None` if it is not a list of atoms.
pub(crate) fn atoms(file: &str) -> Option<Vec<String>> {
    let code = without_comments(file);
    if code.trim().is_empty() {
        return Some(Vec::new());
    }
    let list = code.trim().trim_end_matches('.').trim_end();
    let items = list.strip_prefix('[')?.strip_suffix(']')?;
    items.trim().split_terminator(',').map(atom).collect()
}

/// Whether a file such as `advanced.config` holds more than applications with empty lists.
pub(crate) fn has_settings(file: &str) -> bool {
    let code: String = without_comments(file).split_whitespace().collect();
    let applications = code.trim_start_matches('[').trim_end_matches([']', '.']);
    !applications.split_terminator(",[]}").all(|application| {
        application.trim_start_matches(',').strip_prefix('{').and_then(atom).is_some()
    })
}

fn atom(item: &str) -> Option<String> {
    let name = item.trim().trim_matches(['\'', '"']);
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_valid.then(|| name.into())
}

fn without_comments(file: &str) -> String {
    let file = text::normalise(file);
    let code = file.lines().map(|line| line.split_once('%').map_or(line, |(code, _)| code));
    code.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_list_may_span_lines_and_hold_comments_and_quotes() {
        let file = "\u{feff}% ours\r\n[rabbitmq_mqtt, % devices\r\n\t'rabbitmq_stomp'].\r\n";
        assert_eq!(atoms(file).unwrap(), ["rabbitmq_mqtt", "rabbitmq_stomp"]);
        assert_eq!(atoms("[ ]."), Some(Vec::new()));
    }

    #[test]
    fn anything_but_one_list_of_atoms_is_no_plugin_list() {
        for file in ["rabbitmq_mqtt", "[a b].", "[a,,b].", "[a]. [b].", "[{a, b}]."] {
            assert_eq!(atoms(file), None, "{file}");
        }
    }

    #[test]
    fn empty_applications_and_comments_are_not_settings() {
        for file in ["", "[].", "% note\n[\n {rabbit, [ %% {a, b}\n]},\n {ra, []}\n]."] {
            assert!(!has_settings(file), "{file}");
        }
        for file in ["[{rabbit, [{loopback_users, []}]}].", "[\"other.config\"].", "a = b"] {
            assert!(has_settings(file), "{file}");
        }
    }
}
