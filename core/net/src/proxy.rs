//! The PROXY protocol, versions 1 and 2, in which a load balancer says whose connection it carries.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;

use ppp::{PartialResult, v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::layers::OpenError;

const V1_PREFIX: &[u8] = b"PROXY ";
const V1_MAX_BYTES: usize = 107;

/// What a header claims. One for a health check, or for a client that is not on IP, claims nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) client: SocketAddr,
    pub(crate) server_port: u16,
}

/// A header's claim and its length, or nothing while it is incomplete.
type Parsed = Result<Option<(Option<Origin>, usize)>, OpenError>;

/// Takes the header off the socket. It peeks first, so that all behind it is left for the next layer.
pub(crate) async fn read_header(socket: &mut TcpStream) -> Result<Option<Origin>, OpenError> {
    let (mut seen, mut chunk) = (Vec::new(), [0; 256]);
    loop {
        let (taken, count) = (seen.len(), socket.peek(&mut chunk).await?);
        if count == 0 {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        seen.extend_from_slice(&chunk[..count]);
        let header = parse(&seen)?;
        let end = header.map_or(seen.len(), |(_, length)| length);
        socket.read_exact(&mut chunk[..end - taken]).await?;
        if let Some((origin, _)) = header {
            return Ok(origin);
        }
    }
}

fn parse(bytes: &[u8]) -> Parsed {
    let may_start_with = |prefix: &[u8]| bytes.iter().zip(prefix).all(|(seen, due)| seen == due);
    if may_start_with(V1_PREFIX) {
        parse_v1(bytes)
    } else if may_start_with(v2::PROTOCOL_PREFIX) {
        parse_v2(bytes)
    } else {
        Err(invalid("the connection starts with something else"))
    }
}

/// The library misjudges some partial lines, so it is shown whole ones only.
fn parse_v1(bytes: &[u8]) -> Parsed {
    let line = match bytes.iter().take(V1_MAX_BYTES).position(|byte| *byte == b'\n') {
        Some(last) => &bytes[..=last],
        None if bytes.len() < V1_MAX_BYTES => return Ok(None),
        None => return Err(invalid("the line is too long")),
    };
    if !line.is_ascii() || !line.ends_with(b"\r\n") {
        return Err(invalid("the line is not ASCII that ends in CRLF"));
    }
    let origin = match v1::Header::try_from(line).map_err(invalid)?.addresses {
        v1::Addresses::Tcp4(it) => origin((it.source_address, it.source_port), it.destination_port),
        v1::Addresses::Tcp6(it) => origin((it.source_address, it.source_port), it.destination_port),
        v1::Addresses::Unknown => None,
    };
    Ok(Some((origin, line.len())))
}

fn parse_v2(bytes: &[u8]) -> Parsed {
    let header = match v2::Header::try_from(bytes) {
        Err(error) if error.is_incomplete() => return Ok(None),
        header => header.map_err(invalid)?,
    };
    let origin = match header.addresses {
        _ if header.command == v2::Command::Local => None,
        v2::Addresses::IPv4(it) => origin((it.source_address, it.source_port), it.destination_port),
        v2::Addresses::IPv6(it) => origin((it.source_address, it.source_port), it.destination_port),
        v2::Addresses::Unix(_) | v2::Addresses::Unspecified => None,
    };
    Ok(Some((origin, header.len())))
}

fn origin(client: impl Into<SocketAddr>, server_port: u16) -> Option<Origin> {
    Some(Origin { client: client.into(), server_port })
}

fn invalid(why: impl Display) -> OpenError {
    OpenError::Proxy(why.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_2(rest: &[u8]) -> Vec<u8> {
        [v2::PROTOCOL_PREFIX, rest].concat()
    }

    #[test]
    fn a_header_is_incomplete_until_its_last_byte_and_takes_nothing_behind_it() {
        let client = origin(([192, 0, 2, 1], 7), 9);
        let addresses = [192, 0, 2, 1, 10, 0, 0, 1, 0, 7, 0, 9];
        for (header, claim) in [
            (b"PROXY TCP4 192.0.2.1 10.0.0.1 7 9\r\n".to_vec(), client),
            (b"PROXY TCP6 ::1 ::2 7 9\r\n".to_vec(), origin(([0, 0, 0, 0, 0, 0, 0, 1], 7), 9)),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (version_2(&[&[0x21, 0x11, 0, 15], &addresses[..], &[4, 0, 0]].concat()), client),
            (version_2(&[&[0x20, 0x11, 0, 12], &addresses[..]].concat()), None),
        ] {
            assert!((1..header.len()).all(|end| matches!(parse(&header[..end]), Ok(None))));
            let followed = [&header[..], b"AMQP\r\n"].concat();
            assert_eq!(parse(&followed).unwrap(), Some((claim, header.len())));
        }
    }

    #[test]
    fn anything_else_is_refused_at_once() {
        for bytes in [
            &b"A"[..],
            b"PROXY TCP4 192.0.2.1\r\n",
            b"PROXY TCP4 192.0.2.1 10.0.0.1 7 99999\r\n",
            "PROXY \ré\r\n".as_bytes(),
            &[V1_PREFIX, &[b' '; V1_MAX_BYTES]].concat(),
            &version_2(&[0x31, 0x11, 0, 12]),
            &version_2(&[0x21, 0x11, 0, 11]),
        ] {
            assert!(parse(bytes).is_err(), "{}", bytes.escape_ascii());
        }
    }
}
