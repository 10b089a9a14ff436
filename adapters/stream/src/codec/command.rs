//! What clients send, read in place.

use warren_broker::stream::{Entry, Start};
use warren_message::wire::{Malformed, Reader};

use super::key::*;
use super::{Code, Reply};

const TUNE_RESPONSE: u16 = TUNE | RESPONSE;
const CLOSE_RESPONSE: u16 = CLOSE | RESPONSE;
const CONSUMER_UPDATE_RESPONSE: u16 = CONSUMER_UPDATE | RESPONSE;

/// The most items in a list, other than messages.
const MAX_ITEMS: u32 = 1 << 16;

/// A frame that ends its connection.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Invalid(pub(crate) Code, pub(crate) String);

/// A frame without its length, and what follows it.
type Split<'a> = (&'a [u8], &'a [u8]);
pub(crate) type Pairs<'a> = Vec<(&'a str, &'a str)>;

#[derive(Debug)]
pub(crate) enum Command<'a> {
    Publish(Publish<'a>),
    Credit {
        subscription: u8,
        credit: u16,
    },
    StoreOffset {
        name: &'a str,
        stream: &'a str,
        offset: u64,
    },
    Tune {
        heartbeat_seconds: u32,
    },
    Heartbeat,
    /// The answer to a consumer update.
    Updated {
        correlation: u32,
        start: Option<Start>,
    },
    /// The answer to a close.
    Closed,
    Query(Reply, Query<'a>),
}

/// A command that gets a response.
#[derive(Debug)]
pub(crate) enum Query<'a> {
    PeerProperties,
    SaslHandshake,
    SaslAuthenticate {
        mechanism: &'a str,
        response: &'a [u8],
    },
    Open {
        vhost: &'a str,
    },
    Close,
    CommandVersions {
        deliver_version: u16,
    },
    DeclarePublisher {
        id: u8,
        name: &'a str,
        stream: &'a str,
    },
    DeletePublisher {
        id: u8,
    },
    Sequence {
        name: &'a str,
        stream: &'a str,
    },
    Subscribe(Subscribe<'a>),
    Unsubscribe {
        id: u8,
    },
    Offset {
        name: &'a str,
        stream: &'a str,
    },
    Create {
        stream: &'a str,
        arguments: Pairs<'a>,
    },
    Delete {
        stream: &'a str,
    },
    Metadata {
        streams: Vec<&'a str>,
    },
    Stats {
        stream: &'a str,
    },
    Route {
        key: &'a str,
        super_stream: &'a str,
    },
    Partitions {
        super_stream: &'a str,
    },
    CreateSuperStream {
        name: &'a str,
        streams: Vec<&'a str>,
        keys: Vec<&'a str>,
        arguments: Pairs<'a>,
    },
    DeleteSuperStream {
        name: &'a str,
    },
}

#[derive(Debug)]
pub(crate) struct Subscribe<'a> {
    pub(crate) id: u8,
    pub(crate) stream: &'a str,
    pub(crate) start: Start,
    pub(crate) credit: u16,
    pub(crate) properties: Pairs<'a>,
}

/// A batch of messages, which are checked only as they are read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Publish<'a> {
    pub(crate) publisher: u8,
    pub(crate) messages: &'a [u8],
    has_filter_values: bool,
}

pub(crate) struct Published<'a> {
    pub(crate) id: u64,
    pub(crate) filter_value: Option<&'a [u8]>,
    pub(crate) entry: Entry<'a>,
}

impl From<Malformed> for Invalid {
    fn from(fault: Malformed) -> Self {
        Self(Code::UnknownFrame, fault.to_string())
    }
}

/// The first frame, once all of it is there.
#[inline]
pub(crate) fn split_frame(input: &[u8], limit: usize) -> Result<Option<Split<'_>>, Invalid> {
    let Some((len, rest)) = input.split_first_chunk() else { return Ok(None) };
    match u32::from_be_bytes(*len) as usize {
        len if len <= limit => Ok(rest.split_at_checked(len)),
        len => Err(Invalid(
            Code::FrameTooLarge,
            format!("a frame of {len} bytes is over the limit of {limit}"),
        )),
    }
}

impl<'a> Command<'a> {
    #[inline]
    pub(crate) fn read(frame: &'a [u8]) -> Result<Self, Invalid> {
        let fields = &mut Reader(frame);
        let (key, version) = (fields.u16()?, fields.u16()?);
        if !(1..=max_version(key)).contains(&version) {
            return Err(unknown(format!("version {version} of command {key:#06x}")));
        }
        Ok(match key {
            PUBLISH => {
                let (publisher, _count) = (fields.u8()?, fields.u32()?);
                Self::Publish(Publish {
                    publisher,
                    messages: fields.0,
                    has_filter_values: version == 2,
                })
            }
            CREDIT => Self::Credit { subscription: fields.u8()?, credit: fields.u16()? },
            STORE_OFFSET => Self::StoreOffset {
                name: text(fields)?,
                stream: text(fields)?,
                offset: fields.u64()?,
            },
            TUNE | TUNE_RESPONSE => {
                let (_frame_max, heartbeat_seconds) = (fields.u32()?, fields.u32()?);
                Self::Tune { heartbeat_seconds }
            }
            HEARTBEAT => Self::Heartbeat,
            CLOSE_RESPONSE => Self::Closed,
            CONSUMER_UPDATE_RESPONSE => {
                let (correlation, _code) = (fields.u32()?, fields.u16()?);
                Self::Updated { correlation, start: start(fields)? }
            }
            _ => Self::Query(Reply { key, correlation: fields.u32()? }, Query::read(key, fields)?),
        })
    }
}

