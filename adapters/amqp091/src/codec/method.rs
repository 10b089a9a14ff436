//! The methods that a client sends.

use warren_message::table::Table;
use warren_message::wire::{Malformed, Reader};

/// A class and a method in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MethodId(pub(crate) u16, pub(crate) u16);

impl MethodId {
    pub(crate) const BASIC_CLASS: u16 = 60;
    pub(crate) const PUBLISH: Self = Self(60, 40);
    pub(crate) const ACK: Self = Self(60, 80);

    /// The id at the start of a method frame's payload, or zeros if it is too short for one.
    #[inline]
    pub(crate) fn of(payload: &[u8]) -> Self {
        Self::read(&mut Reader(payload)).unwrap_or_default()
    }

    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self(reader.u16()?, reader.u16()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method<'a> {
    StartOk {
        properties: Table<'a>,
        mechanism: &'a [u8],
        response: &'a [u8],
    },
    TuneOk {
        channel_max: u16,
        frame_max: u32,
        heartbeat_seconds: u16,
    },
    ConnectionOpen {
        vhost: &'a str,
    },
    ConnectionClose,
    ConnectionCloseOk,
    UpdateSecret,
    ChannelOpen,
    Flow {
        active: bool,
    },
    ChannelClose,
    ChannelCloseOk,
    AccessRequest,
    ExchangeDeclare {
        name: &'a str,
        kind: &'a str,
        passive: bool,
        durable: bool,
        auto_delete: bool,
        internal: bool,
        no_wait: bool,
        arguments: Table<'a>,
    },
    ExchangeDelete {
        name: &'a str,
        if_unused: bool,
        no_wait: bool,
    },
    ExchangeBind(Bind<'a>),
    ExchangeUnbind(Bind<'a>),
    QueueDeclare {
        name: &'a str,
        passive: bool,
        durable: bool,
        exclusive: bool,
        auto_delete: bool,
        no_wait: bool,
        arguments: Table<'a>,
    },
    QueueBind(Bind<'a>),
    QueueUnbind(Bind<'a>),
    QueuePurge {
        name: &'a str,
        no_wait: bool,
    },
    QueueDelete {
        name: &'a str,
        if_unused: bool,
        if_empty: bool,
        no_wait: bool,
    },
    Qos {
        prefetch_size: u32,
        prefetch_count: u16,
        global: bool,
    },
    Consume {
        queue: &'a str,
        tag: &'a str,
        no_ack: bool,
        exclusive: bool,
        no_wait: bool,
        arguments: Table<'a>,
    },
    Cancel {
        tag: &'a str,
        no_wait: bool,
    },
    CancelOk,
    Publish(Publish<'a>),
    Get {
        queue: &'a str,
        no_ack: bool,
    },
    Ack {
        tag: u64,
        multiple: bool,
    },
    Reject {
        tag: u64,
        requeue: bool,
    },
    Nack {
        tag: u64,
        multiple: bool,
        requeue: bool,
    },
    Recover {
        requeue: bool,
        no_wait: bool,
    },
    ConfirmSelect {
        no_wait: bool,
    },
    TxSelect,
    TxCommit,
    TxRollback,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bind<'a> {
    pub(crate) destination: &'a str,
    pub(crate) source: &'a str,
    pub(crate) key: &'a [u8],
    pub(crate) no_wait: bool,
    pub(crate) arguments: Table<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Publish<'a> {
    /// Not checked to be text, since it is nearly always the same as in the publish before.
    pub(crate) exchange: &'a [u8],
    pub(crate) key: &'a [u8],
    pub(crate) mandatory: bool,
    pub(crate) immediate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undecodable {
    Malformed(Malformed),
    /// No client may send it.
    Unknown(MethodId),
}

impl From<Malformed> for Undecodable {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

impl<'a> Method<'a> {
    /// The two methods that come once a message are decoded inline.
    #[inline(always)]
    pub(crate) fn decode(payload: &'a [u8]) -> Result<Self, Undecodable> {
        let mut fields = Reader(payload);
        let method = match MethodId::read(&mut fields)? {
            MethodId::PUBLISH => {
                let (_ticket, exchange, key) =
                    (fields.u16()?, fields.short_bytes()?, fields.short_bytes()?);
                let [mandatory, immediate] = bits(&mut fields)?;
                Self::Publish(Publish { exchange, key, mandatory, immediate })
            }
            MethodId::ACK => Self::Ack { tag: fields.u64()?, multiple: bit(&mut fields)? },
            id => return Self::decode_other(id, fields),
        };
        fields.finish()?;
        Ok(method)
    }

    fn decode_other(id: MethodId, mut reader: Reader<'a>) -> Result<Self, Undecodable> {
        let fields = &mut reader;
        let method = match (id.0, id.1) {
            (10, 11) => {
                let (properties, mechanism) = (Table::read(fields)?, fields.short_bytes()?);
                let (response, _locale) = (fields.long_bytes()?, fields.short_bytes()?);
                Self::StartOk { properties, mechanism, response }
            }
            (10, 31) => Self::TuneOk {
                channel_max: fields.u16()?,
                frame_max: fields.u32()?,
                heartbeat_seconds: fields.u16()?,
            },
            (10, 40) => {
                let (vhost, _reserved, _insist) =
                    (fields.short_text()?, fields.short_bytes()?, fields.u8()?);
                Self::ConnectionOpen { vhost }
            }
            (10, 50) => skip_close(fields).map(|()| Self::ConnectionClose)?,
            (10, 51) => Self::ConnectionCloseOk,
            (10, 70) => {
                let (_secret, _reason) = (fields.long_bytes()?, fields.short_bytes()?);
                Self::UpdateSecret
            }
            (20, 10) => fields.short_bytes().map(|_reserved| Self::ChannelOpen)?,
            (20, 20) => Self::Flow { active: bit(fields)? },
            (20, 40) => skip_close(fields).map(|()| Self::ChannelClose)?,
            (20, 41) => Self::ChannelCloseOk,
            (30, 10) => {
                let (_realm, _flags) = (fields.short_bytes()?, fields.u8()?);
                Self::AccessRequest
            }
            (40, 10) => {
                let (name, kind) = (first_name(fields)?, fields.short_text()?);
                let [passive, durable, auto_delete, internal, no_wait] = bits(fields)?;
                let arguments = Table::read(fields)?;
                Self::ExchangeDeclare {
                    name,
                    kind,
                    passive,
                    durable,
                    auto_delete,
                    internal,
                    no_wait,
                    arguments,
                }
            }
            (40, 20) => {
                let (name, [if_unused, no_wait]) = (first_name(fields)?, bits(fields)?);
                Self::ExchangeDelete { name, if_unused, no_wait }
            }
            (40, 30) => Self::ExchangeBind(Bind::read(fields, true)?),
            (40, 40) => Self::ExchangeUnbind(Bind::read(fields, true)?),
            (50, 10) => {
                let name = first_name(fields)?;
                let [passive, durable, exclusive, auto_delete, no_wait] = bits(fields)?;
                let arguments = Table::read(fields)?;
                Self::QueueDeclare {
                    name,
                    passive,
                    durable,
                    exclusive,
                    auto_delete,
                    no_wait,
                    arguments,
                }
            }
            (50, 20) => Self::QueueBind(Bind::read(fields, true)?),
            (50, 30) => Self::QueuePurge { name: first_name(fields)?, no_wait: bit(fields)? },
            (50, 40) => {
                let (name, [if_unused, if_empty, no_wait]) = (first_name(fields)?, bits(fields)?);
                Self::QueueDelete { name, if_unused, if_empty, no_wait }
            }
            (50, 50) => Self::QueueUnbind(Bind::read(fields, false)?),
            (60, 10) => Self::Qos {
                prefetch_size: fields.u32()?,
                prefetch_count: fields.u16()?,
                global: bit(fields)?,
            },
            (60, 20) => {
                let (queue, tag) = (first_name(fields)?, fields.short_text()?);
                // RabbitMQ ignores `no-local`, and clients set it without meaning it.
                let [_no_local, no_ack, exclusive, no_wait] = bits(fields)?;
                let arguments = Table::read(fields)?;
                Self::Consume { queue, tag, no_ack, exclusive, no_wait, arguments }
            }
            (60, 30) => Self::Cancel { tag: fields.short_text()?, no_wait: bit(fields)? },
            (60, 31) => fields.short_bytes().map(|_tag| Self::CancelOk)?,
            (60, 70) => Self::Get { queue: first_name(fields)?, no_ack: bit(fields)? },
            (60, 90) => Self::Reject { tag: fields.u64()?, requeue: bit(fields)? },
            (60, 100) => Self::Recover { requeue: bit(fields)?, no_wait: true },
            (60, 110) => Self::Recover { requeue: bit(fields)?, no_wait: false },
            (60, 120) => {
                let (tag, [multiple, requeue]) = (fields.u64()?, bits(fields)?);
                Self::Nack { tag, multiple, requeue }
            }
            (85, 10) => Self::ConfirmSelect { no_wait: bit(fields)? },
            (90, 10) => Self::TxSelect,
            (90, 20) => Self::TxCommit,
            (90, 30) => Self::TxRollback,
            _ => return Err(Undecodable::Unknown(id)),
        };
        reader.finish()?;
        Ok(method)
    }
}

impl<'a> Bind<'a> {
    fn read(fields: &mut Reader<'a>, has_no_wait: bool) -> Result<Self, Malformed> {
        Ok(Self {
            destination: first_name(fields)?,
            source: fields.short_text()?,
            key: fields.short_bytes()?,
            no_wait: has_no_wait && bit(fields)?,
            arguments: Table::read(fields)?,
        })
    }
}

/// Most methods start with an unused ticket and then a name.
fn first_name<'a>(fields: &mut Reader<'a>) -> Result<&'a str, Malformed> {
    fields.u16().and_then(|_ticket| fields.short_text())
}

fn skip_close(fields: &mut Reader<'_>) -> Result<(), Malformed> {
    let (_code, _text, _cause) = (fields.u16()?, fields.short_bytes()?, MethodId::read(fields)?);
    Ok(())
}

#[inline]
fn bit(fields: &mut Reader<'_>) -> Result<bool, Malformed> {
    bits(fields).map(|[bit]| bit)
}

#[inline]
fn bits<const N: usize>(fields: &mut Reader<'_>) -> Result<[bool; N], Malformed> {
    fields.u8().map(|byte| std::array::from_fn(|at| byte & (1 << at) != 0))
}
