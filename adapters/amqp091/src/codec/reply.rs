//! The methods and content that the server sends.

use warren_broker::Delivery;
use warren_message::Message;
use warren_message::table::Table;
use warren_message::wire::{put_long, put_short};
use warren_net::Output;

use super::{BODY, CONTENT_HEADER, FRAME_END, FrameHead, METHOD, MethodId};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reply<'a> {
    Start { properties: Table<'a>, mechanisms: &'a str },
    Tune { channel_max: u16, frame_max: u32, heartbeat_seconds: u16 },
    ConnectionOpenOk,
    ConnectionClose { code: u16, text: &'a str, cause: MethodId },
    ConnectionCloseOk,
    Blocked { reason: &'a str },
    Unblocked,
    UpdateSecretOk,
    ChannelOpenOk,
    FlowOk,
    ChannelClose { code: u16, text: &'a str, cause: MethodId },
    ChannelCloseOk,
    AccessRequestOk,
    ExchangeDeclareOk,
    ExchangeDeleteOk,
    ExchangeBindOk,
    ExchangeUnbindOk,
    QueueDeclareOk { name: &'a str, messages: u64, consumers: u64 },
    QueueBindOk,
    QueuePurgeOk { messages: u64 },
    QueueDeleteOk { messages: u64 },
    QueueUnbindOk,
    QosOk,
    ConsumeOk { tag: &'a str },
    Cancel { tag: &'a str },
    CancelOk { tag: &'a str },
    NoRoute(&'a Message),
    GetOk { delivery: &'a Delivery<'a>, remaining: u64 },
    GetEmpty,
    Ack { tag: u64, multiple: bool },
    Nack { tag: u64, multiple: bool },
    RecoverOk,
    ConfirmSelectOk,
    TxSelectOk,
    TxCommitOk,
    TxRollbackOk,
}

impl Reply<'_> {
    pub(crate) fn put(self, output: &mut Output, channel: u16) {
        put_method(output.bytes(), channel, |out| self.put_fields(Fields(out)));
    }

    fn put_fields(self, out: Fields<'_>) {
        match self {
            Self::Start { properties, mechanisms } => out
                .id(10, 10)
                .raw([0, 9])
                .long(properties.as_bytes())
                .long(mechanisms)
                .long("en_US"),
            Self::Tune { channel_max, frame_max, heartbeat_seconds } => {
                out.id(10, 30).u16(channel_max).count(frame_max.into()).u16(heartbeat_seconds)
            }
            Self::ConnectionOpenOk => out.id(10, 41).short(""),
            Self::ConnectionClose { code, text, cause } => {
                out.id(10, 50).u16(code).short(text).id(cause.0, cause.1)
            }
            Self::ConnectionCloseOk => out.id(10, 51),
            Self::Blocked { reason } => out.id(10, 60).short(reason),
            Self::Unblocked => out.id(10, 61),
            Self::UpdateSecretOk => out.id(10, 71),
            Self::ChannelOpenOk => out.id(20, 11).long(""),
            Self::FlowOk => out.id(20, 21).bit(true),
            Self::ChannelClose { code, text, cause } => {
                out.id(20, 40).u16(code).short(text).id(cause.0, cause.1)
            }
            Self::ChannelCloseOk => out.id(20, 41),
            Self::AccessRequestOk => out.id(30, 11).u16(1),
            Self::ExchangeDeclareOk => out.id(40, 11),
            Self::ExchangeDeleteOk => out.id(40, 21),
            Self::ExchangeBindOk => out.id(40, 31),
            Self::ExchangeUnbindOk => out.id(40, 51),
            Self::QueueDeclareOk { name, messages, consumers } => {
                out.id(50, 11).short(name).count(messages).count(consumers)
            }
            Self::QueueBindOk => out.id(50, 21),
            Self::QueuePurgeOk { messages } => out.id(50, 31).count(messages),
            Self::QueueDeleteOk { messages } => out.id(50, 41).count(messages),
            Self::QueueUnbindOk => out.id(50, 51),
            Self::QosOk => out.id(60, 11),
            Self::ConsumeOk { tag } => out.id(60, 21).short(tag),
            Self::Cancel { tag } => out.id(60, 30).short(tag).bit(true),
            Self::CancelOk { tag } => out.id(60, 31).short(tag),
            Self::NoRoute(message) => out.id(60, 50).u16(312).short("NO_ROUTE").address(message),
            Self::GetOk { delivery, remaining } => {
                out.id(60, 71).delivery(delivery).count(remaining)
            }
            Self::GetEmpty => out.id(60, 72).short(""),
            Self::Ack { tag, multiple } => out.id(60, 80).raw(tag.to_be_bytes()).bit(multiple),
            Self::RecoverOk => out.id(60, 111),
            Self::Nack { tag, multiple } => out.id(60, 120).raw(tag.to_be_bytes()).bit(multiple),
            Self::ConfirmSelectOk => out.id(85, 11),
            Self::TxSelectOk => out.id(90, 11),
            Self::TxCommitOk => out.id(90, 21),
            Self::TxRollbackOk => out.id(90, 31),
        };
    }
}

/// Writes `basic.deliver`, which is apart from the other replies so that it is inlined.
#[inline]
pub(crate) fn put_deliver(output: &mut Output, channel: u16, delivery: &Delivery<'_>) {
    put_method(output.bytes(), channel, |out| {
        Fields(out).id(60, 60).short(delivery.consumer_tag).delivery(delivery);
    });
}

/// Writes a content header, and the body in frames of at most `max_payload` bytes.
#[inline]
pub(crate) fn put_content(
    output: &mut Output,
    channel: u16,
    message: &Message,
    properties: &[u8],
    max_payload: usize,
) {
    let body_len = message.body().len();
    let out = output.bytes();
    let head = FrameHead { kind: CONTENT_HEADER, channel, payload_len: 12 + properties.len() };
    Fields(out)
        .raw(head.to_bytes())
        .id(MethodId::BASIC_CLASS, 0)
        .raw((body_len as u64).to_be_bytes());
    out.extend_from_slice(properties);
    out.push(FRAME_END);
    let mut sent = 0;
    while sent < body_len {
        let payload_len = max_payload.min(body_len - sent);
        output
            .bytes()
            .extend_from_slice(&FrameHead { kind: BODY, channel, payload_len }.to_bytes());
        output.put_body(message, sent..sent + payload_len);
        output.bytes().push(FRAME_END);
        sent += payload_len;
    }
}

#[inline]
fn put_method(out: &mut Vec<u8>, channel: u16, put_fields: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; FrameHead::LEN]);
    put_fields(out);
    let head = FrameHead { kind: METHOD, channel, payload_len: out.len() - start - FrameHead::LEN };
    out[start..][..FrameHead::LEN].copy_from_slice(&head.to_bytes());
    out.push(FRAME_END);
}

struct Fields<'a>(&'a mut Vec<u8>);

impl Fields<'_> {
    #[inline]
    fn raw<const N: usize>(self, bytes: [u8; N]) -> Self {
        self.0.extend_from_slice(&bytes);
        self
    }

    #[inline]
    fn id(self, class: u16, method: u16) -> Self {
        self.raw((u32::from(class) << 16 | u32::from(method)).to_be_bytes())
    }

    #[inline]
    fn bit(self, bit: bool) -> Self {
        self.raw([bit.into()])
    }

    fn u16(self, number: u16) -> Self {
        self.raw(number.to_be_bytes())
    }

    fn count(self, count: u64) -> Self {
        self.raw(u32::try_from(count).unwrap_or(u32::MAX).to_be_bytes())
    }

    #[inline]
    fn short(self, bytes: impl AsRef<[u8]>) -> Self {
        put_short(self.0, bytes.as_ref());
        self
    }

    fn long(self, bytes: impl AsRef<[u8]>) -> Self {
        put_long(self.0, bytes.as_ref());
        self
    }

    #[inline]
    fn address(self, message: &Message) -> Self {
        self.short(message.exchange()).short(message.routing_key())
    }

    #[inline]
    fn delivery(self, delivery: &Delivery<'_>) -> Self {
        self.raw(delivery.tag.to_be_bytes()).bit(delivery.redelivered).address(delivery.message)
    }
}
