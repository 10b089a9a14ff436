//! One client's connection: hands out its frames, and writes the session's events.

use std::mem;
use std::time::Duration;

use warren_broker::{ChannelId, Confirm, Delivery, Eviction, Overdue, Session};
use warren_config::{Config, Stomp};
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::codec::{Command, Decoder, Frame, Headers, MAX_HEAD_BYTES, OwnedFrame, put_heartbeat};
use crate::entrance::Entrance;
use crate::fault::Fault;
use crate::handshake::{self, Terms};
use crate::queues::Declared;
use crate::receipts::Receipts;
use crate::send::Sent;
use crate::subscriptions::Subscriptions;
use crate::transactions::Transactions;

#[derive(Default)]
pub(crate) struct Client {
    decoder: Decoder,
    /// Used up by the login.
    entrance: Entrance,
    pub(crate) terms: Terms,
    pub(crate) declared: Declared,
    pub(crate) receipts: Receipts,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) transactions: Transactions,
}

/// What has to wait for the broker.
pub(crate) enum Request {
    /// A frame that needs the control plane.
    Frame(Box<OwnedFrame>),
    /// The first frame is no CONNECT. It stays in the input until the client is logged in.
    ImplicitConnect,
    /// An ERROR, which follows the receipts of earlier frames.
    Refusal(Fault),
    /// Too many receipts are owed to read on.
    Receipts,
}

impl Protocol for Client {
    type Request = Request;

    fn login_limit(config: &Config) -> Duration {
        config.stomp.login_timeout.unwrap_or(config.handshake_timeout)
    }

    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Request> {
        let (config, now_ms) = (connection.broker.config(), connection.broker.now_ms());
        let Some(session) = &mut connection.session else {
            return self.take_first_frame(input, config);
        };
        let request = self.take_frames(input, now_ms, &config.stomp, session);
        self.receipts.end_batch(session).err().map(Request::Refusal).or(request)
    }

    async fn handle(&mut self, request: Request, connection: &mut Connection) {
        let handled = match request {
            Request::Frame(frame) => {
                let frame = frame.as_frame();
                self.handle_frame(frame, connection).await.map_err(|fault| blame(fault, &frame))
            }
            Request::ImplicitConnect => self.connect(Headers::default(), connection).await,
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

    fn overdue(&mut self, Overdue { channel, timeout_ms }: Overdue, connection: &mut Connection) {
        let text = format!("A message was not acknowledged within {timeout_ms} ms");
        let fault = Fault::fatal("precondition_failed", text);
        refuse(&fault.about("subscription", self.subscriptions.id(channel)), connection);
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
    pub(crate) fn new(entrance: Entrance) -> Self {
        Self { entrance, ..Self::default() }
    }

    fn take_first_frame(&mut self, input: &mut &[u8], config: &Config) -> Option<Request> {
        let (unparsed, limit) = (*input, config.stomp.max_frame_size.min(MAX_HEAD_BYTES));
        Some(match self.decoder.decode(input, limit).transpose()? {
            Err(malformed) => Request::Refusal(malformed.into()),
            Ok(frame) if frame.command == Command::Connect => frame.into(),
            // What is not STOMP, such as a request that a web page forged, logs nobody in.
            Ok(frame)
                if frame.command != Command::Unknown && self.entrance.may_skip_connect(config) =>
            {
                *input = unparsed;
                Request::ImplicitConnect
            }
            Ok(frame) => {
                let fault = Fault::fatal("Illegal command", "You must log in using CONNECT first");
                Request::Refusal(blame(fault, &frame))
            }
        })
    }

    async fn connect(
        &mut self,
        headers: Headers<'_>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        self.terms = handshake::connect(headers, mem::take(&mut self.entrance), connection).await?;
        Ok(())
    }

    #[inline]
    fn take_frames(
        &mut self,
        input: &mut &[u8],
        now_ms: u64,
        config: &Stomp,
        session: &mut Session,
    ) -> Option<Request> {
        while !self.receipts.is_full() {
            let unparsed = *input;
            let mut frame = match self.decoder.decode(input, config.max_frame_size) {
                Ok(frame) => frame?,
                Err(malformed) => return Some(Request::Refusal(malformed.into())),
            };
            if matches!(frame.command, Command::Send | Command::Commit)
                && session.must_wait_to_publish()
            {
                *input = unparsed;
                return None;
            }
            frame.headers = self.terms.version.read(frame.headers);
            match self.take_frame(&frame, now_ms, config, session) {
                Ok(true) => {}
                Ok(false) => return Some(frame.into()),
                Err(fault) => return Some(Request::Refusal(blame(fault, &frame))),
            }
        }
        Some(Request::Receipts)
    }

    /// Acts on a frame of the data plane, and tells whether this was one.
    #[inline]
    fn take_frame(
        &mut self,
        frame: &Frame<'_>,
        now_ms: u64,
        config: &Stomp,
        session: &mut Session,
    ) -> Result<bool, Fault> {
        match frame.command {
            Command::Send => Ok(self.send(frame, now_ms, config, session)? == Sent::Published),
            Command::Ack | Command::Nack => {
                let Self { subscriptions, terms, transactions, .. } = self;
                subscriptions.settle(*frame, terms.version, config, transactions, session)?;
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
            self.connect(headers, connection).await?;
            self.terms.put_connected(connection);
            return Ok(());
        };
        let config = &connection.broker.config().stomp;
        match command {
            Command::Send => {
                return self
                    .declare_and_send(&frame, connection.broker.now_ms(), config, session)
                    .await;
            }
            Command::Subscribe => {
                let Self { subscriptions, terms, declared, .. } = self;
                subscriptions.subscribe(headers, terms, config, declared, session).await?;
            }
            Command::Unsubscribe => self.subscriptions.unsubscribe(headers, session).await?,
            Command::Disconnect => {}
            Command::Connect => return Err(Fault::fatal("Illegal command", "Already connected")),
            Command::Begin | Command::Commit | Command::Abort => {
                self.transactions.handle(frame, &mut self.receipts, session).await?;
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