impl<'a> Query<'a> {
    fn read(key: u16, fields: &mut Reader<'a>) -> Result<Self, Invalid> {
        Ok(match key {
            PEER_PROPERTIES => Self::PeerProperties,
            SASL_HANDSHAKE => Self::SaslHandshake,
            SASL_AUTHENTICATE => {
                let (mechanism, len) = (text(fields)?, fields.u32()?.cast_signed());
                Self::SaslAuthenticate { mechanism, response: fields.take(len.max(0) as usize)? }
            }
            OPEN => Self::Open { vhost: text(fields)? },
            CLOSE => Self::Close,
            COMMAND_VERSIONS => {
                let all = list(fields, |it| Ok((it.u16()?, it.u16()?, it.u16()?)))?;
                let deliver = all.into_iter().find(|(key, ..)| *key == DELIVER);
                let most = deliver.map_or(1, |(_, _, most)| most);
                Self::CommandVersions { deliver_version: most.clamp(1, max_version(DELIVER)) }
            }
            DECLARE_PUBLISHER => Self::DeclarePublisher {
                id: fields.u8()?,
                name: text(fields)?,
                stream: text(fields)?,
            },
            DELETE_PUBLISHER => Self::DeletePublisher { id: fields.u8()? },
            QUERY_SEQUENCE => Self::Sequence { name: text(fields)?, stream: text(fields)? },
            SUBSCRIBE => Self::Subscribe(Subscribe {
                id: fields.u8()?,
                stream: text(fields)?,
                start: start(fields)?.unwrap_or_default(),
                credit: fields.u16()?,
                properties: pairs(fields)?,
            }),
            UNSUBSCRIBE => Self::Unsubscribe { id: fields.u8()? },
            QUERY_OFFSET => Self::Offset { name: text(fields)?, stream: text(fields)? },
            CREATE => Self::Create { stream: text(fields)?, arguments: pairs(fields)? },
            DELETE => Self::Delete { stream: text(fields)? },
            METADATA => Self::Metadata { streams: list(fields, text)? },
            STATS => Self::Stats { stream: text(fields)? },
            ROUTE => Self::Route { key: text(fields)?, super_stream: text(fields)? },
            PARTITIONS => Self::Partitions { super_stream: text(fields)? },
            CREATE_SUPER_STREAM => Self::CreateSuperStream {
                name: text(fields)?,
                streams: list(fields, text)?,
                keys: list(fields, text)?,
                arguments: pairs(fields)?,
            },
            DELETE_SUPER_STREAM => Self::DeleteSuperStream { name: text(fields)? },
            _ => return Err(unknown(format!("command {key:#06x}"))),
        })
    }
}

impl<'a> Publish<'a> {
    /// Visits the messages, up to the first that is malformed.
    #[inline]
    pub(crate) fn for_each(self, mut visit: impl FnMut(Published<'a>)) -> Result<(), Malformed> {
        let fields = &mut Reader(self.messages);
        while !fields.0.is_empty() {
            let id = fields.u64()?;
            let filter_value = if self.has_filter_values { nullable(fields)? } else { None };
            visit(Published { id, filter_value, entry: Entry::read(fields)? });
        }
        Ok(())
    }
}

fn unknown(what: String) -> Invalid {
    Invalid(Code::UnknownFrame, format!("unknown {what}"))
}

#[inline]
fn nullable<'a>(fields: &mut Reader<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    let len = usize::try_from(fields.u16()?.cast_signed()).ok();
    len.map(|len| fields.take(len)).transpose()
}

fn text<'a>(fields: &mut Reader<'a>) -> Result<&'a str, Invalid> {
    Ok(str::from_utf8(nullable(fields)?.unwrap_or_default()).map_err(|_| Malformed::NotUtf8)?)
}

/// Clients leave out an empty list at the end of a frame.
fn list<'a, T>(
    fields: &mut Reader<'a>,
    item: impl Fn(&mut Reader<'a>) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    match if fields.0.is_empty() { 0 } else { fields.u32()? } {
        count @ ..=MAX_ITEMS => (0..count).map(|_| item(fields)).collect(),
        count => Err(Invalid(
            Code::FrameTooLarge,
            format!("a list of {count} items is over the limit of {MAX_ITEMS}"),
        )),
    }
}

fn pairs<'a>(fields: &mut Reader<'a>) -> Result<Pairs<'a>, Invalid> {
    list(fields, |fields| Ok((text(fields)?, text(fields)?)))
}

fn start(fields: &mut Reader<'_>) -> Result<Option<Start>, Invalid> {
    Ok(Some(match fields.u16()? {
        0 => return Ok(None),
        1 => Start::First,
        2 => Start::Last,
        3 => Start::Next,
        4 => Start::Offset(fields.u64()?),
        5 => Start::Time(fields.u64()?.cast_signed().max(0).cast_unsigned()),
        other => return Err(unknown(format!("type of offset {other}"))),
    }))
}
