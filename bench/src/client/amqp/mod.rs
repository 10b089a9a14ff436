//! An AMQP 0-9-1 client with one channel.

mod decoder;
mod frame;
mod publish;

use anyhow::Result;
use bytes::Buf;

use super::{Client, GUEST, Link};
use decoder::{AmqpDecoder, Reply};
pub use frame::Argument;
use frame::{Fields, Frame, Table, method};
pub use publish::Publish;

const CHANNEL: u16 = 1;
const NO_FLAGS: u8 = 0;

/// How a consumer acknowledges.
#[derive(Clone, Copy)]
pub enum Acks {
    Automatic,
    Each { prefetch: u16 },
}

/// An open connection and channel. Every call waits for the broker's reply.
pub struct Connection {
    link: Link,
}

impl Connection {
    pub fn open(link: Link) -> Result<Self> {
        let mut connection = Self { link };
        connection.link.send(b"AMQP\0\0\x09\x01")?;
        connection.expect(method::CONNECTION_START)?;

        let login = Fields::default()
            .table(&[("product", env!("CARGO_PKG_NAME"))])
            .short_string("PLAIN")
            .long_string(format!("\0{GUEST}\0{GUEST}").as_bytes())
            .short_string("en_US");
        connection.send(method::ok(method::CONNECTION_START), login)?;
        connection.expect(method::CONNECTION_TUNE)?;

        let no_heartbeat = 0;
        let limits = Fields::default().short(CHANNEL).long(frame::MAX_SIZE as u32);
        connection.send(method::ok(method::CONNECTION_TUNE), limits.short(no_heartbeat))?;

        let vhost = Fields::default().short_string("/").short_string("").octet(NO_FLAGS);
        connection.call(method::CONNECTION_OPEN, vhost)?;
        connection.call(method::CHANNEL_OPEN, Fields::default().short_string(""))?;
        Ok(connection)
    }

    pub fn declare_exchange(&mut self, name: &str, kind: &str) -> Result<()> {
        let fields = Fields::after_ticket().short_string(name).short_string(kind);
        self.call(method::EXCHANGE_DECLARE, fields.octet(NO_FLAGS).table(&[]))
    }

    pub fn delete_exchange(&mut self, name: &str) -> Result<()> {
        let fields = Fields::after_ticket().short_string(name).octet(NO_FLAGS);
        self.call(method::EXCHANGE_DELETE, fields)
    }

    pub fn declare_queue(
        &mut self,
        name: &str,
        durable: bool,
        arguments: &[(&str, Argument)],
    ) -> Result<()> {
        let fields = Fields::after_ticket().short_string(name).octet(u8::from(durable) << 1);
        self.call(method::QUEUE_DECLARE, fields.arguments(arguments.iter().copied()))
    }

    pub fn delete_queue(&mut self, name: &str) -> Result<()> {
        self.call(method::QUEUE_DELETE, Fields::after_ticket().short_string(name).octet(NO_FLAGS))
    }

    pub fn bind(&mut self, queue: &str, exchange: &str, key: &str, arguments: Table) -> Result<()> {
        let fields = Fields::after_ticket().short_string(queue).short_string(exchange);
        self.call(method::QUEUE_BIND, fields.short_string(key).octet(NO_FLAGS).table(arguments))
    }

    pub fn into_publisher(mut self, confirms: bool) -> Result<Client> {
        if confirms {
            self.call(method::CONFIRM_SELECT, Fields::default().octet(NO_FLAGS))?;
        }
        Ok(self.into_client(Reply::Nothing))
    }

    /// A publisher for which each commit confirms that many `messages`.
    pub fn into_committer(mut self, messages: u64) -> Result<Client> {
        self.call(method::TX_SELECT, Fields::default())?;
        let mut decoder = AmqpDecoder::new(Reply::Nothing);
        decoder.messages_per_commit = messages;
        Ok(Client { link: self.link, decoder: Box::new(decoder) })
    }

    pub fn into_consumer(mut self, queues: &[impl AsRef<str>], acks: Acks) -> Result<Client> {
        const NO_ACK: u8 = 1 << 1;
        let (flags, reply) = match acks {
            Acks::Automatic => (NO_ACK, Reply::Nothing),
            Acks::Each { prefetch } => {
                let limits = Fields::default().long(0).short(prefetch).octet(NO_FLAGS);
                self.call(method::BASIC_QOS, limits)?;
                (NO_FLAGS, Reply::Ack)
            }
        };
        for (tag, queue) in queues.iter().enumerate() {
            let fields = Fields::after_ticket().short_string(queue.as_ref());
            let fields = fields.short_string(&format!("c{tag}")).octet(flags).table(&[]);
            self.call(method::BASIC_CONSUME, fields)?;
        }
        Ok(self.into_client(reply))
    }

    /// A consumer that polls with `basic.get`, one request at a time.
    pub fn into_getter(mut self, queue: &str) -> Result<Client> {
        const NO_ACK: u8 = 1;
        let fields = Fields::after_ticket().short_string(queue).octet(NO_ACK);
        let request = fields.into_method(method::BASIC_GET);
        self.link.send(&request)?;
        Ok(self.into_client(Reply::Get(request)))
    }

    fn into_client(self, reply: Reply) -> Client {
        Client { link: self.link, decoder: Box::new(AmqpDecoder::new(reply)) }
    }

    fn call(&mut self, request: u32, fields: Fields) -> Result<()> {
        self.send(request, fields)?;
        self.expect(method::ok(request))
    }

    fn send(&mut self, method: u32, fields: Fields) -> Result<()> {
        self.link.send(&fields.into_method(method))
    }

    fn expect(&mut self, expected: u32) -> Result<()> {
        self.link.wait_for(|input| {
            let Some((mut frame, size)) = Frame::parse(input)? else { return Ok(None) };
            match frame.payload.try_get_u32()? {
                method if method == expected => Ok(Some(((), size))),
                method => Err(frame::unexpected(method, frame.payload)),
            }
        })
    }
}
