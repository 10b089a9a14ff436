//! What the server sends.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::BasicProperties;
use warren_broker::Delivery;
use warren_message::{Envelope, Message};
use warren_net::Output;

use super::{channel_for, encode, method_frame, oracle, tables};
use crate::codec::{MethodId, Reply, put_content, put_deliver};

fn message(body: &[u8]) -> Message {
    Message::new(&Envelope { exchange: "source", routing_key: b"key", ..Envelope::default() }, body)
}

fn delivery(message: &Message) -> Delivery<'_> {
    Delivery { channel: 1, consumer_tag: "tag", tag: 1 << 40, redelivered: true, message }
}

#[test]
#[rustfmt::skip]
fn every_reply_is_written_as_the_oracle_writes_it() {
    let ((ours, table), message) = (tables(), message(b""));
    let (delivery, tag, cause) = (&delivery(&message), "tag", MethodId(50, 10));
    let cases = [
        (Reply::Start { properties: ours.as_table(), mechanisms: "PLAIN" },
            oracle!(Connection, connection::Start, version_minor: 9, server_properties: table, mechanisms: "PLAIN".into(), locales: "en_US".into())),
        (Reply::Tune { channel_max: 1, frame_max: 2, heartbeat_seconds: 3 },
            oracle!(Connection, connection::Tune, channel_max: 1, frame_max: 2, heartbeat: 3)),
        (Reply::ConnectionOpenOk, oracle!(Connection, connection::OpenOk)),
        (Reply::ConnectionClose { code: 530, text: "no", cause },
            oracle!(Connection, connection::Close, reply_code: 530, reply_text: "no".into(), class_id: 50, method_id: 10)),
        (Reply::ConnectionCloseOk, oracle!(Connection, connection::CloseOk)),
        (Reply::Blocked { reason: "disk" }, oracle!(Connection, connection::Blocked, reason: "disk".into())),
        (Reply::Unblocked, oracle!(Connection, connection::Unblocked)),
        (Reply::UpdateSecretOk, oracle!(Connection, connection::UpdateSecretOk)),
        (Reply::ChannelOpenOk, oracle!(Channel, channel::OpenOk)),
        (Reply::FlowOk, oracle!(Channel, channel::FlowOk, active: true)),
        (Reply::ChannelClose { code: 404, text: &"é".repeat(200), cause },
            oracle!(Channel, channel::Close, reply_code: 404, reply_text: "é".repeat(127).into(), class_id: 50, method_id: 10)),
        (Reply::ChannelCloseOk, oracle!(Channel, channel::CloseOk)),
        (Reply::AccessRequestOk, oracle!(Access, access::RequestOk)),
        (Reply::ExchangeDeclareOk, oracle!(Exchange, exchange::DeclareOk)),
        (Reply::ExchangeDeleteOk, oracle!(Exchange, exchange::DeleteOk)),
        (Reply::ExchangeBindOk, oracle!(Exchange, exchange::BindOk)),
        (Reply::ExchangeUnbindOk, oracle!(Exchange, exchange::UnbindOk)),
        (Reply::QueueDeclareOk { name: "name", messages: 1 << 40, consumers: 2 },
            oracle!(Queue, queue::DeclareOk, queue: "name".into(), message_count: u32::MAX, consumer_count: 2)),
        (Reply::QueueBindOk, oracle!(Queue, queue::BindOk)),
        (Reply::QueuePurgeOk { messages: 3 }, oracle!(Queue, queue::PurgeOk, message_count: 3)),
        (Reply::QueueDeleteOk { messages: 4 }, oracle!(Queue, queue::DeleteOk, message_count: 4)),
        (Reply::QueueUnbindOk, oracle!(Queue, queue::UnbindOk)),
        (Reply::QosOk, oracle!(Basic, basic::QosOk)),
        (Reply::ConsumeOk { tag }, oracle!(Basic, basic::ConsumeOk, consumer_tag: tag.into())),
        (Reply::Cancel { tag }, oracle!(Basic, basic::Cancel, consumer_tag: tag.into(), nowait: true)),
        (Reply::CancelOk { tag }, oracle!(Basic, basic::CancelOk, consumer_tag: tag.into())),
        (Reply::NoRoute(&message),
            oracle!(Basic, basic::Return, reply_code: 312, reply_text: "NO_ROUTE".into(), exchange: "source".into(), routing_key: "key".into())),
        (Reply::GetOk { delivery, remaining: 5 },
            oracle!(Basic, basic::GetOk, delivery_tag: 1 << 40, redelivered: true, exchange: "source".into(), routing_key: "key".into(), message_count: 5)),
        (Reply::GetEmpty, oracle!(Basic, basic::GetEmpty)),
        (Reply::Ack { tag: 6, multiple: true }, oracle!(Basic, basic::Ack, delivery_tag: 6, multiple: true)),
        (Reply::Nack { tag: 7, multiple: true }, oracle!(Basic, basic::Nack, delivery_tag: 7, multiple: true)),
        (Reply::RecoverOk, oracle!(Basic, basic::RecoverOk)),
        (Reply::ConfirmSelectOk, oracle!(Confirm, confirm::SelectOk)),
        (Reply::TxSelectOk, oracle!(Tx, tx::SelectOk)),
        (Reply::TxCommitOk, oracle!(Tx, tx::CommitOk)),
        (Reply::TxRollbackOk, oracle!(Tx, tx::RollbackOk)),
    ];
    for (reply, expected) in cases {
        let mut output = Output::default();
        reply.put(&mut output, channel_for(&expected));
        assert_eq!(output.take(), method_frame(expected), "{reply:?}");
    }
}

#[test]
fn a_delivery_is_a_method_a_header_and_its_body_in_full_frames() {
    let method = oracle!(
        Basic, basic::Deliver, consumer_tag: "tag".into(), delivery_tag: 1 << 40, redelivered: true,
        exchange: "source".into(), routing_key: "key".into()
    );
    let (channel, max_payload) = (channel_for(&method), 1000);
    for body_size in [0, 1, 1000, 1001, 2500] {
        let message = message(&Vec::from_iter((0..body_size).map(|at| at as u8)));
        let mut output = Output::default();
        put_deliver(&mut output, channel, &delivery(&message));
        put_content(&mut output, channel, &message, &[0x10, 0, 2], max_payload);

        let properties = BasicProperties::default().with_delivery_mode(2);
        let header = AMQPContentHeader { class_id: 60, body_size, properties };
        let mut expected = method_frame(method.clone());
        expected.extend(encode(&AMQPFrame::Header(channel, header)));
        for part in message.body().chunks(max_payload) {
            expected.extend(encode(&AMQPFrame::Body(channel, part.to_vec())));
        }
        assert_eq!(output.take(), expected);
    }
}
