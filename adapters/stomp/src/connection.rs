//! One client's connection: hands out its frames, and writes the session's events.

use warren_broker::{ChannelId, Confirm, Delivery, Eviction, Overdue, Session};
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::codec::{Command, Decoder, Frame, MAX_HEAD_BYTES, OwnedFrame, put_heartbeat};
use crate::destination::Destination;
use crate::fault::Fault;
use crate::handshake::{self, Terms};
use crate::queues::Declared;
use crate::receipts::Receipts;
use crate::send::{Sent, send};
use crate::subscriptions::Subscriptions;

#[derive(Default)]
pub(crate) struct Client {
    decoder: Decoder,
    terms: Terms,
    declared: Declared,
    receipts: Receipts,
    subscriptions: Subscriptions,
}

/// What has to wait for the broker.
pub(crate) enum Request {
    /// A frame that needs the control plane.
    Frame(Box<OwnedFrame>),
    /// An ERROR, which follows the receipts of earlier frames.
    Refusal(Fault),
    /// Too many receipts are owed to read on.
    Receipts,
}

impl Protocol for Client {
    type Request = Request;

    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Request> {
        let (limit, now_ms) =
            (connection.broker.config().stomp.max_frame_size, connection.broker.now_ms());
        let Some(session) = &mut connection.session else {
            let decoded = self.decoder.decode(input, limit.min(MAX_HEAD_BYTES)).transpose()?;
            return Some(decoded.map_or_else(|it| Request::Refusal(it.into()), Request::from));
        };
        while !self.receipts.is_full() {
            let mut frame = match self.decoder.decode(input, limit) {
                Ok(frame) => frame?,
                Err(malformed) => return Some(Request::Refusal(malformed.into())),
            };
            frame.headers = self.terms.version.read(frame.headers);
            match self.take_frame(&frame, now_ms, session) {
                Ok(true) => {}
                Ok(false) => return Some(frame.into()),
                Err(fault) => return Some(Request::Refusal(blame(fault, &frame))),
            }
        }
        Some(Request::Receipts)
    }

    async fn handle(&mut self, request: Request, connection: &mut Connection) {
        let handled = match request {
            Request::Frame(frame) => {
                let frame = frame.as_frame();
                self.handle_frame(frame, connection).await.map_err(|fault| blame(fault, &frame))
            }
            Request::Refusal(fault) => Err(fault),
            Request::Receipts => Ok(()),
        };
        // Nothing is delivered meanwhile, so a SUBSCRIBE gets its receipt before any message.
        if let Err(fault) = self.receipts.release_all(connection).await.and(handled) {
            refuse(&fault, connection);
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover {
        self.subscriptions.deliver(delivery, self.terms.version, output);
        Handover::AsSubscribed
    }

    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection) {
        if let Err(fault) = self.receipts.release(&confirm, &mut connection.output) {
            refuse(&fault, connection);
        }
    }

    fn cancelled(&mut self, channel: ChannelId, _: &str, connection: &mut Connection) {
        if let Some(session) = &mut connection.session {
            self.subscriptions.cancel(channel, session).put(&mut connection.output);
        }
    }

    fn overdue(&mut self, Overdue { timeout_ms, .. }: Overdue, connection: &mut Connection) {
        let text = format!("A message was not acknowledged within {timeout_ms} ms");
        refuse(&Fault::fatal("precondition_failed", text), connection);
    }

    fn heartbeat(&mut self, output: &mut Output) {
        put_heartbeat(output);
    }

    fn closing(&mut self, reason: CloseReason, connection: &mut Connection) {
        let reason = match reason {
            CloseReason::Shutdown => "The broker is shutting down",
            CloseReason::Evicted(Eviction::TakenOver) => "Another connection took over",
            CloseReason::Disconnected
            | CloseReason::DeadlinePassed
            | CloseReason::MissedHeartbeats => return,
        };
        Fault::fatal("connection_forced", reason).put(&mut connection.output);
    }
}

impl Client {
    /// Acts on a frame of the data plane, and tells whether this was one.
    #[inline]
    fn take_frame(
        &mut self,
        frame: &Frame<'_>,
        now_ms: u64,
        session: &mut Session,
    ) -> Result<bool, Fault> {
        match frame.command {
            Command::Send => {
                let sent = send(frame, now_ms, &self.declared, &mut self.receipts, session)?;
                Ok(sent == Sent::Published)
            }
            Command::Ack | Command::Nack => {
                self.subscriptions.settle(*frame, self.terms.version, session)?;
                self.owe_receipt(frame, session);
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    async fn handle_frame(
        &mut self,
        frame: Frame<'_>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let Frame { command, headers, .. } = frame;
        let Some(session) = &mut connection.session else {
            if command != Command::Connect {
                return Err(Fault::fatal("Illegal command", "You must log in using CONNECT first"));
            }
            self.terms = handshake::connect(headers, connection).await?;
            return Ok(());
        };
        match command {
            Command::Send => {
                return self.declare_and_send(&frame, connection.broker.now_ms(), session).await;
            }
            Command::Subscribe => {
                let Self { subscriptions, terms, declared, .. } = self;
                subscriptions.subscribe(headers, terms, declared, session).await?;
            }
            Command::Unsubscribe => self.subscriptions.unsubscribe(headers, session).await?,
            Command::Disconnect => {}
            Command::Connect => return Err(Fault::fatal("Illegal command", "Already connected")),
            Command::Begin | Command::Commit | Command::Abort => {
                return Err(Fault::not_supported("transactions"));
            }
            _ => {
                let name = String::from_utf8_lossy(frame.name);
                let detail = format_args!("Could not interpret command \"{name}\"\n");
                return Err(Fault::mistake("Bad command", detail));
            }
        }
        self.owe_receipt(&frame, session);
        if command == Command::Disconnect {
            connection.close();
        }
        Ok(())
    }

    async fn declare_and_send(
        &mut self,
        frame: &Frame<'_>,
        now_ms: u64,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let destination = frame.headers.get("destination");
        let queue = Destination::parse(destination.as_deref(), "SEND")?.key;
        self.declared.ensure(&queue, frame.headers, session).await?;
        match send(frame, now_ms, &self.declared, &mut self.receipts, session)? {
            Sent::Published => Ok(()),
            Sent::NeedsQueue => Err(Fault::fatal("not_found", format_args!("no queue '{queue}'"))),
        }
    }

    #[inline]
    fn owe_receipt(&mut self, frame: &Frame<'_>, session: &mut Session) {
        if let Some(id) = frame.headers.get("receipt") {
            self.receipts.owe_when_stored(&id, session);
        }
    }
}

impl From<Frame<'_>> for Request {
    fn from(frame: Frame<'_>) -> Self {
        Self::Frame(Box::new(frame.into()))
    }
}

/// Lets the client tell which of its frames was refused.
fn blame(fault: Fault, frame: &Frame<'_>) -> Fault {
    fault.about("receipt-id", frame.headers.get("receipt"))
}

fn refuse(fault: &Fault, connection: &mut Connection) {
    connection.log_fault(fault);
    fault.put(&mut connection.output);
    if fault.is_fatal() {
        connection.close();
    }
}
