//! Encodes `basic.publish` and its content.

use super::frame::{self, Fields, Table, method};
use super::{CHANNEL, NO_FLAGS};
use crate::client::Encoded;

/// Everything about a message except its body.
#[derive(Clone, Copy, Default)]
pub struct Publish<'a> {
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub headers: Table<'a>,
    pub persistent: bool,
    pub priority: Option<u8>,
    pub expiration: Option<&'a str>,
    /// Whether `tx.commit` follows it.
    pub then_commit: bool,
}

impl<'a> Publish<'a> {
    /// Through the default exchange.
    pub fn to_queue(queue: &'a str) -> Self {
        Self { routing_key: queue, ..Self::default() }
    }

    pub fn encode(&self, body: &[u8]) -> Encoded {
        let route = Fields::after_ticket().short_string(self.exchange);
        let route = route.short_string(self.routing_key).octet(NO_FLAGS);
        let mut encoded = self.append_content(route.into_method(method::BASIC_PUBLISH), body);
        if self.then_commit {
            encoded.bytes.extend(Fields::default().into_method(method::TX_COMMIT));
        }
        encoded
    }

    pub(super) fn append_content(&self, mut bytes: Vec<u8>, body: &[u8]) -> Encoded {
        let header = self.content_header(body.len());
        frame::write(&mut bytes, frame::HEADER, CHANNEL, &[header.as_bytes()]);
        let body_start = bytes.len() + frame::PREFIX_SIZE;
        for part in body.chunks(frame::MAX_PAYLOAD_SIZE) {
            frame::write(&mut bytes, frame::BODY, CHANNEL, &[part]);
        }
        Encoded { body: body_start..bytes.len() - 1, bytes }
    }

    fn content_header(&self, body_size: usize) -> Fields {
        const BASIC_CLASS: u16 = 60;
        const PERSISTENT: u8 = 2;
        let has_headers = !self.headers.is_empty();
        let present = u16::from(has_headers) << 13
            | u16::from(self.persistent) << 12
            | u16::from(self.priority.is_some()) << 11
            | u16::from(self.expiration.is_some()) << 8;

        let mut fields = Fields::default().short(BASIC_CLASS).short(0);
        fields = fields.long_long(body_size as u64).short(present);
        if has_headers {
            fields = fields.table(self.headers);
        }
        if self.persistent {
            fields = fields.octet(PERSISTENT);
        }
        fields = self.priority.into_iter().fold(fields, Fields::octet);
        self.expiration.into_iter().fold(fields, Fields::short_string)
    }
}
