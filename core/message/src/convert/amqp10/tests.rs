use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::amqp10::descriptor::{APPLICATION_PROPERTIES, FOOTER, PROPERTIES, SEQUENCE, VALUE};
use crate::amqp10::{Invalid, Property, Sections};
use crate::convert::{amqp091_properties, extra_keys, mqtt_properties};
use crate::mqtt::{self as mqtt5, id};
use crate::table::{ArrayBuf, TableBuf, Value as Field};
use crate::{Envelope, Properties};

fn encode(fill: impl FnOnce(&mut Encoder<'_>)) -> Vec<u8> {
    let mut out = Vec::new();
    fill(&mut Encoder::new(&mut out));
    out
}

fn received(encoded: &[u8]) -> Message {
    let address = Envelope { exchange: "x", routing_key: b"k", ..Envelope::default() };
    Sections::parse(encoded).unwrap().message(&address)
}

fn written(message: &Message) -> Vec<u8> {
    let mut out = Vec::new();
    write(message, &mut out);
    out
}

fn from_amqp091(properties: &Properties<'_>, body: &[u8]) -> Message {
    let mut encoded = Vec::new();
    properties.write(&mut encoded);
    Message::new(&properties.envelope(&encoded).unwrap(), body)
}

#[test]
fn amqp091_properties_take_rabbitmqs_places() {
    let headers = TableBuf::default().with("x-a", "1").with("b", Field::I32(2)).with("b", "again");
    let properties = Properties {
        headers: Some(headers.as_table()),
        kind: Some(b"t"),
        app_id: Some(b"app"),
        reply_to: Some(b"r q"),
        message_id: Some(b"urn:uuid:01010101-0101-0101-0101-010101010101"),
        timestamp: Some(7),
        ..Properties::default()
    };
    let encoded = written(&from_amqp091(&properties, b""));
    let head = Sections::parse(&encoded).unwrap().head;
    assert_eq!(head.annotations.get("x-a"), Some("1".into()));
    assert_eq!(head.annotations.get("x-basic-type"), Some("t".into()));
    assert_eq!(head.application_properties.collect::<Vec<_>>(), ["b".into(), Value::I32(2)]);
    assert_eq!(head.property(Property::GroupId), "app".into());
    assert_eq!(head.property(Property::ReplyTo), "/queues/r%20q".into());
    assert_eq!(head.property(Property::MessageId), Value::Uuid([1; 16]));
    assert_eq!(head.property(Property::CreationTime), Value::Timestamp(7000));
}

#[test]
fn a_value_body_reaches_amqp091_encoded_and_is_restored() {
    let body = encode(|it| it.described(VALUE).value("text"));
    let message = received(&body);
    assert_eq!((message.body(), plain_value(&message)), (&body[..], Some("text".into())));
    let encoded = amqp091_properties(&message);
    let properties = Properties::parse(&encoded).unwrap();
    assert_eq!(properties.kind, Some(&b"amqp-1.0"[..]));
    let back = written(&from_amqp091(&properties, &body));
    assert_eq!(Sections::parse(&back).unwrap().value(), Some("text".into()));
    assert_eq!(received(&written(&from_amqp091(&properties, b"not amqp"))).body(), b"not amqp");
}

#[test]
fn deaths_show_in_each_protocols_form() {
    let (mut keys, mut deaths) = (ArrayBuf::default(), ArrayBuf::default());
    keys.push("k".into());
    let death = TableBuf::default()
        .with("original-expiration", "5")
        .with("count", Field::I64(2))
        .with("reason", "expired")
        .with("queue", "q")
        .with("time", Field::Timestamp(9))
        .with("exchange", "x")
        .with("routing-keys", Field::Array(keys.as_array()));
    deaths.push(Field::Table(death.as_table()));
    let added = TableBuf::default().with("x-death", Field::Array(deaths.as_array()));
    let encoded = written(&from_amqp091(&Properties::default(), b"").annotated(added.as_table()));
    let annotations = Sections::parse(&encoded).unwrap().head.annotations;
    let first = annotations.get("x-opt-deaths").unwrap().elements().next();
    let Some(Value::Map(first)) = first else { panic!("{first:?} is no map") };
    assert_eq!(first.get("reason"), Some(Value::Symbol(b"expired")));
    assert_eq!((first.get("ttl"), annotations.get("x-death")), (Some(Value::U32(5)), None));
    let message = received(&encoded);
    let back = amqp091_properties(&message);
    assert_eq!(Properties::parse(&back).unwrap().headers, Some(added.as_table()));
}

#[test]
fn x_cc_names_more_routing_keys_and_the_address_cannot_be_forged() {
    let message = received(&encode(|it| {
        it.described(MESSAGE_ANNOTATIONS).map(|map| {
            map.symbol("x-cc").list(|keys| keys.value("other"));
            map.symbol(EXCHANGE).value("forged");
        });
        it.described(DATA).value(Value::Binary(b""));
    }));
    assert_eq!(extra_keys(&message, true).collect::<Vec<_>>(), [b"other"]);
    let encoded = written(&message);
    assert_eq!(Sections::parse(&encoded).unwrap().head.annotations.get(EXCHANGE), Some("x".into()));
}

#[test]
fn sections_must_be_in_order_and_include_a_body() {
    let properties = encode(|it| it.described(PROPERTIES).fields(&[]));
    let value = encode(|it| it.described(VALUE).value(Value::Null));
    let parse = |parts: &[&[u8]]| Sections::parse(&parts.concat()).err();
    assert_eq!(parse(&[&properties]), Some(Invalid::NoBody));
    assert_eq!(parse(&[&value, &properties]), Some(Invalid::Section));
    assert_eq!(parse(&[&value, &value]), Some(Invalid::Section));
    assert_eq!(parse(&[b"\0\xa3\x14amqp:properties:list\x45", &value]), None);
}

#[test]
fn mqtt_properties_come_back_from_amqp10() {
    let mut sent = Vec::new();
    mqtt5::Property::bytes(id::CONTENT_TYPE, b"text/plain").put(&mut sent);
    mqtt5::Property::bytes(id::RESPONSE_TOPIC, b"r/x").put(&mut sent);
    mqtt5::Property::bytes(id::CORRELATION_DATA, &[0xff, 0]).put(&mut sent);
    mqtt5::Property { id: id::USER_PROPERTY, value: mqtt5::Value::Pair(b"k", b"v") }.put(&mut sent);
    let envelope = Envelope { format: Format::Mqtt, exchange: "amq.topic", ..Envelope::default() };
    let encoded = written(&Message::new(&Envelope { metadata: &sent, ..envelope }, b""));
    let head = Sections::parse(&encoded).unwrap().head;
    assert_eq!(head.property(Property::ReplyTo), "/exchanges/amq.topic/r.x".into());
    assert_eq!(head.property(Property::CorrelationId), Value::Binary(&[0xff, 0]));
    assert_eq!(mqtt_properties(&received(&encoded)), sent);
}

#[test]
fn a_string_body_reaches_mqtt_as_text_and_another_value_as_amqp() {
    let text = received(&encode(|it| it.described(VALUE).value("text")));
    assert_eq!(&text.body()[mqtt_payload(&text)], b"text");
    let number = received(&encode(|it| it.described(VALUE).value(Value::U8(1))));
    assert_eq!(mqtt_payload(&number), 0..number.body().len());
    let properties = mqtt_properties(&number);
    assert_eq!(
        mqtt5::find_bytes(&properties, id::CONTENT_TYPE).unwrap(),
        b"message/vnd.rabbitmq.amqp"
    );
}

/// A table with one field, named `f`.
fn field() -> impl Strategy<Value = TableBuf> {
    fn one(field: Field<'_>) -> TableBuf {
        TableBuf::default().with("f", field)
    }
    let scalars = prop_oneof![
        any::<bool>().prop_map(|it| one(Field::Bool(it))),
        any::<i8>().prop_map(|it| one(Field::I8(it))),
        any::<u16>().prop_map(|it| one(Field::U16(it))),
        any::<i32>().prop_map(|it| one(Field::I32(it))),
        any::<i64>().prop_map(|it| one(Field::I64(it))),
        (-1e9..1e9).prop_map(|it| one(Field::F64(it))),
        any::<u32>().prop_map(|it| one(Field::Timestamp(it.into()))),
        vec(any::<u8>(), 0..300).prop_map(|it| one(Field::Text(&it))),
        Just(one(Field::Void)),
    ];
    scalars.prop_recursive(3, 12, 3, |inner| {
        let array = vec(inner.clone(), 0..3).prop_map(|items| {
            let mut array = ArrayBuf::default();
            items.iter().for_each(|item| array.push(item.as_table().get("f").unwrap()));
            one(Field::Array(array.as_array()))
        });
        prop_oneof![array, inner.prop_map(|it| one(Field::Table(it.as_table())))]
    })
}

/// The encoded sections of a bare message and a footer.
fn bare_message() -> impl Strategy<Value = Vec<u8>> {
    let parts = (option::of(".{0,300}"), field(), 0..3, vec(vec(any::<u8>(), 0..300), 1..4));
    (parts, any::<bool>()).prop_map(|((id, table, kind, chunks), has_footer)| {
        encode(|it| {
            id.inspect(|id| it.described(PROPERTIES).fields(&[id.as_str().into()]));
            put_table(it.described(APPLICATION_PROPERTIES), table.as_table());
            for chunk in chunks.iter().take(if kind == 0 { 1 } else { 3 }) {
                match kind {
                    0 => it.described(VALUE).value(Value::Binary(chunk)),
                    1 => it.described(SEQUENCE).fields(&[Value::Binary(chunk)]),
                    _ => it.described(DATA).value(Value::Binary(chunk)),
                }
            }
            if has_footer {
                it.described(FOOTER).map(|map| map.symbol("x-hash").value("abc"));
            }
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_bare_message_is_written_byte_for_byte(bare in bare_message()) {
        let encoded = written(&received(&bare));
        let head = Sections::parse(&encoded).unwrap().head;
        prop_assert_eq!([head.bare, head.rest].concat(), bare);
    }

    #[test]
    fn amqp091_comes_back_from_amqp10_unchanged(
        headers in btree_map("(x-)?[a-z]{1,2}_", field(), 1..5),
        ids in vec(option::of(vec(any::<u8>(), 0..40)), 4),
        text in option::of("[ -~]{0,20}"),
        (mode, priority, timestamp) in (1..=2u8, any::<Option<u8>>(), any::<Option<u32>>()),
        body in vec(any::<u8>(), 0..300),
    ) {
        let mut table = TableBuf::default();
        headers.iter().for_each(|(name, it)| table.push(name, it.as_table().get("f").unwrap()));
        let text = text.as_ref().map(String::as_bytes);
        let sent = Properties {
            headers: Some(table.as_table()),
            delivery_mode: Some(mode),
            priority,
            timestamp: timestamp.map(u64::from),
            expiration: Some(b"60000"),
            message_id: ids[0].as_deref(),
            correlation_id: ids[1].as_deref(),
            reply_to: ids[2].as_deref(),
            kind: ids[3].as_deref(),
            content_type: text,
            content_encoding: text,
            user_id: text,
            app_id: text,
            cluster_id: None,
        };
        let message = received(&written(&from_amqp091(&sent, &body)));
        let encoded = amqp091_properties(&message);
        let back = Properties::parse(&encoded).unwrap();
        let sorted = TableBuf::from(back.headers.unwrap()).sorted();
        prop_assert_eq!(Properties { headers: Some(sorted.as_table()), ..back }, sent);
        prop_assert_eq!(message.body(), body);
    }

    #[test]
    fn damaged_bytes_are_refused_or_convert_to_something_valid(
        mut encoded in bare_message(),
        damage in vec((0..60usize, any::<u8>()), 1..3),
    ) {
        let len = encoded.len();
        damage.into_iter().for_each(|(at, byte)| encoded[at % len] = byte);
        if Sections::parse(&encoded).is_ok() {
            let message = received(&encoded);
            prop_assert!(Properties::parse(&amqp091_properties(&message)).is_ok());
            prop_assert!(Sections::parse(&written(&message)).is_ok());
        }
    }
}
