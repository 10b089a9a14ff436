//! WebSocket as a transport. A batch costs one read and one write, and an idle connection holds
//! no buffer.

mod handshake;
mod incoming;
mod outgoing;
mod text;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control};

use crate::stream::Stream;
use crate::transport::{Arrival, Transport};
use crate::{Accepted, Output};
pub(crate) use handshake::accept;
use incoming::Incoming;
use outgoing::put_control;

/// Reading pauses while this much of pongs is unsent, or a client that never reads could pile
/// them up.
const MAX_PONG_BYTES: usize = 1 << 20;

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
    pub(crate) stream: Stream,
    prefer_text: bool,
    authorization: Option<Box<[u8]>>,
    incoming: Incoming,
    /// The batch of messages that is being sent.
    outgoing: Output,
    /// Control frames, which follow the batch.
    control: Vec<u8>,
    wants_ping: bool,
    /// Our close frame is written, and what still arrives is of no interest.
    is_finished: bool,
}

impl Accepted {
    /// The `Authorization` header of the request that opened a WebSocket.
    pub fn take_authorization(&mut self) -> Option<Box<[u8]>> {
        let Transport::WebSocket(socket) = &mut self.transport else { return None };
        socket.authorization.take()
    }
}

impl WebSocket {
    fn new(stream: Stream, options: &WebSocketOptions, authorization: Option<Box<[u8]>>) -> Self {
        Self {
            stream,
            prefer_text: options.prefer_text,
            authorization,
            incoming: Incoming::new(options.max_message_bytes),
            outgoing: Output::default(),
            control: Vec::new(),
            wants_ping: false,
            is_finished: false,
        }
    }

    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Arrival>> {
        if !self.is_finished && self.incoming.end().is_some() {
            return Poll::Ready(Ok(Arrival::End));
        }
        if self.control.len() > MAX_PONG_BYTES {
            ready!(self.poll_flush(context))?;
        }
        let start = buffer.filled().len();
        buffer.put_slice(self.incoming.unfinished());
        let read = Pin::new(&mut self.stream).poll_read(context, buffer)?;
        let frames = &mut buffer.filled_mut()[start..];
        if read.is_pending() || frames.len() == self.incoming.unfinished().len() {
            buffer.set_filled(start);
            return read.map(|()| Ok(Arrival::End));
        }
        if self.is_finished {
            return Poll::Ready(Ok(Arrival::Bytes));
        }
        let carried = self.incoming.unwrap(frames, &mut self.control);
        buffer.set_filled(start + carried);
        Poll::Ready(Ok(if carried > 0 { Arrival::Bytes } else { Arrival::Pong }))
    }

    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Poll<io::Result<()>> {
        // Taking nothing more until the last batch has left passes back-pressure on.
        ready!(self.poll_flush(context))?;
        if std::mem::take(&mut self.wants_ping) {
            put_control(&mut self.control, Control::Ping, &[]);
        }
        if !output.is_empty() {
            self.outgoing =
                output.take_frames(|bytes, ends| outgoing::wrap(bytes, ends, self.prefer_text));
        }
        self.poll_flush(context)
    }

    pub(crate) fn ping(&mut self) {
        self.wants_ping = true;
    }

    pub(crate) fn poll_finish(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::replace(&mut self.is_finished, true) {
            let status = u16::from(self.incoming.end().unwrap_or(CloseCode::Normal));
            put_control(&mut self.control, Control::Close, &status.to_be_bytes());
        }
        ready!(self.poll_flush(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(unsent) = self.outgoing.as_contiguous() {
            let sent = ready!(Pin::new(&mut self.stream).poll_write(context, unsent))?;
            self.outgoing.advance(sent);
        }
        while !self.control.is_empty() {
            let sent = ready!(Pin::new(&mut self.stream).poll_write(context, &self.control))?;
            self.control = self.control[sent..].to_vec();
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}
