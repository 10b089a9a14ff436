//! STOMP frames as bytes. Nothing here knows the broker.

mod decode;
mod encode;
mod headers;
#[cfg(test)]
mod tests;

pub(crate) use decode::{Command, Decoder, Frame, MAX_HEAD_BYTES, Malformed, OwnedFrame};
pub(crate) use encode::{FrameWriter, put_escaped, put_header, put_heartbeat, put_number};
pub(crate) use headers::{Headers, parse_flag, parse_number};
