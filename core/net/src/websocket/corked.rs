//! Collects tungstenite's writes until it flushes, so that a batch of messages costs one system
//! call. Its own write buffer would do the same, but stays grown for the life of the connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Reading pauses while this much is unsent, or pings from a client that never reads would pile
/// up their answers.
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Corked {
    stream: TcpStream,
    unsent: Vec<u8>,
    sent: usize,
    /// How much of `unsent` the protocol asked for.
    reserved: usize,
}

impl Corked {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream, unsent: Vec::new(), sent: 0, reserved: 0 }
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.unsent.reserve(bytes);
        self.reserved = bytes;
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }
}

impl AsyncRead for Corked {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unsent.len() > self.reserved + MAX_REPLY_BYTES {
            ready!(self.as_mut().poll_flush(context))?;
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Corked {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.unsent.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, unsent, sent, reserved } = &mut *self;
        while *sent < unsent.len() {
            *sent += ready!(Pin::new(&mut *stream).poll_write(context, &unsent[*sent..]))?;
        }
        (*unsent, *sent, *reserved) = (Vec::new(), 0, 0);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
