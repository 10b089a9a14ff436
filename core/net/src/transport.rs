//! The ways in which a protocol's bytes travel.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::Output;
use crate::stream::Stream;
use crate::websocket::WebSocket;

const MAX_SLICES: usize = 128;

pub(crate) enum Transport {
    Stream(Stream),
    WebSocket(Box<WebSocket>),
}

/// What a read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Bytes,
    /// The transport's own sign of life.
    Pong,
    End,
}

impl Transport {
    pub(crate) fn is_framed(&self) -> bool {
        matches!(self, Self::WebSocket(_))
    }

    /// Our end's address, and whether it has TLS.
    pub(crate) fn local_end(&self) -> Option<(SocketAddr, bool)> {
        Some((self.stream().socket().local_addr().ok()?, self.has_tls()))
    }

    pub(crate) fn has_tls(&self) -> bool {
        matches!(self.stream(), Stream::Tls(_))
    }

    fn stream(&self) -> &Stream {
        match self {
            Self::Stream(stream) => stream,
            Self::WebSocket(socket) => &socket.stream,
        }
    }

    /// Whether a client that has said goodbye waits for the transport's answer.
    pub(crate) fn answers_goodbye(&self) -> bool {
        !matches!(self, Self::Stream(Stream::Tcp(_)))
    }

    #[inline]
    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Arrival>> {
        match self {
            Self::Stream(stream) => {
                let before = buffer.filled().len();
                ready!(Pin::new(stream).poll_read(context, buffer))?;
                Poll::Ready(Ok(if buffer.filled().len() > before {
                    Arrival::Bytes
                } else {
                    Arrival::End
                }))
            }
            Self::WebSocket(socket) => socket.poll_read(context, buffer),
        }
    }

    /// Sends as much of `output` as the transport takes. Ready when all of it has left.
    #[inline]
    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Poll<io::Result<()>> {
        let stream = match self {
            Self::Stream(stream) => stream,
            Self::WebSocket(socket) => return socket.poll_write(context, output),
        };
        while !output.is_empty() {
            let stream = Pin::new(&mut *stream);
            let written = ready!(match output.as_contiguous() {
                Some(bytes) => stream.poll_write(context, bytes),
                None => {
                    let mut slices = [IoSlice::new(&[]); MAX_SLICES];
                    let used = output.gather(&mut slices);
                    stream.poll_write_vectored(context, &slices[..used])
                }
            })?;
            output.advance(written);
        }
        Pin::new(stream).poll_flush(context)
    }

    pub(crate) fn ping(&mut self) {
        if let Self::WebSocket(socket) = self {
            socket.ping();
        }
    }

    /// Tells the client that nothing more follows.
    pub(crate) fn poll_finish(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Stream(stream) => Pin::new(stream).poll_shutdown(context),
            Self::WebSocket(socket) => socket.poll_finish(context),
        }
    }
}
