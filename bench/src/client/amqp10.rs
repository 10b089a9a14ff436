//! An AMQP 1.0 client with one session and one link. Nothing is sent settled.

use anyhow::{Context, Result, bail, ensure};

use super::{Client, Decoder, Encoded, GUEST, Link, Parsed, Tally, for_each_frame};

const OPEN: u8 = 0x10;
const BEGIN: u8 = 0x11;
const ATTACH: u8 = 0x12;
const FLOW: u8 = 0x13;
const TRANSFER: u8 = 0x14;
const DISPOSITION: u8 = 0x15;
const SOURCE: u8 = 0x28;
const TARGET: u8 = 0x29;
const SASL_INIT: u8 = 0x41;
const SASL_OUTCOME: u8 = 0x44;
const DATA: &[u8] = b"\0\x53\x75";
const ACCEPTED: &[u8] = b"\0\x53\x24\x45";
const NULL: &[u8] = b"\x40";
const TRUE: &[u8] = b"\x41";
const FALSE: &[u8] = b"\x42";
const ZERO: &[u8] = b"\x43";

const WINDOW: u32 = 1 << 30;
/// A consumer's credit, which it renews when half is used.
const CREDIT: u32 = 1_000;

/// How far before its body a [`transfer`] has its delivery id, and the tag that repeats it.
pub const NUMBERS_BEFORE_BODY: &[usize] = &[17, 11];

/// Attaches a link that sends to `address`.
pub fn publisher(link: Link, address: &str) -> Result<Client> {
    let link = attach(link, FALSE, [list(SOURCE, &[]), list(TARGET, &[&text(address)])])?;
    Ok(Client { link, decoder: Box::<Amqp10Decoder>::default() })
}

/// Attaches a link that receives from `address`, and accepts each message by itself.
pub fn consumer(link: Link, address: &str) -> Result<Client> {
    let mut link = attach(link, TRUE, [list(SOURCE, &[&text(address)]), list(TARGET, &[])])?;
    link.send(&credit(0))?;
    Ok(Client { link, decoder: Box::<Amqp10Decoder>::default() })
}

/// A message of at most 255 bytes, yet to be numbered.
pub fn transfer(body: &[u8]) -> Encoded {
    let performative = list(TRANSFER, &[ZERO, &uint(0), &sized(0xa0, &[0; 4]), ZERO, FALSE]);
    let bytes = frame(0, &[performative, data_section(body)].concat());
    Encoded { body: bytes.len() - body.len()..bytes.len(), bytes }
}

pub(super) fn data_section(body: &[u8]) -> Vec<u8> {
    [DATA, &sized(0xa0, body)].concat()
}

/// What a message's first data section holds.
#[inline]
pub(super) fn body_of(mut sections: &[u8]) -> Result<&[u8]> {
    while sections.split_off(..3).context("a message has no data")? != DATA {
        take(&mut sections)?;
    }
    take(&mut sections)
}

fn attach(mut link: Link, role: &[u8], [source, target]: [Vec<u8>; 2]) -> Result<Link> {
    let login = sized(0xa0, format!("\0{GUEST}\0{GUEST}").as_bytes());
    let init = frame(1, &list(SASL_INIT, &[&sized(0xa3, b"PLAIN"), &login]));
    call(&mut link, b"AMQP\x03\x01\0\0", &[init], SASL_OUTCOME)?;
    let unsettled = b"\x50\0";
    let attach = [&text("bench"), ZERO, role, unsettled, NULL, &source, &target, NULL, NULL, ZERO];
    let performatives = [
        list(OPEN, &[&text("bench")]),
        list(BEGIN, &[NULL, ZERO, &uint(WINDOW), &uint(WINDOW)]),
        list(ATTACH, &attach),
    ];
    call(&mut link, b"AMQP\0\x01\0\0", &performatives.map(|it| frame(0, &it)), ATTACH)?;
    Ok(link)
}

