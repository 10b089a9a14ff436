//! One connection's TLS records.
//!
//! This drives rustls's unbuffered API. The buffered one, which tokio-rustls wraps, reads 4 KiB at
//! a time and keeps that buffer for life. Here a batch is one read or one write through the
//! thread's scratch space, and a connection keeps only what did not fit.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustls::ServerConfig;
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus, WriteTraffic,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::ClientCertificate;
use crate::layers::OpenError;

/// What a read takes at most. Its plaintext fits the driver's buffer behind any leftover.
const READ_BYTES: usize = 224 << 10;
/// What a write takes at most, and in how many slices.
const WRITE_BYTES: usize = 288 << 10;
const WRITE_SLICES: usize = 128;
/// Room for the header and tag of each record in a write, or for a closing alert.
const OVERHEAD_BYTES: usize = 8 << 10;

/// How long a refused client has to take the alert that says why.
const ALERT_LINGER: Duration = Duration::from_secs(1);

thread_local! {
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; WRITE_BYTES + OVERHEAD_BYTES].into());
}

pub(crate) struct TlsStream {
    pub(crate) socket: TcpStream,
    session: UnbufferedServerConnection,
    /// The start of a record or handshake message, which rustls must always be shown. One that
    /// fills a whole read leaves no room for more, which ends the stream.
    partial: Vec<u8>,
    /// Plaintext that the reader had no room for.
    unread: Vec<u8>,
    /// Records that the socket had no room for, of which the first `sent` bytes have left.
    unsent: Vec<u8>,
    sent: usize,
    can_read: bool,
    can_write: bool,
}

