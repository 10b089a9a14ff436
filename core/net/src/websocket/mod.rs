//! WebSocket as a transport.

mod corked;
mod handshake;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{Sink, Stream};
use tokio::io::ReadBuf;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{self, Message, Utf8Bytes};

use crate::Output;
use crate::transport::Arrival;
use corked::Corked;
pub(crate) use handshake::accept;

/// How a protocol is carried in WebSocket.
#[derive(Clone, Debug)]
pub struct WebSocketOptions {
    /// The only path that is served.
    pub path: String,
    /// The subprotocols that are accepted, best first. A client may also name none.
    pub subprotocols: &'static [&'static str],
    /// Whether a frame that is valid UTF-8 goes out as text. Any other is always binary.
    pub prefer_text: bool,
    /// If not empty, the only origins that may connect. They count as local.
    pub allow_origins: Vec<String>,
    /// The largest message that a client may send.
    pub max_message_bytes: usize,
}

pub(crate) struct WebSocket {
    stream: WebSocketStream<Corked>,
    prefer_text: bool,
    /// The part of a message that did not fit the last read.
    unread: Bytes,
    /// The end or fault that was met behind the bytes of the last read.
    has_ended: bool,
    wants_ping: bool,
    needs_flush: bool,
}

impl WebSocket {
    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Arrival>> {
        /// Bounds one read of a client that sends nothing but empty messages.
        const MAX_MESSAGES: usize = 4096;
        let mut arrival = None;
        for _ in 0..MAX_MESSAGES {
            if !self.unread.is_empty() {
                buffer.put_slice(&self.unread.split_to(self.unread.len().min(buffer.remaining())));
                arrival = Some(Arrival::Bytes);
            }
            if buffer.remaining() == 0 || self.has_ended {
                break;
            }
            match Pin::new(&mut self.stream).poll_next(context) {
                Poll::Pending => break,
                Poll::Ready(Some(Ok(message @ (Message::Text(_) | Message::Binary(_))))) => {
                    self.unread = message.into_data();
                }
                Poll::Ready(Some(Ok(Message::Close(_))) | None) => self.has_ended = true,
                Poll::Ready(Some(Ok(_))) => {}
                Poll::Ready(Some(Err(error))) => {
                    tracing::debug!("a WebSocket failed: {error}");
                    self.has_ended = true;
                }
            }
            arrival = arrival.or(Some(Arrival::Pong));
        }
        match arrival {
            Some(Arrival::Bytes) => Poll::Ready(Ok(Arrival::Bytes)),
            _ if self.has_ended => Poll::Ready(Ok(Arrival::End)),
            Some(other) => Poll::Ready(Ok(other)),
            None => Poll::Pending,
        }
    }

    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Poll<io::Result<()>> {
        // Taking nothing more until the last batch has left passes back-pressure on.
        ready!(self.poll_flush(context))?;
        if std::mem::take(&mut self.wants_ping) {
            self.send(Message::Ping(Bytes::new()))?;
        }
        if !output.is_empty() {
            let (bytes, ends) = output.take_frames();
            let (bytes, mut start) = (Bytes::from(bytes), 0);
            self.stream.get_mut().reserve(bytes.len() + ends.len() * 4);
            for end in ends {
                let frame = bytes.slice(std::mem::replace(&mut start, end)..end);
                let text =
                    self.prefer_text.then(|| Utf8Bytes::try_from(frame.clone()).ok()).flatten();
                self.send(text.map_or(Message::Binary(frame), Message::Text))?;
            }
        }
        self.poll_flush(context)
    }

    pub(crate) fn ping(&mut self) {
        self.wants_ping = true;
    }

    pub(crate) fn poll_finish(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(context).map_err(io::Error::other)
    }

    /// Needs no wait for readiness, since the cork takes every write.
    fn send(&mut self, message: Message) -> io::Result<()> {
        self.needs_flush = true;
        Pin::new(&mut self.stream).start_send(message).map_err(io::Error::other)
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.needs_flush || self.stream.get_ref().has_unsent() {
            let flushed: Result<_, tungstenite::Error> =
                ready!(Pin::new(&mut self.stream).poll_flush(context));
            flushed.map_err(io::Error::other)?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }
}