/// Exchanges a protocol header, sends frames, and skips the answers up to `last`.
fn call(link: &mut Link, header: &[u8; 8], frames: &[Vec<u8>], last: u8) -> Result<()> {
    link.send(header)?;
    link.wait_for(|input| Ok(input.starts_with(header).then_some(((), header.len()))))?;
    link.send(&frames.concat())?;
    let next = |input: &[u8]| Ok(parse(input)?.map(|(body, size)| (body.get(2).copied(), size)));
    while link.wait_for(next)? != Some(last) {}
    Ok(())
}

fn credit(received: u32) -> Vec<u8> {
    let (received, window) = (&uint(received), &uint(WINDOW));
    frame(0, &list(FLOW, &[received, window, ZERO, window, ZERO, received, &uint(CREDIT)]))
}

fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 8).to_be_bytes(), &[2, kind, 0, 0], body].concat()
}

fn list(code: u8, fields: &[&[u8]]) -> Vec<u8> {
    let inside = [&[fields.len() as u8], &fields.concat()[..]].concat();
    [&[0, 0x53, code], &sized(0xc0, &inside)[..]].concat()
}

fn sized(code: u8, bytes: &[u8]) -> Vec<u8> {
    [&[code, u8::try_from(bytes.len()).expect("the client writes only short values")], bytes]
        .concat()
}

fn text(text: &str) -> Vec<u8> {
    sized(0xa1, text.as_bytes())
}

fn uint(number: u32) -> [u8; 5] {
    let [a, b, c, d] = number.to_be_bytes();
    [0x70, a, b, c, d]
}

#[inline]
fn parse(input: &[u8]) -> Result<Parsed<&[u8]>> {
    let Some(size) = input.first_chunk().map(|it| u32::from_be_bytes(*it) as usize) else {
        return Ok(None);
    };
    ensure!(size >= 8, "an AMQP 1.0 frame is shorter than its head");
    Ok(input.get(8..size).map(|body| (body, size)))
}

/// Takes a value that is not described, and returns what follows its constructor and length.
#[inline]
fn take<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let mut next = |len| input.split_off(..len).context("an AMQP 1.0 value is cut short");
    let len = match next(1)?[0] >> 4 {
        0x4 => 0,
        width @ 0x5..=0x9 => 1 << (width - 5),
        0xa | 0xc | 0xe => number(next(1)?) as usize,
        _ => number(next(4)?) as usize,
    };
    next(len)
}

#[inline]
fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, byte| number << 8 | u32::from(*byte))
}

#[derive(Default)]
struct Amqp10Decoder {
    /// How many messages the link has had credit for. A flow of the session alone leaves it.
    link_limit: u64,
    received: u32,
}

impl Decoder for Amqp10Decoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, replies: &mut Vec<u8>) -> Result<usize> {
        let mut accept = frame(0, &list(DISPOSITION, &[TRUE, &uint(0), NULL, TRUE, ACCEPTED]));
        for_each_frame(input, parse, |body| {
            let &[_, _, code, kind, ..] = body else { return Ok(()) };
            let mut sections = &body[3..];
            let fields = &mut &take(&mut sections)?[if kind == 0xd0 { 4 } else { 1 }..];
            match code {
                TRANSFER => {
                    tally.deliveries.check(body_of(sections)?)?;
                    take(fields)?;
                    accept[16..20].copy_from_slice(&number(take(fields)?).to_be_bytes());
                    replies.extend_from_slice(&accept);
                    self.received += 1;
                    if self.received.is_multiple_of(CREDIT / 2) {
                        replies.extend(credit(self.received));
                    }
                }
                DISPOSITION => {
                    let [_, first, last, _] = [(); 4].map(|()| take(fields).map_or(0, number));
                    ensure!(fields.starts_with(&ACCEPTED[..3]), "a message was not accepted");
                    tally.confirms += u64::from(last.saturating_sub(first)) + 1;
                }
                FLOW => {
                    let [next_id, window, _, _, _, count, credit] =
                        [(); 7].map(|()| take(fields).map_or(0, number).into());
                    self.link_limit = self.link_limit.max(u64::saturating_add(count, credit));
                    tally.credit = self.link_limit.min(next_id + window);
                }
                _ => bail!("unexpected AMQP 1.0 frame: {}", body.escape_ascii()),
            }
            Ok(())
        })
    }
}
