//! mqttbytes plays a client of version 3.1.1.

use bytes::BytesMut;
use mqttbytes::v4;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use warren_message::mqtt::MAX_VARINT;

use super::*;

mod v5;

const NO_LIMIT: usize = usize::MAX;

fn encode(write: impl FnOnce(&mut BytesMut) -> Result<usize, mqttbytes::Error>) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    write(&mut bytes).unwrap();
    bytes.into()
}

fn packet(first_byte: u8, body: &[u8]) -> Vec<u8> {
    [&[first_byte, body.len() as u8], body].concat()
}

fn connect_with(flags: u8, payload: &[u8]) -> Vec<u8> {
    packet(0x10, &[b"\0\x04MQTT\x04", &[flags, 0, 0][..], payload].concat())
}

fn full_connect() -> Vec<u8> {
    let mut connect = v4::Connect::new("dévice");
    connect.last_will = Some(v4::LastWill::new("gone/é", "bye", QoS::AtLeastOnce, true));
    connect.set_login("shop:ann", "secret").keep_alive = 300;
    encode(|out| connect.write(out))
}

fn publish(qos: QoS, payload: &[u8]) -> Vec<u8> {
    encode(|out| v4::Publish { pkid: 258, ..v4::Publish::new("é/a.b", qos, payload) }.write(out))
}

fn head(payload_len: usize) -> PublishHead<'static> {
    let (topic, qos) = (b"t", QoS::AtMostOnce);
    PublishHead {
        topic,
        qos,
        packet_id: 0,
        retain: false,
        duplicate: false,
        properties: None,
        payload_len,
    }
}

fn control_packets() -> Vec<(Vec<u8>, Packet<'static>)> {
    let mut subscribe = v4::Subscribe { pkid: 7, ..v4::Subscribe::new("a/+", QoS::ExactlyOnce) };
    subscribe.add("é".repeat(100), QoS::AtMostOnce);
    let filters = subscribe.filters.iter();
    let filters = filters
        .map(|it| (it.path.clone(), Options::plain(it.qos), RetainHandling::Always))
        .collect();
    let unsubscribe = v4::Unsubscribe { pkid: 8, topics: vec!["a/+".into(), "#".into()] };
    let ack = |kind| Packet::Ack(Ack { kind, packet_id: u16::MAX, reason: Reason::SUCCESS });
    let disconnect = Disconnect { reason: Reason::SUCCESS, session_expiry_seconds: None };
    vec![
        (
            encode(|out| subscribe.write(out)),
            Packet::Subscribe(Subscribe { packet_id: 7, filters }),
        ),
        (
            encode(|out| unsubscribe.write(out)),
            Packet::Unsubscribe(Unsubscribe { packet_id: 8, filters: unsubscribe.topics }),
        ),
        (encode(|out| v4::PubAck::new(u16::MAX).write(out)), ack(AckKind::PubAck)),
        (encode(|out| v4::PubRec::new(u16::MAX).write(out)), ack(AckKind::PubRec)),
        (encode(|out| v4::PubRel::new(u16::MAX).write(out)), ack(AckKind::PubRel)),
        (encode(|out| v4::PubComp::new(u16::MAX).write(out)), ack(AckKind::PubComp)),
        (encode(|out| v4::PingReq.write(out)), Packet::PingReq),
        (encode(|out| v4::Disconnect.write(out)), Packet::Disconnect(disconnect)),
    ]
}

#[test]
fn a_connect_split_at_any_byte_waits_for_the_rest() {
    let bytes = full_connect();
    for at in 0..bytes.len() {
        let mut input = &bytes[..at];
        assert_eq!((Greeting::take(&mut input, NO_LIMIT), input.len()), (Ok(None), at));
    }
    let will = Will {
        topic: "gone/é".into(),
        payload: "bye".into(),
        qos: QoS::AtLeastOnce,
        retain: true,
        delay_seconds: 0,
        expiry_seconds: None,
        properties: Vec::new(),
    };
    let expected = Greeting::Connect(Box::new(Connect {
        client_id: "dévice".into(),
        clean_start: true,
        session_expiry_seconds: Some(0),
        keep_alive_seconds: 300,
        will: Some(will),
        user: Some("shop:ann".into()),
        password: Some("secret".into()),
        ..Connect::default()
    }));
    let mut input = &[&bytes[..], b"next"].concat()[..];
    assert_eq!((Greeting::take(&mut input, NO_LIMIT), input), (Ok(Some(expected)), &b"next"[..]));
}

