//! Takes frames apart, and hands each to its session or link.

use std::time::Duration;

use fe2o3_amqp_types::performatives::Begin;
use slab::Slab;
use warren_broker::{ChannelId, Confirm, Delivery};
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::codec::{self, Disposition, Fields, Flow, Frame, Kind, Transfer, code, put_frame};
use crate::fault::{DELETED, FORCED, FRAMING_ERROR, Failure, Fault, ILLEGAL_STATE, LIMIT_EXCEEDED};
use crate::handshake::{Phase, Terms};
use crate::link::{Link, Partial};
use crate::session::{Session, Sessions};
use crate::transactions::Transactions;

/// How long a client has to answer the broker's close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Client {
    pub(crate) phase: Phase,
    pub(crate) terms: Terms,
    pub(crate) sessions: Sessions,
    pub(crate) links: Slab<Link>,
    pub(crate) transactions: Transactions,
    /// What [`Protocol::deliver`] has left for the end of its batch.
    pub(crate) chores: Vec<Chore>,
}

pub(crate) enum Chore {
    /// The link's session has stalled, so the core must stop delivering.
    Pause(ChannelId),
    Detach(ChannelId, Fault),
}

/// Work for the control plane.
pub(crate) enum Request {
    Handshake(Vec<u8>),
    Attach(u16, Vec<u8>),
    Detach { link: ChannelId, closed: bool },
    End(u16),
    Close,
    Management(ChannelId, Partial),
    Coordinator(ChannelId, Partial),
}

pub(crate) enum Next {
    Frame,
    /// An alarm holds the frame back.
    Wait,
    Request(Box<Request>),
}

impl From<Request> for Next {
    fn from(request: Request) -> Self {
        Self::Request(Box::new(request))
    }
}

/// The core's session, which is there from the open to the close.
#[inline]
pub(crate) fn core(connection: &mut Connection) -> &mut warren_broker::Session {
    connection.session.as_mut().expect("links exist only while the connection is open")
}

impl Protocol for Client {
    type Request = Box<Request>;

    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Box<Request>> {
        while !connection.is_closed() {
            let kind = match self.phase {
                Phase::SaslHeader | Phase::AmqpHeader(_) => {
                    let (header, rest) = input.split_first_chunk()?;
                    *input = rest;
                    self.take_header(header, connection);
                    continue;
                }
                Phase::SaslInit | Phase::SaslResponse(_) => Kind::Sasl,
                Phase::Open(_) | Phase::Running | Phase::Close => Kind::Amqp,
            };
            let mut rest = *input;
            let next = match Frame::take(&mut rest, kind, self.terms.incoming_frame_max) {
                Ok(frame) => self.take_frame(&frame?, connection),
                // Nothing behind a bad head can be read, so there is no answer to wait for.
                Err(fault) => {
                    self.close(&fault, connection);
                    connection.close();
                    return None;
                }
            };
            match next {
                Ok(Next::Wait) => return None,
                Ok(Next::Frame) => *input = rest,
                Ok(Next::Request(request)) => {
                    *input = rest;
                    return Some(request);
                }
                Err(failure) => {
                    *input = rest;
                    self.fail(failure, connection);
                }
            }
        }
        None
    }

