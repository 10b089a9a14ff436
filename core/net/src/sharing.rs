//! Two protocols on one port, told apart by the header that a client sends first.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

use tokio::io::ReadBuf;
use tokio::time::timeout_at;

use crate::transport::Arrival;
use crate::{Accepted, Adapter};

/// The first bytes of a connection.
pub type ProtocolHeader = [u8; 8];

/// An adapter that hands each connection on, with all that it has sent so far.
#[derive(Clone)]
pub struct SharedPort {
    /// Whether a header is for `guest`.
    pub is_guests: fn(&ProtocolHeader) -> bool,
    /// Serves the connections that it recognises.
    pub guest: Arc<dyn Adapter>,
    /// Serves all others.
    pub owner: Arc<dyn Adapter>,
}

impl Adapter for SharedPort {
    fn serve(&self, mut accepted: Accepted) {
        let Self { is_guests, guest, owner } = self.clone();
        tokio::spawn(async move {
            let deadline = accepted.at + accepted.broker.config().handshake_timeout;
            if let Ok(Some(header)) = timeout_at(deadline, peek(&mut accepted)).await {
                accepted.member.move_to_another_task();
                if is_guests(&header) { guest } else { owner }.serve(accepted);
            }
        });
    }
}

async fn peek(Accepted { transport, input, member, .. }: &mut Accepted) -> Option<ProtocolHeader> {
    poll_fn(|context| {
        while member.poll_shutdown(context.waker()).is_pending() {
            let read = |buffer: &mut ReadBuf<'_>| transport.poll_read(context, buffer);
            match ready!(input.poll_read(read, |bytes| bytes.first_chunk().copied())) {
                Ok((_, Some(header))) => return Poll::Ready(Some(header)),
                Ok((Arrival::End, _)) | Err(_) => break,
                Ok(_) => {}
            }
        }
        Poll::Ready(None)
    })
    .await
}