#[test]
fn a_control_packet_split_at_any_byte_waits_for_the_rest() {
    for (bytes, expected) in control_packets() {
        for at in 0..bytes.len() {
            let mut input = &bytes[..at];
            assert_eq!(
                (Packet::take(&mut input, Version::V3_1_1, NO_LIMIT), input.len()),
                (Ok(None), at)
            );
        }
        let mut input = &[&bytes[..], b"next"].concat()[..];
        assert_eq!(
            (Packet::take(&mut input, Version::V3_1_1, NO_LIMIT), input),
            (Ok(Some(expected)), &b"next"[..])
        );
    }
}

#[test]
fn a_publish_split_at_any_byte_is_taken_once_its_payload_begins() {
    let payload: Vec<u8> = (0..=u8::MAX).collect();
    for (qos, packet_id) in [(QoS::AtMostOnce, 0), (QoS::AtLeastOnce, 258), (QoS::ExactlyOnce, 258)]
    {
        let bytes = publish(qos, &payload);
        let payload_at = bytes.len() - payload.len();
        for at in 0..=bytes.len() {
            let mut input = &bytes[..at];
            let expected = bytes.get(payload_at..at).map(|payload| {
                let (topic, missing) = ("é/a.b".as_bytes(), bytes.len() - at);
                Packet::Publish(Publish {
                    topic,
                    qos,
                    packet_id,
                    retain: false,
                    properties: Default::default(),
                    payload,
                    missing,
                })
            });
            let left = if expected.is_some() { 0 } else { at };
            assert_eq!(
                (Packet::take(&mut input, Version::V3_1_1, NO_LIMIT), input.len()),
                (Ok(expected), left)
            );
        }
    }
}

#[test]
fn a_password_may_be_binary() {
    let bytes = connect_with(0xC2, b"\0\0\0\x01u\0\x02\xff\0");
    let Ok(Some(Greeting::Connect(connect))) = Greeting::take(&mut &bytes[..], NO_LIMIT) else {
        panic!("refused");
    };
    assert_eq!(connect.password, Some(vec![0xff, 0]));
}

#[test]
fn other_versions_are_recognised_without_being_read() {
    for (body, level) in [(&b"\0\x06MQIsdp\x02"[..], 2), (b"\0\x04MQTT\x06\xff", 6)] {
        let greeting = Greeting::take(&mut &packet(0x10, body)[..], NO_LIMIT);
        assert_eq!(greeting, Ok(Some(Greeting::UnknownLevel(level))));
    }
}

#[test]
fn a_malformed_first_packet_is_refused() {
    for (bytes, violation) in [
        (vec![0x30], Violation::Unexpected(0x30)),
        (vec![0x11], Violation::Unexpected(0x11)),
        (packet(0x10, b"\0\x04HTTP\x04"), Violation::NotMqtt),
        (connect_with(0x03, b"\0\0"), Violation::Flags(0x03)),
        (connect_with(0x0A, b"\0\0"), Violation::Flags(0x0A)),
        (connect_with(0x22, b"\0\0"), Violation::Flags(0x22)),
        (connect_with(0x1E, b"\0\0\0\x01t\0\0"), Violation::Flags(0x1E)),
        (connect_with(0x06, b"\0\0\0\x01#\0\0"), Violation::Topic),
        (connect_with(0x02, b"\0\x01\0"), Violation::Nul),
        (connect_with(0x82, b"\0\0"), Malformed::Truncated.into()),
        (connect_with(0x02, b"\0\0x"), Malformed::TrailingBytes.into()),
    ] {
        assert_eq!(Greeting::take(&mut &bytes[..], NO_LIMIT), Err(violation), "{bytes:x?}");
    }
}

