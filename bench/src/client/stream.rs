//! A client of RabbitMQ's stream protocol.

use anyhow::{Context, Result, bail, ensure};

use super::{Client, Decoder, Encoded, GUEST, Link, Parsed, Tally, amqp10, for_each_frame};

const DECLARE_PUBLISHER: u16 = 0x01;
const PUBLISH: u16 = 0x02;
const CONFIRM: u16 = 0x03;
const SUBSCRIBE: u16 = 0x07;
const DELIVER: u16 = 0x08;
const CREDIT: u16 = 0x09;
const PEER_PROPERTIES: u16 = 0x11;
const SASL_HANDSHAKE: u16 = 0x12;
const SASL_AUTHENTICATE: u16 = 0x13;
const TUNE: u16 = 0x14;
const OPEN: u16 = 0x15;
const RESPONSE: u16 = 0x8000;

/// The id of a connection's only publisher or subscription.
const ID: &[u8] = &[0];
const EMPTY_LIST: &[u8] = &[0; 4];
const FROM_OFFSET: &[u8] = &[0, 4];
/// How many chunks a consumer may be sent ahead.
const INITIAL_CREDIT: u16 = 10;
const CHUNK_HEADER_SIZE: usize = 48;

/// A connection that has opened the default vhost. Every call waits for the broker's reply.
pub struct Connection {
    link: Link,
}

impl Connection {
    pub fn open(link: Link) -> Result<Self> {
        let mut connection = Self { link };
        connection.call(PEER_PROPERTIES, &[EMPTY_LIST])?;
        connection.call(SASL_HANDSHAKE, &[])?;
        let login = format!("\0{GUEST}\0{GUEST}");
        let size = (login.len() as u32).to_be_bytes();
        connection.call(SASL_AUTHENTICATE, &[&text("PLAIN"), &size, login.as_bytes()])?;
        let (offer, no_heartbeat) = (connection.expect(TUNE)?, [0; 4]);
        connection.link.send(&frame(TUNE, &[&offer[..4], &no_heartbeat]))?;
        connection.call(OPEN, &[&text("/")])?;
        Ok(connection)
    }

    pub fn into_publisher(mut self, stream: &str) -> Result<Client> {
        self.call(DECLARE_PUBLISHER, &[ID, &text(""), &text(stream)])?;
        Ok(Client { link: self.link, decoder: Box::<StreamDecoder>::default() })
    }

    pub fn into_consumer(mut self, stream: &str) -> Result<Client> {
        self.subscribe(stream, 0)?;
        Ok(Client { link: self.link, decoder: Box::<StreamDecoder>::default() })
    }

    /// A consumer of records that are AMQP 1.0 messages, as those of other protocols are.
    pub fn into_amqp10_consumer(self, stream: &str) -> Result<Client> {
        let decoder = Box::new(StreamDecoder { is_amqp10: true });
        Ok(Client { decoder, ..self.into_consumer(stream)? })
    }

    /// Waits for the chunk that holds `offset`.
    pub fn seek(mut self, stream: &str, offset: u64) -> Result<()> {
        self.subscribe(stream, offset)?;
        let chunk = self.expect(DELIVER)?.split_off(ID.len());
        let count = u32::from_be_bytes(chunk[4..8].try_into()?);
        let first = u64::from_be_bytes(chunk[24..32].try_into()?);
        ensure!(
            (first..first + u64::from(count)).contains(&offset),
            "the seek found offset {first}"
        );
        Ok(())
    }

    fn subscribe(&mut self, stream: &str, offset: u64) -> Result<()> {
        let (offset, credit) = (offset.to_be_bytes(), INITIAL_CREDIT.to_be_bytes());
        self.call(SUBSCRIBE, &[ID, &text(stream), FROM_OFFSET, &offset, &credit, EMPTY_LIST])
    }

    fn call(&mut self, key: u16, fields: &[&[u8]]) -> Result<()> {
        let correlation = [0; 4];
        self.link.send(&frame(key, &[&correlation, &fields.concat()]))?;
        let reply = self.expect(key | RESPONSE)?;
        ensure!(reply.get(4..6) == Some(&[0, 1]), "command {key:#x} was refused: {reply:?}");
        Ok(())
    }

    fn expect(&mut self, wanted: u16) -> Result<Vec<u8>> {
        self.link.wait_for(|input| {
            let Some(((key, fields), size)) = parse(input)? else { return Ok(None) };
            ensure!(key == wanted, "unexpected stream frame {key:#x}: {}", fields.escape_ascii());
            Ok(Some((fields.to_vec(), size)))
        })
    }
}

/// The message at `place` in a frame of `count`. The first has the frame's head in front.
pub fn publish(place: usize, count: usize, body: &[u8]) -> Encoded {
    let (id, size) = ((place as u64).to_be_bytes(), (body.len() as u32).to_be_bytes());
    let mut bytes = [&id[..], &size, body].concat();
    if place == 0 {
        let others = bytes.len() * (count - 1);
        bytes = frame(PUBLISH, &[ID, &(count as u32).to_be_bytes(), &bytes.repeat(count)]);
        bytes.truncate(bytes.len() - others);
    }
    Encoded { body: bytes.len() - body.len()..bytes.len(), bytes }
}

/// Like [`publish`], in the form that other protocols can read.
pub fn publish_as_amqp10(place: usize, count: usize, body: &[u8]) -> Encoded {
    let Encoded { bytes, .. } = publish(place, count, &amqp10::data_section(body));
    Encoded { body: bytes.len() - body.len()..bytes.len(), bytes }
}

fn frame(key: u16, fields: &[&[u8]]) -> Vec<u8> {
    let (fields, version) = (fields.concat(), [0, 1]);
    [&(fields.len() as u32 + 4).to_be_bytes()[..], &key.to_be_bytes(), &version, &fields].concat()
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// Bytes behind a size of four bytes, and what follows them.
#[inline]
fn sized(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = input.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*size) as usize)
}

/// A frame's key and fields.
#[inline]
fn parse(input: &[u8]) -> Result<Parsed<(u16, &[u8])>> {
    let Some((frame, rest)) = sized(input) else { return Ok(None) };
    let [high, low, _, _, fields @ ..] = frame else { bail!("a stream frame has no key") };
    Ok(Some(((u16::from_be_bytes([*high, *low]), fields), input.len() - rest.len())))
}

#[derive(Default)]
struct StreamDecoder {
    is_amqp10: bool,
}

impl Decoder for StreamDecoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, replies: &mut Vec<u8>) -> Result<usize> {
        for_each_frame(input, parse, |(key, fields)| {
            match (key, fields) {
                (CONFIRM, [_, _, _, _, _, ids @ ..]) => tally.confirms += ids.len() as u64 / 8,
                (DELIVER, [_, chunk @ ..]) => {
                    let mut records = chunk.get(CHUNK_HEADER_SIZE..).context("a chunk is cut")?;
                    while let Some((record, rest)) = sized(records) {
                        let body = if self.is_amqp10 { amqp10::body_of(record)? } else { record };
                        tally.deliveries.check(body)?;
                        records = rest;
                    }
                    replies.extend(frame(CREDIT, &[ID, &1u16.to_be_bytes()]));
                }
                _ => bail!("unexpected stream frame {key:#x}: {}", fields.escape_ascii()),
            }
            Ok(())
        })
    }
}
