use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::decode::MAX_HEADERS;
use super::*;

const LIMIT: usize = 1 << 20;

type Decoded = (Command, Vec<(Vec<u8>, Vec<u8>)>, Vec<u8>);

/// Decodes as the driver does: what is left comes again, with the next part behind it.
fn decode_parts<'a>(
    parts: impl IntoIterator<Item = &'a [u8]>,
    limit: usize,
) -> Result<Vec<Decoded>, Malformed> {
    let (mut decoder, mut pending, mut frames) = (Decoder::default(), Vec::new(), Vec::new());
    for part in parts {
        pending.extend_from_slice(part);
        let mut input = pending.as_slice();
        while let Some(frame) = decoder.decode(&mut input, limit)? {
            assert_eq!(OwnedFrame::from(frame).as_frame(), frame);
            let mut scratch = Vec::new();
            let headers = frame.headers.iter(&mut scratch).map(|(k, v)| (k.to_vec(), v.to_vec()));
            frames.push((frame.command, headers.collect(), frame.body.to_vec()));
        }
        assert!(input.len() < limit);
        pending = input.to_vec();
    }
    Ok(frames)
}

fn decode(input: impl AsRef<[u8]>) -> Result<Vec<Decoded>, Malformed> {
    decode_parts([input.as_ref()], LIMIT)
}

fn frame(command: Command, headers: &[(&str, &str)], body: &str) -> Decoded {
    (command, headers.iter().map(|&(k, v)| (k.into(), v.into())).collect(), body.into())
}

#[test]
fn frames_are_the_same_wherever_the_input_is_split() {
    let input: &[u8] = b"\n\r\nSTOMP\r\nhost:/\r\n\r\n\0\n\
        SEND\ncontent-length:3\ncontent-length:9\n\n\0\n\0\0\0\
        SEND\na\\cb:\\\\n\\r\\n\nurl:http://x\nempty:\n\nup to NUL\0\
        DANCE\ncontent-length:7\n\n\0";
    let expected = Ok(vec![
        frame(Command::Connect, &[("host", "/")], ""),
        frame(Command::Send, &[("content-length", "3"), ("content-length", "9")], "\0\n\0"),
        frame(
            Command::Send,
            &[("a:b", "\\n\r\n"), ("url", "http://x"), ("empty", "")],
            "up to NUL",
        ),
        frame(Command::Unknown, &[("content-length", "7")], ""),
    ]);
    for at in 0..=input.len() {
        assert_eq!(decode_parts([&input[..at], &input[at..]], LIMIT), expected, "split at {at}");
    }
    assert_eq!(decode_parts(input.chunks(1), LIMIT), expected);
}

#[test]
fn each_kind_of_bad_frame_is_named() {
    for (input, expected) in [
        ("SEND\nno colon\n", Malformed::NoColon),
        ("SEND\nk:\\t\n\n\0", Malformed::UnknownEscape),
        ("SEND\nk:v\\\n\n\0", Malformed::UnknownEscape),
        ("SEND\ncontent-length:-1\n", Malformed::InvalidLength),
        ("SEND\ncontent-length:99999999999999999999\n", Malformed::InvalidLength),
        ("SEND\ncontent-length:1\n\nab", Malformed::WrongLength),
    ] {
        assert_eq!(decode(input), Err(expected), "{input:?}");
    }
}

#[test]
fn connect_is_read_with_escapes_if_it_can_be_and_literally_if_not() {
    for (sent, meant) in [(r"a\cb", "a:b"), (r"domain\user", r"domain\user")] {
        let expected = frame(Command::Connect, &[("login", meant)], "");
        assert_eq!(decode(format!("CONNECT\nlogin:{sent}\n\n\0")), Ok(vec![expected]));
    }
}

#[test]
fn a_frame_may_be_as_large_as_the_limit_and_no_larger() {
    for input in [&b"SEND\n\nbody\0"[..], b"SEND\ncontent-length:4\n\nbody\0", b"ACK\nid:1\n\n\0"] {
        assert_eq!(decode_parts([input], input.len()).map(|frames| frames.len()), Ok(1));
        let limit = input.len() - 1;
        assert_eq!(decode_parts([input], limit), Err(Malformed::FrameTooLarge { limit }));
    }
}

#[test]
fn a_frame_past_a_limit_is_refused_before_it_ends() {
    let declared = format!("SEND\ncontent-length:{}\n\n", u32::MAX);
    assert_eq!(decode(declared), Err(Malformed::FrameTooLarge { limit: LIMIT }));
    assert_eq!(decode("A".repeat(MAX_HEAD_BYTES)), Err(Malformed::HeadTooLarge));
    let with_headers = |count| format!("SEND\n{}", "k:v\n".repeat(count));
    assert_eq!(decode(with_headers(MAX_HEADERS) + "\n\0").map(|frames| frames.len()), Ok(1));
    assert_eq!(decode(with_headers(MAX_HEADERS + 1)), Err(Malformed::TooManyHeaders));
}

#[test]
fn garbage_never_panics_and_reads_the_same_whole_or_in_parts() {
    let pieces: Vec<&[u8]> =
        b"SEND\n|CONNECT\n|\n|\n\n|\r|\0|:|k:v\n|\\|\\c|content-length:|2\n|\xff| "
            .split(|byte| *byte == b'|')
            .collect();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..20_000 {
        let count = random.random_range(0..24);
        let input: Vec<u8> =
            (0..count).flat_map(|_| pieces.choose(&mut random).unwrap().to_vec()).collect();
        let (limit, step) = (random.random_range(1..80), random.random_range(1..8));
        assert_eq!(decode_parts(input.chunks(step), limit), decode_parts([&input[..]], limit));
    }
}

#[test]
fn every_byte_but_nul_survives_a_header() {
    let text: Vec<u8> = (1..=u8::MAX).collect();
    let mut input = b"SEND\n".to_vec();
    put_header(&mut input, &text, &text);
    input.extend(b"\n\0");
    assert_eq!(decode(input), Ok(vec![(Command::Send, vec![(text.clone(), text)], vec![])]));
}