impl TlsStream {
    pub(super) async fn accept(
        socket: TcpStream,
        config: Arc<ServerConfig>,
    ) -> Result<Box<Self>, OpenError> {
        let mut stream = Box::new(Self {
            socket,
            session: UnbufferedServerConnection::new(config)?,
            partial: Vec::new(),
            unread: Vec::new(),
            unsent: Vec::new(),
            sent: 0,
            can_read: true,
            can_write: true,
        });
        while stream.session.is_handshaking() {
            if !stream.can_read {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            let received =
                poll_fn(|it| stream.poll_receive(it, &mut ReadBuf::new(&mut []))).await?;
            let flushed = poll_fn(|context| stream.poll_flush(context)).await;
            if let Err(error) = received {
                tokio::time::timeout(ALERT_LINGER, stream.linger()).await.ok();
                return Err(error.into());
            }
            flushed?;
        }
        Ok(stream)
    }

    /// rustls keeps a client's certificate only once it has been verified.
    pub(crate) fn client_certificate(&self) -> Option<ClientCertificate> {
        ClientCertificate::from_der(self.session.peer_certificates()?.first()?)
    }

    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let unread = std::mem::take(&mut self.unread);
            self.unread = fill(buffer, &unread).to_vec();
            return Poll::Ready(Ok(()));
        }
        let filled = buffer.filled().len();
        while self.can_read && buffer.filled().len() == filled && self.unread.is_empty() {
            ready!(self.poll_receive(context, buffer))?.map_err(io::Error::other)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Takes nothing until the last batch has left, which passes back-pressure on.
    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(context))?;
        let mut taken = 0;
        self.send(context, |traffic, records| {
            slices.iter().take(WRITE_SLICES).try_fold(0, |end, slice| {
                let part = &slice[..slice.len().min(WRITE_BYTES - taken)];
                taken += part.len();
                Ok(end + traffic.encrypt(part, &mut records[end..])?)
            })
        })?;
        Poll::Ready(Ok(taken))
    }

    pub(crate) fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.unsent.len() {
            let unsent = &self.unsent[self.sent..];
            self.sent += ready!(Pin::new(&mut self.socket).poll_write(context, unsent))?;
        }
        (self.unsent, self.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }

    pub(crate) fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.can_write {
            ready!(self.poll_flush(context))?;
            self.send(context, |traffic, records| traffic.queue_close_notify(records))?;
            self.can_write = false;
        }
        ready!(self.poll_flush(context))?;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }

    /// Reads once, and deciphers every whole record. The outer error is the socket's.
    fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        plaintext: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<Result<(), rustls::Error>>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let (front, back) = scratch[..READ_BYTES].split_at_mut(self.partial.len());
            let mut arrived = ReadBuf::new(back);
            ready!(Pin::new(&mut self.socket).poll_read(context, &mut arrived))?;
            front.copy_from_slice(&self.partial);
            self.can_read = !arrived.filled().is_empty();
            let end = front.len() + arrived.filled().len();
            let deciphered = self.decipher(&mut scratch[..end], plaintext);
            Poll::Ready(Ok(deciphered.inspect_err(|_| self.fail())))
        })
    }

    fn decipher(
        &mut self,
        mut records: &mut [u8],
        plaintext: &mut ReadBuf<'_>,
    ) -> Result<(), rustls::Error> {
        let mut is_done = false;
        while !is_done {
            let UnbufferedStatus { mut discard, state } = self.session.process_tls_records(records);
            match state? {
                ConnectionState::ReadTraffic(mut traffic) => {
                    while let Some(record) = traffic.next_record().transpose()? {
                        discard += record.discard;
                        self.unread.extend_from_slice(fill(plaintext, record.payload));
                    }
                }
                ConnectionState::EncodeTlsData(data) => append(data, &mut self.unsent),
                ConnectionState::TransmitTlsData(data) => data.done(),
                ConnectionState::PeerClosed => self.can_read = false,
                _ => is_done = true,
            }
            records = &mut records[discard..];
        }
        self.partial = records.to_vec();
        Ok(())
    }

    /// Collects the alert. The session must not be shown records again.
    fn fail(&mut self) {
        (self.can_read, self.can_write) = (false, false);
        while self.session.wants_write()
            && let Ok(ConnectionState::EncodeTlsData(alert)) =
                self.session.process_tls_records(&mut []).state
        {
            append(alert, &mut self.unsent);
        }
    }

    /// Writes the records that `encrypt` makes, and keeps what the socket does not take. Nothing
    /// may be unsent.
    fn send(
        &mut self,
        context: &mut Context<'_>,
        encrypt: impl FnOnce(
            &mut WriteTraffic<'_, ServerConnectionData>,
            &mut [u8],
        ) -> Result<usize, EncryptError>,
    ) -> io::Result<()> {
        if !self.can_write {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let Ok(ConnectionState::WriteTraffic(mut traffic)) =
            self.session.process_tls_records(&mut self.partial).state
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        SCRATCH.with_borrow_mut(|scratch| {
            let end = encrypt(&mut traffic, scratch).map_err(io::Error::other)?;
            let written = match Pin::new(&mut self.socket).poll_write(context, &scratch[..end])? {
                Poll::Ready(written) => written,
                Poll::Pending => 0,
            };
            self.unsent.extend_from_slice(&scratch[written..end]);
            Ok(())
        })
    }

    /// Closing a socket with unread input resets it, which can cost the client the alert.
    async fn linger(&mut self) -> io::Result<u64> {
        self.socket.shutdown().await?;
        let mut rest = (&mut self.socket).take(READ_BYTES as u64);
        tokio::io::copy(&mut rest, &mut tokio::io::sink()).await
    }
}

/// Puts into `buffer` what fits, and returns the rest.
fn fill<'a>(buffer: &mut ReadBuf<'_>, bytes: &'a [u8]) -> &'a [u8] {
    let (fitting, rest) = bytes.split_at(bytes.len().min(buffer.remaining()));
    buffer.put_slice(fitting);
    rest
}

/// rustls tells a record's size only by refusing a smaller buffer.
fn append(mut record: EncodeTlsData<'_, ServerConnectionData>, unsent: &mut Vec<u8>) {
    let start = unsent.len();
    while let Err(EncodeError::InsufficientSize(lack)) = record.encode(&mut unsent[start..]) {
        unsent.resize(start + lack.required_size, 0);
    }
}
