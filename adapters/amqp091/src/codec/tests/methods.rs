//! What clients send.

use amq_protocol::protocol::AMQPClass;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{method_frame, oracle, tables};
use crate::codec::{Bind, ContentHeader, FrameHead, Method, MethodId, Publish, Undecodable};

/// Every method that a client may send, with each of its flags set in turn.
#[rustfmt::skip]
fn for_each_method(mut visit: impl FnMut(&[u8], Method<'_>)) {
    let (ours, table) = tables();
    let (arguments, name, key, tag) = (ours.as_table(), "name", &b"key"[..], 0x0102_0304_0506_0708);
    for set in 0..6 {
        let [a, b, c, d, e] = std::array::from_fn(|flag| flag == set);
        let bind = Bind { destination: name, source: "source", key, no_wait: a, arguments };
        let cases = [
            (oracle!(Connection, connection::StartOk, client_properties: table.clone(), mechanism: "PLAIN".into(), response: "secret".into(), locale: "en".into()),
                Method::StartOk { properties: arguments, mechanism: b"PLAIN", response: b"secret" }),
            (oracle!(Connection, connection::TuneOk, channel_max: 1, frame_max: 2, heartbeat: 3),
                Method::TuneOk { channel_max: 1, frame_max: 2, heartbeat_seconds: 3 }),
            (oracle!(Connection, connection::Open, virtual_host: name.into()), Method::ConnectionOpen { vhost: name }),
            (oracle!(Connection, connection::Close, reply_text: "bye".into()), Method::ConnectionClose),
            (oracle!(Connection, connection::CloseOk), Method::ConnectionCloseOk),
            (oracle!(Connection, connection::UpdateSecret, new_secret: "new".into(), reason: "old".into()), Method::UpdateSecret),
            (oracle!(Channel, channel::Open), Method::ChannelOpen),
            (oracle!(Channel, channel::Flow, active: a), Method::Flow { active: a }),
            (oracle!(Channel, channel::Close, reply_text: "bye".into()), Method::ChannelClose),
            (oracle!(Channel, channel::CloseOk), Method::ChannelCloseOk),
            (oracle!(Access, access::Request, realm: name.into(), read: a), Method::AccessRequest),
            (oracle!(Exchange, exchange::Declare, exchange: name.into(), kind: "topic".into(), passive: a, durable: b, auto_delete: c, internal: d, nowait: e, arguments: table.clone()),
                Method::ExchangeDeclare { name, kind: "topic", passive: a, durable: b, auto_delete: c, internal: d, no_wait: e, arguments }),
            (oracle!(Exchange, exchange::Delete, exchange: name.into(), if_unused: a, nowait: b),
                Method::ExchangeDelete { name, if_unused: a, no_wait: b }),
            (oracle!(Exchange, exchange::Bind, destination: name.into(), source: "source".into(), routing_key: "key".into(), nowait: a, arguments: table.clone()),
                Method::ExchangeBind(bind)),
            (oracle!(Exchange, exchange::Unbind, destination: name.into(), source: "source".into(), routing_key: "key".into(), nowait: a, arguments: table.clone()),
                Method::ExchangeUnbind(bind)),
            (oracle!(Queue, queue::Declare, queue: name.into(), passive: a, durable: b, exclusive: c, auto_delete: d, nowait: e, arguments: table.clone()),
                Method::QueueDeclare { name, passive: a, durable: b, exclusive: c, auto_delete: d, no_wait: e, arguments }),
            (oracle!(Queue, queue::Bind, queue: name.into(), exchange: "source".into(), routing_key: "key".into(), nowait: a, arguments: table.clone()),
                Method::QueueBind(bind)),
            (oracle!(Queue, queue::Unbind, queue: name.into(), exchange: "source".into(), routing_key: "key".into(), arguments: table.clone()),
                Method::QueueUnbind(Bind { no_wait: false, ..bind })),
            (oracle!(Queue, queue::Purge, queue: name.into(), nowait: a), Method::QueuePurge { name, no_wait: a }),
            (oracle!(Queue, queue::Delete, queue: name.into(), if_unused: a, if_empty: b, nowait: c),
                Method::QueueDelete { name, if_unused: a, if_empty: b, no_wait: c }),
            (oracle!(Basic, basic::Qos, prefetch_count: 300, global: a), Method::Qos { prefetch_size: 0, prefetch_count: 300, global: a }),
            (oracle!(Basic, basic::Consume, queue: name.into(), consumer_tag: "tag".into(), no_local: a, no_ack: b, exclusive: c, nowait: d, arguments: table.clone()),
                Method::Consume { queue: name, tag: "tag", no_ack: b, exclusive: c, no_wait: d, arguments }),
            (oracle!(Basic, basic::Cancel, consumer_tag: "tag".into(), nowait: a), Method::Cancel { tag: "tag", no_wait: a }),
            (oracle!(Basic, basic::CancelOk, consumer_tag: "tag".into()), Method::CancelOk),
            (oracle!(Basic, basic::Publish, exchange: name.into(), routing_key: "key".into(), mandatory: a, immediate: b),
                Method::Publish(Publish { exchange: name.as_bytes(), key, mandatory: a, immediate: b })),
            (oracle!(Basic, basic::Get, queue: name.into(), no_ack: a), Method::Get { queue: name, no_ack: a }),
            (oracle!(Basic, basic::Ack, delivery_tag: tag, multiple: a), Method::Ack { tag, multiple: a }),
            (oracle!(Basic, basic::Reject, delivery_tag: tag, requeue: a), Method::Reject { tag, requeue: a }),
            (oracle!(Basic, basic::Nack, delivery_tag: tag, multiple: a, requeue: b), Method::Nack { tag, multiple: a, requeue: b }),
            (oracle!(Basic, basic::RecoverAsync, requeue: a), Method::Recover { requeue: a, no_wait: true }),
            (oracle!(Basic, basic::Recover, requeue: a), Method::Recover { requeue: a, no_wait: false }),
            (oracle!(Confirm, confirm::Select, nowait: a), Method::ConfirmSelect { no_wait: a }),
            (oracle!(Tx, tx::Select), Method::TxSelect),
            (oracle!(Tx, tx::Commit), Method::TxCommit),
            (oracle!(Tx, tx::Rollback), Method::TxRollback),
        ];
        cases.into_iter().for_each(|(sent, expected)| visit(&payload(sent), expected));
    }
}

fn payload(method: AMQPClass) -> Vec<u8> {
    let frame = method_frame(method);
    let (head, rest) = FrameHead::split(&frame).unwrap();
    rest[..head.payload_len].to_vec()
}

#[test]
fn every_method_is_read_as_the_oracle_wrote_it() {
    for_each_method(|payload, expected| assert_eq!(Method::decode(payload), Ok(expected)));
}

#[test]
fn a_method_cut_at_any_byte_or_with_a_byte_too_many_is_malformed() {
    let is_malformed = |it: &[u8]| matches!(Method::decode(it), Err(Undecodable::Malformed(_)));
    for_each_method(|payload, method| {
        assert!((0..payload.len()).all(|len| is_malformed(&payload[..len])), "{method:?}");
        assert!(is_malformed(&[payload, &[0]].concat()), "{method:?}");
    });
}

#[test]
fn a_method_that_only_a_server_sends_is_unknown() {
    let deliver = payload(oracle!(Basic, basic::Deliver));
    assert_eq!(Method::decode(&deliver), Err(Undecodable::Unknown(MethodId(60, 60))));
}

#[test]
fn garbage_is_refused_or_read_and_never_panics() {
    let (mut random, mut read, mut refused) = (StdRng::seed_from_u64(1), 0, 0);
    for_each_method(|payload, _| {
        for _ in 0..300 {
            let mut bytes = payload.to_vec();
            bytes.extend((0..random.random_range(0..3)).map(|_| random.random::<u8>()));
            for _ in 0..random.random_range(1..6) {
                let at = random.random_range(0..bytes.len());
                bytes[at] = random.random::<u8>() >> random.random_range(0..8);
            }
            assert_eq!(FrameHead::split(&bytes).is_some(), bytes.len() >= FrameHead::LEN);
            assert_eq!(ContentHeader::decode(&bytes).is_ok(), bytes.len() >= 12);
            match Method::decode(&bytes) {
                // Showing it walks its tables.
                Ok(method) => read += format!("{method:?}").len(),
                Err(_) => refused += 1,
            }
        }
    });
    assert!(read > 0 && refused > 0);
}
