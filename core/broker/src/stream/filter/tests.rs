use warren_message::amqp10::descriptor::{APPLICATION_PROPERTIES, DATA, PROPERTIES};
use warren_message::amqp10::{Encoder, Sections};
use warren_message::wire::Reader;

use super::*;

fn passes(filter: &Filter) -> bool {
    let mut record = Vec::new();
    let mut encoder = Encoder::new(&mut record);
    encoder.described(PROPERTIES).fields(&[
        Value::U64(7),
        Value::Null,
        Value::Null,
        "order.né".into(),
    ]);
    encoder.described(APPLICATION_PROPERTIES).map(|map| {
        let pairs = [("n", Value::I32(10)), ("f", Value::F64(2.5)), ("on", Value::Bool(true))];
        let texts = [("city", "it's 50%".into()), ("a]b", "&x".into())];
        for (name, value) in pairs.into_iter().chain(texts) {
            map.value(name);
            map.value(value);
        }
    });
    encoder.described(DATA).value(Value::Binary(b""));
    filter.matches(&Sections::parse(&record).unwrap().head, 1_000)
}

fn of_map(make: fn(Items<'_>) -> Result<Filter>, name: &str, value: Value<'_>) -> Result<bool> {
    let mut encoded = Vec::new();
    Encoder::new(&mut encoded).map(|map| map.symbol(name).value(value));
    let Ok(Value::Map(map)) = Value::read(&mut Reader(&encoded)) else { unreachable!() };
    make(map).map(|filter| passes(&filter))
}

#[test]
fn sql_that_is_true_selects_the_message() {
    for text in [
        "n = 10.0 AND f < 2.6E0 AND on AND h.priority = 4 AND p.message_id = 7",
        "n / 4 = f AND n % 3 = 1 AND -n + 2 * 6 = 2 AND UTC() = 1000",
        "city = 'it''s 50%' AND city LIKE '%50!%' ESCAPE '!' AND [a]]b] = 0x2678",
        "p.subject LIKE 'o%.n_' AND p.subject NOT LIKE 'order' AND city > \"a\"",
        "n IN (1, 5 + 5) AND a.n NOT IN ('10') AND n <> 'ten'",
        "missing IS NULL AND n IS NOT NULL AND (missing = 1 OR TRUE)",
        "NOT (missing = 1 AND FALSE) AND NOT n = 11 OR FALSE",
    ] {
        assert!(passes(&Filter::sql(text).unwrap()), "{text}");
    }
}

#[test]
fn sql_that_is_false_or_unknown_does_not() {
    for text in
        ["n", "n > 'a'", "NOT missing = 1", "NOT n / 0 = 1", "NOT n LIKE '1'", "missing NOT IN (1)"]
    {
        assert!(!passes(&Filter::sql(text).unwrap()), "{text}");
    }
}

#[test]
fn bad_or_oversized_sql_is_refused() {
    let (deep, long) = ("(".repeat(199), "n = 1 OR ".repeat(60) + "TRUE");
    for text in [
        "",
        "n =",
        "n = 1 and on",
        "p.nope = 1",
        "'open",
        "n LIKE 'a!' ESCAPE '!'",
        "é",
        "0x1",
        &deep,
        &long,
    ] {
        assert!(Filter::sql(text).is_err(), "{text}");
    }
}

#[test]
fn property_filters_compare_whole_values_prefixes_and_suffixes() {
    let subject = |value: &str| of_map(Filter::properties, "subject", value.into());
    let wanted = ["order.né", "&p:order.", "&s:né", "order", "&s:order"].map(subject);
    assert_eq!(wanted, [true, true, true, false, false].map(Ok));
    assert!(subject("&x").is_err() && of_map(Filter::properties, "nope", Value::Null).is_err());
    assert_eq!(of_map(Filter::properties, "message-id", Value::U64(7)), Ok(true));
    let cases =
        [("a]b", "&&x".into()), ("n", Value::U8(10)), ("n", Value::Null), ("m", Value::Null)];
    let found = cases.map(|(name, value)| of_map(Filter::application_properties, name, value));
    assert_eq!(found, [true, true, true, false].map(Ok));
}
