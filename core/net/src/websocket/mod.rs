//! WebSocket as a transport. A batch costs one read and one write, and an idle connection holds
//! no buffer.

mod handshake;
mod incoming;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use crate::Output;
use crate::transport::Arrival;
pub(crate) use handshake::accept;
use incoming::Incoming;

/// Reading pauses while this much of pongs is unsent, or a client that never reads could pile
/// them up.
const MAX_PONG_BYTES: usize = 1 << 20;

/// What the header of a frame under 64 KiB takes at most.
const USUAL_HEADER_BYTES: usize = 4;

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
    pub(crate) stream: TcpStream,
    prefer_text: bool,
    incoming: Incoming,
    /// Whole frames, of which the first `sent` bytes have left.
    outgoing: Vec<u8>,
    sent: usize,
    pong_bytes: usize,
    wants_ping: bool,
    /// Our close frame is written, and what still arrives is of no interest.
    is_finished: bool,
}

impl WebSocket {
    fn new(stream: TcpStream, options: &WebSocketOptions) -> Self {
        Self {
            stream,
            prefer_text: options.prefer_text,
            incoming: Incoming::new(options.max_message_bytes),
            outgoing: Vec::new(),
            sent: 0,
            pong_bytes: 0,
            wants_ping: false,
            is_finished: false,
        }
    }

    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Arrival>> {
        if !self.is_finished
            && let Some(arrival) = self.unwrap(buffer)
        {
            return Poll::Ready(Ok(arrival));
        }
        if self.pong_bytes > MAX_PONG_BYTES {
            ready!(self.poll_flush(context))?;
        }
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        Poll::Ready(Ok(match &buffer.filled()[start..] {
            [] => Arrival::End,
            _ if self.is_finished => Arrival::Bytes,
            frames => {
                self.incoming.push(frames);
                buffer.set_filled(start);
                // Part of a message is as good a sign of life as a pong.
                self.unwrap(buffer).unwrap_or(Arrival::Pong)
            }
        }))
    }

    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Poll<io::Result<()>> {
        // Taking nothing more until the last batch has left passes back-pressure on.
        ready!(self.poll_flush(context))?;
        if std::mem::take(&mut self.wants_ping) {
            self.put_frame(OpCode::Control(Control::Ping), &[]);
        }
        if !output.is_empty() {
            let ((bytes, ends), mut start) = (output.take_frames(), 0);
            self.outgoing.reserve(bytes.len() + ends.len() * USUAL_HEADER_BYTES);
            for end in ends {
                let payload = &bytes[std::mem::replace(&mut start, end)..end];
                let is_text = self.prefer_text && str::from_utf8(payload).is_ok();
                let kind = if is_text { Data::Text } else { Data::Binary };
                self.put_frame(OpCode::Data(kind), payload);
            }
        }
        self.poll_flush(context)
    }

    pub(crate) fn ping(&mut self) {
        self.wants_ping = true;
    }

    pub(crate) fn poll_finish(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::replace(&mut self.is_finished, true) {
            let status = u16::from(self.incoming.end().unwrap_or(CloseCode::Normal));
            self.put_frame(OpCode::Control(Control::Close), &status.to_be_bytes());
        }
        ready!(self.poll_flush(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }

    /// What the frames that have arrived amount to, if anything.
    fn unwrap(&mut self, buffer: &mut ReadBuf<'_>) -> Option<Arrival> {
        let (filled, outgoing) = (buffer.filled().len(), self.outgoing.len());
        self.incoming.unwrap(buffer, &mut self.outgoing);
        self.pong_bytes += self.outgoing.len() - outgoing;
        if buffer.filled().len() > filled {
            Some(Arrival::Bytes)
        } else {
            self.incoming.end().map(|_| Arrival::End)
        }
    }

    #[inline]
    fn put_frame(&mut self, opcode: OpCode, payload: &[u8]) {
        let header = FrameHeader { opcode, ..FrameHeader::default() };
        header
            .format(payload.len() as u64, &mut self.outgoing)
            .expect("a vector takes every write");
        self.outgoing.extend_from_slice(payload);
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.outgoing.len() {
            let unsent = &self.outgoing[self.sent..];
            self.sent += ready!(Pin::new(&mut self.stream).poll_write(context, unsent))?;
        }
        (self.outgoing, self.sent, self.pong_bytes) = (Vec::new(), 0, 0);
        Poll::Ready(Ok(()))
    }
}