    async fn handle(&mut self, request: Box<Request>, connection: &mut Connection) {
        let handled = match *request {
            Request::Handshake(body) => {
                self.shake_hands(&body, connection).await.map_err(Into::into)
            }
            Request::Attach(channel, body) => self.attach(channel, &body, connection).await,
            Request::Detach { link, closed } => return self.detach(link, closed, connection).await,
            Request::End(channel) => return self.end(channel, connection).await,
            Request::Close => {
                self.finish_confirms(connection).await;
                codec::put_ending(connection.output.bytes(), 0, (code::CLOSE, &[]), None);
                return connection.close();
            }
            Request::Management(link, request) => self.manage(link, &request, connection).await,
            Request::Coordinator(link, request) => {
                self.coordinate(link, &request, connection).await
            }
        };
        if let Err(failure) = handled {
            self.fail(failure, connection);
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover {
        self.send_delivery(delivery, output);
        Handover::AsSubscribed
    }

    #[inline]
    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection) {
        self.put_confirm(&confirm, connection);
    }

    fn cancelled(&mut self, link: ChannelId, _: &str, connection: &mut Connection) {
        self.fail(Failure::Link(link, DELETED.because("the queue was deleted")), connection);
    }

    fn credit_recalled(&mut self, link: ChannelId, available: u64, connection: &mut Connection) {
        self.finish_recall(link, available, connection);
    }

    #[inline]
    fn after_deliveries(&mut self, connection: &mut Connection) -> bool {
        while let Some(chore) = self.chores.pop() {
            match chore {
                Chore::Pause(link) => self.align_credit(link, connection),
                Chore::Detach(link, fault) => self.fail(Failure::Link(link, fault), connection),
            }
        }
        false
    }

    fn heartbeat(&mut self, output: &mut Output) {
        put_frame(output.bytes(), Kind::Amqp, 0, |_| {});
    }

    fn closing(&mut self, reason: CloseReason, connection: &mut Connection) {
        let fault = match reason {
            CloseReason::Disconnected | CloseReason::DeadlinePassed => return,
            CloseReason::MissedHeartbeats => LIMIT_EXCEEDED.because("the idle timeout has passed"),
            CloseReason::Shutdown => FORCED.because("the broker is shutting down"),
            CloseReason::Evicted(_) => FORCED.because("the broker has closed the connection"),
        };
        if matches!(self.phase, Phase::Running) {
            codec::put_ending(connection.output.bytes(), 0, (code::CLOSE, &[]), Some(&fault));
        }
    }
}

impl Client {
    #[inline]
    fn take_frame(
        &mut self,
        frame: &Frame<'_>,
        connection: &mut Connection,
    ) -> Result<Next, Failure> {
        let &Frame { channel, body } = frame;
        if body.is_empty() {
            return Ok(Next::Frame);
        }
        let mut payload = body;
        let (code, fields) = codec::performative(&mut payload)?;
        match (&self.phase, code) {
            (Phase::Running, code::CLOSE) => return Ok(Request::Close.into()),
            (Phase::Running, code::BEGIN) => return self.begin(channel, body, connection),
            (Phase::Running, _) => {}
            (Phase::Close, code::CLOSE) => {
                connection.close();
                return Ok(Next::Frame);
            }
            (Phase::Close, _) => return Ok(Next::Frame),
            _ => return Ok(Request::Handshake(body.to_vec()).into()),
        }
        let Some(session) = self.sessions.get(channel) else {
            return Err(ILLEGAL_STATE
                .because(format_args!("channel {channel} has no session"))
                .into());
        };
        match code {
            code::END => Ok(Request::End(channel).into()),
            _ if session.is_ending => Ok(Next::Frame),
            code::TRANSFER => {
                self.take_transfer(channel, &Transfer::read(fields)?, payload, connection)
            }
            code::DISPOSITION => {
                self.take_disposition(channel, &Disposition::read(fields)?, connection)?;
                Ok(Next::Frame)
            }
            code::FLOW => {
                self.take_flow(channel, &Flow::read(fields)?, connection).map(|()| Next::Frame)
            }
            code::ATTACH => Ok(Request::Attach(channel, body.to_vec()).into()),
            code::DETACH => {
                let mut fields = Fields(fields);
                let link = session.link(fields.number("handle")?)?;
                Ok(Request::Detach { link, closed: fields.flag("closed")? }.into())
            }
            _ => Err(ILLEGAL_STATE
                .because(format_args!("unexpected performative {code:#04x}"))
                .into()),
        }
    }

    fn begin(
        &mut self,
        channel: u16,
        body: &[u8],
        connection: &mut Connection,
    ) -> Result<Next, Failure> {
        let (begin, max): (Begin, _) = (codec::decode(body)?, self.terms.channel_max);
        if channel > max {
            let text =
                format_args!("channel number ({channel}) exceeds maximum channel number ({max})");
            return Err(FRAMING_ERROR.because(text).into());
        } else if self.sessions.get(channel).is_some() || begin.remote_channel.is_some() {
            return Err(ILLEGAL_STATE
                .because(format_args!("unexpected begin on channel {channel}"))
                .into());
        }
        let window = (begin.next_outgoing_id, begin.incoming_window);
        let handle_max = begin.handle_max.0.min(connection.broker.config().amqp.link_max - 1);
        let limits = (self.terms.outgoing_frame_max, handle_max);
        self.sessions
            .set(channel, Some(Session::begin(channel, window, limits, &mut connection.output)));
        Ok(Next::Frame)
    }

    #[cold]
    fn fail(&mut self, failure: Failure, connection: &mut Connection) {
        match failure {
            Failure::Link(link, fault) => self.force_detach(link, &fault, connection),
            Failure::Session(channel, fault) => self.force_end(channel, &fault, connection),
            Failure::Connection(fault) => self.close(&fault, connection),
        }
    }

    fn close(&mut self, fault: &Fault, connection: &mut Connection) {
        connection.log_fault(fault);
        match self.phase {
            Phase::Running => {}
            Phase::Open(_) => self.put_open(0, connection),
            _ => return connection.close(),
        }
        codec::put_ending(connection.output.bytes(), 0, (code::CLOSE, &[]), Some(fault));
        let terms = std::mem::take(&mut self.terms);
        (*self, connection.session) =
            (Self { phase: Phase::Close, terms, ..Self::default() }, None);
        connection.close_within(CLOSE_TIMEOUT);
    }
}
