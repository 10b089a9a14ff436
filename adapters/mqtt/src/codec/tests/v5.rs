//! rmqtt-codec plays a client of version 5.

use std::num::NonZero;

use rmqtt_codec::types::{self, QoS as TheirQoS};
use rmqtt_codec::v5;
use tokio_util::codec::{Decoder, Encoder};
use warren_message::mqtt::{Property, id};

use super::*;

fn written(packet: v5::Packet) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    v5::Codec::default().encode(packet, &mut bytes).unwrap();
    bytes.into()
}

fn read(write: impl FnOnce(&mut Vec<u8>)) -> v5::Packet {
    let mut out = Vec::new();
    write(&mut out);
    let mut bytes = BytesMut::from(&out[..]);
    let (packet, _) = v5::Codec::default().decode(&mut bytes).unwrap().unwrap();
    assert!(bytes.is_empty());
    packet
}

fn take(mut bytes: &[u8]) -> Result<Option<Packet<'_>>, Violation> {
    Packet::take(&mut bytes, Version::V5, NO_LIMIT)
}

fn connect() -> v5::Packet {
    v5::Packet::Connect(Box::new(v5::Connect {
        session_expiry_interval_secs: u32::MAX,
        receive_max: NonZero::new(3),
        max_packet_size: NonZero::new(99),
        topic_alias_max: 4,
        auth_method: Some("m".into()),
        client_id: "é".into(),
        ..v5::Connect::default()
    }))
}

fn their_publish() -> v5::Packet {
    let properties = v5::PublishProperties {
        topic_alias: NonZero::new(2),
        correlation_data: Some(vec![0xff; 200].into()),
        message_expiry_interval: NonZero::new(60),
        content_type: Some("text/plain".into()),
        user_properties: vec![("k".into(), "1".into()), ("k".into(), "2".into())],
        is_utf8_payload: true,
        response_topic: Some("r/x".into()),
        subscription_ids: Vec::new(),
    };
    v5::Packet::Publish(Box::new(types::Publish {
        dup: false,
        retain: true,
        qos: TheirQoS::ExactlyOnce,
        topic: "t".into(),
        packet_id: NonZero::new(258),
        payload: "body".into(),
        properties: Some(properties),
    }))
}

fn subscribe() -> v5::Packet {
    let options = v5::SubscriptionOptions {
        qos: TheirQoS::AtLeastOnce,
        no_local: true,
        retain_as_published: true,
        retain_handling: v5::RetainHandling::AtSubscribeNew,
    };
    v5::Packet::Subscribe(v5::Subscribe {
        packet_id: NonZero::<u16>::MAX,
        id: NonZero::new(300),
        user_properties: Vec::new(),
        topic_filters: vec![("a/#".into(), options)],
    })
}

#[test]
fn a_connect_and_a_subscribe_are_read_with_their_properties() {
    let expected = Connect {
        version: Version::V5,
        client_id: "é".into(),
        receive_maximum: Some(3),
        maximum_packet_size: Some(99),
        topic_alias_maximum: 4,
        auth: Some(Auth {
            reason: Reason::CONTINUE_AUTHENTICATION,
            method: "m".into(),
            data: Vec::new(),
        }),
        ..Connect::default()
    };
    assert_eq!(
        Greeting::take(&mut &written(connect())[..], NO_LIMIT),
        Ok(Some(Greeting::Connect(expected.into())))
    );
    let options =
        Options { qos: QoS::AtLeastOnce, no_local: true, retain_as_published: true, id: Some(300) };
    let expected = Subscribe {
        packet_id: u16::MAX,
        filters: vec![("a/#".into(), options, RetainHandling::IfNew)],
    };
    assert_eq!(take(&written(subscribe())), Ok(Some(Packet::Subscribe(expected))));
}

#[test]
fn a_publish_waits_for_its_properties_and_is_written_back_with_them() {
    let (bytes, mut scratch, mut own) = (written(their_publish()), Vec::new(), Vec::new());
    (0..bytes.len() - 4).for_each(|at| assert_eq!(take(&bytes[..at]), Ok(None)));
    let Ok(Some(Packet::Publish(Publish { topic, qos, packet_id, retain, properties, .. }))) =
        take(&bytes)
    else {
        panic!("refused");
    };
    for id in [id::TOPIC_ALIAS, id::MESSAGE_EXPIRY] {
        Property::number(id, properties.number(id).unwrap()).put(&mut own);
    }
    let properties = Some([properties.forwarded(&mut scratch), &own]);
    let echoed = read(|out| {
        PublishHead { topic, qos, packet_id, retain, properties, ..head(4) }.put(out);
        out.extend(b"body");
    });
    assert_eq!(echoed, their_publish());
}

#[test]
fn a_client_reads_every_reply_and_its_own_short_forms_are_taken() {
    let (reason, packet_id, reasons) = (Reason::NOT_AUTHORIZED, 7, &[Reason::NOT_AUTHORIZED][..]);
    let properties = &[Property::bytes(id::REASON_STRING, b"why")];
    for reply in [
        Reply::ConnAck { reason, session_present: false, properties },
        Reply::SubAck { packet_id, reasons },
        Reply::UnsubAck { packet_id, reasons },
        Reply::Disconnect { reason, properties },
    ] {
        assert!(format!("{:?}", read(|out| reply.put(Version::V5, out))).contains("NotAuthorized"));
    }
    let ack = Ack { kind: AckKind::PubRec, packet_id, reason };
    assert_eq!(take(&written(read(|out| ack.put(Version::V5, out)))), Ok(Some(Packet::Ack(ack))));
    let disconnect = Disconnect { reason: Reason::SUCCESS, session_expiry_seconds: None };
    assert_eq!(take(b"\xe0\0"), Ok(Some(Packet::Disconnect(disconnect))));
}

#[test]
fn a_property_that_is_foreign_repeated_or_out_of_range_is_refused() {
    for (list, violation) in [
        (&b"\x0b\x01"[..], Violation::ForeignProperty(id::SUBSCRIPTION_ID)),
        (b"\x01\x01\x01\x01", Violation::Property(id::PAYLOAD_FORMAT)),
        (b"\x01\x02", Violation::Property(id::PAYLOAD_FORMAT)),
        (b"\x08\0\x01#", Violation::Property(id::RESPONSE_TOPIC)),
        (b"\xff", Malformed::UnknownProperty(0xff).into()),
    ] {
        assert_eq!(
            take(&packet(0x30, &[b"\0\x01t", &[list.len() as u8][..], list].concat())),
            Err(violation)
        );
    }
}

#[test]
fn damaged_packets_are_refused_or_taken_without_a_panic() {
    let samples = [connect(), their_publish(), subscribe()].map(written);
    let (mut random, mut refused) = (StdRng::seed_from_u64(5), 0);
    for _ in 0..30_000 {
        let mut bytes = samples[random.random_range(..samples.len())].clone();
        let at = random.random_range(..bytes.len());
        bytes[at] = random.random::<u8>() >> random.random_range(0..8);
        refused +=
            usize::from(Greeting::take(&mut &bytes[..], NO_LIMIT).is_err() & take(&bytes).is_err());
    }
    assert!((1..30_000).contains(&refused));
}