#[test]
fn a_malformed_packet_is_refused() {
    for (bytes, violation) in [
        (b"\x30\xff\xff\xff\xff".to_vec(), Malformed::EndlessNumber.into()),
        (packet(0x00, b""), Violation::Unexpected(0x00)),
        (packet(0x20, b"\0\0"), Violation::Unexpected(0x20)),
        (packet(0x42, b"\0\x01"), Violation::Unexpected(0x42)),
        (packet(0x80, b"\0\x01\0\x01a\0"), Violation::Unexpected(0x80)),
        (packet(0xC1, b""), Violation::Unexpected(0xC1)),
        (packet(0xC0, b"x"), Malformed::TrailingBytes.into()),
        (packet(0x40, b"\0\x01x"), Malformed::TrailingBytes.into()),
        (packet(0x40, b"\0\0"), Violation::PacketIdZero),
        (packet(0x36, b"\0\x01a\0\x01"), Violation::Flags(0x36)),
        (packet(0x32, b"\0\x01a\0\0"), Violation::PacketIdZero),
        (packet(0x30, b"\0\x09a"), Malformed::Truncated.into()),
        (packet(0x30, b"\0\0"), Violation::Topic),
        (packet(0x30, b"\0\x03a/+"), Violation::Topic),
        (packet(0x30, b"\0\x01\0"), Violation::Nul),
        (packet(0x30, b"\0\x03\xed\xa0\x80"), Malformed::NotUtf8.into()),
        (packet(0x82, b"\0\0\0\x01a\0"), Violation::PacketIdZero),
        (packet(0x82, b"\0\x01"), Violation::Filters),
        (packet(0x82, b"\0\x01\0\x01a\x04"), Violation::Flags(0x04)),
        (packet(0xA2, b"\0\x01"), Violation::Filters),
        (packet(0xA2, b"\0\x01\0\x01\0"), Violation::Nul),
    ] {
        assert_eq!(
            Packet::take(&mut &bytes[..], Version::V3_1_1, NO_LIMIT),
            Err(violation),
            "{bytes:x?}"
        );
    }
}

#[test]
fn a_packet_past_the_limit_is_refused_by_its_length_alone() {
    let violation = Violation::TooLarge { len: 128, limit: 127 };
    assert_eq!(Packet::take(&mut &b"\x30\x80\x01"[..], Version::V3_1_1, 127), Err(violation));
    assert_eq!(Greeting::take(&mut &b"\x10\x80\x01"[..], 127), Err(violation));
    assert_eq!(Packet::take(&mut &b"\x30\x80\x01"[..], Version::V3_1_1, 128), Ok(None));
}

#[test]
fn damaged_packets_never_panic_and_none_is_taken_that_mqttbytes_refuses() {
    let mut samples = vec![full_connect(), publish(QoS::AtLeastOnce, b"payload")];
    samples.extend(control_packets().into_iter().map(|(bytes, _)| bytes));
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..50_000 {
        let mut bytes = samples[random.random_range(..samples.len())].clone();
        for _ in 0..random.random_range(1..6) {
            let at = random.random_range(..bytes.len());
            bytes[at] = random.random::<u8>() >> random.random_range(0..8);
        }
        Greeting::take(&mut &bytes[..], NO_LIMIT).ok();
        match Packet::take(&mut &bytes[..], Version::V3_1_1, NO_LIMIT) {
            Ok(None | Some(Packet::Publish(Publish { missing: 1.., .. }))) | Err(_) => {}
            Ok(Some(_)) => assert!(v4::read(&mut bytes[..].into(), NO_LIMIT).is_ok(), "{bytes:x?}"),
        }
    }
}

#[test]
fn a_client_reads_a_publish_at_each_size_of_length() {
    let sizes = [0, 120, 16_376, 2_097_144].into_iter().flat_map(|size| size..size + 8);
    for (payload_len, packet_id) in sizes.flat_map(|size| [(size, None), (size, Some(258))]) {
        let (mut out, payload) = (Vec::new(), vec![7; payload_len]);
        let qos = packet_id.map_or(QoS::AtMostOnce, |_| QoS::AtLeastOnce);
        PublishHead { qos, packet_id: 258, duplicate: true, ..head(payload_len) }.put(&mut out);
        let expected = v4::Publish {
            pkid: packet_id.unwrap_or(0),
            dup: packet_id.is_some(),
            ..v4::Publish::new("t", qos, &payload[..])
        };
        assert!([out, payload].concat() == encode(|out| expected.write(out)), "{payload_len}");
    }
}

#[test]
fn a_publish_fits_up_to_the_largest_length() {
    assert!(head(MAX_VARINT - 3).fits(NO_LIMIT) && !head(MAX_VARINT - 2).fits(NO_LIMIT));
    assert!(head(10).fits(15) && !head(11).fits(15));
}

#[test]
fn a_wildcard_must_be_a_whole_level() {
    for filter in ["#", "+", "/", "a/#", "+/+/#", "é/+", "$SYS/#", "a.*"] {
        assert!(topic::is_valid_filter(filter), "{filter}");
    }
    for filter in ["", "a#", "a/#/b", "#/", "+a", "a/b+/c", "##"] {
        assert!(!topic::is_valid_filter(filter), "{filter}");
    }
}

#[test]
fn what_is_not_text_in_a_topic_is_replaced() {
    let mut bytes = *b"a\0/\xc3\xa9/\xff\xe2\x98";
    topic::make_text(&mut bytes);
    assert_eq!(bytes, "a?/é/???".as_bytes());
}
