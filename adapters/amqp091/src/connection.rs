//! One client's connection: takes its input apart into frames, and writes the session's events.

use std::time::Duration;

use warren_broker::{ChannelId, Confirm, Delivery, Eviction, Outcome, Overdue, Session};
use warren_message::{Message, convert};
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::channel::{Channel, Channels};
use crate::codec::{
    BODY, CONTENT_HEADER, FRAME_END, FRAME_OVERHEAD, FrameHead, HEARTBEAT, HEARTBEAT_FRAME, METHOD,
    Method, MethodId, Reply, put_content, put_deliver,
};
use crate::fault::{
    CHANNEL_ERROR, CONNECTION_FORCED, FRAME_ERROR, Fault, NOT_ALLOWED, PRECONDITION_FAILED,
    UNEXPECTED_FRAME,
};
use crate::handshake::{Phase, Terms};
use crate::publish::{Publisher, confirm_reply};

/// How long a client has to answer `connection.close`.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Client {
    pub(crate) phase: Phase,
    pub(crate) terms: Terms,
    pub(crate) channels: Channels,
    /// The rest of a body frame whose start has been taken. Bodies are copied as they arrive.
    unfinished_body: Option<FrameHead>,
}

/// A method that has to wait for the broker.
pub(crate) struct Request {
    channel: u16,
    payload: Box<[u8]>,
}

/// What a frame leaves to be done.
enum Next {
    Frame,
    Request,
    /// It comes again when an alarm has cleared.
    Wait,
}

impl Protocol for Client {
    type Request = Request;

    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Request> {
        if let Phase::ProtocolHeader = self.phase {
            let header;
            (header, *input) = input.split_first_chunk()?;
            self.take_protocol_header(header, connection);
        }
        let now_ms = connection.broker.now_ms();
        while !connection.is_closed() {
            let (head, rest) = match self.unfinished_body.take() {
                Some(head) => (head, *input),
                None => FrameHead::split(input)?,
            };
            // Like RabbitMQ, this forgives clients that take `frame_max` for the payload's limit.
            if head.payload_len > self.terms.frame_max {
                let (len, max) = (head.payload_len, self.terms.frame_max - FRAME_OVERHEAD);
                return self.abort(
                    head,
                    format_args!("{{frame_too_large,{len},{max}}}"),
                    connection,
                );
            }
            let Some((payload, [end, rest @ ..])) = rest.split_at_checked(head.payload_len) else {
                if head.kind == BODY {
                    *input = &[];
                    self.take_start_of_body(head, rest, connection);
                }
                return None;
            };
            if *end != FRAME_END {
                return self.abort(
                    head,
                    format_args!("{{invalid_frame_end_marker,{end}}}"),
                    connection,
                );
            }
            let unparsed = std::mem::replace(input, rest);
            match self.take_frame(head, payload, rest.len(), now_ms, connection) {
                Ok(Next::Frame) => {}
                Ok(Next::Wait) => {
                    *input = unparsed;
                    break;
                }
                Ok(Next::Request) => {
                    return Some(Request { channel: head.channel, payload: payload.into() });
                }
                Err(fault) => {
                    let cause =
                        if head.kind == METHOD { MethodId::of(payload) } else { MethodId::PUBLISH };
                    self.fail(head.channel, &fault, cause, connection);
                }
            }
        }
        None
    }

    async fn handle(&mut self, Request { channel, payload }: Request, connection: &mut Connection) {
        let handled = match Method::decode(&payload) {
            Ok(method) if channel == 0 => self.handle_on_connection(method, connection).await,
            Ok(method) => self.handle_on_channel(channel, method, connection).await,
            Err(undecodable) => Err(undecodable.into()),
        };
        if let Err(fault) = handled {
            self.fail(channel, &fault, MethodId::of(&payload), connection);
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover {
        let number = self.channels.by_id(delivery.channel).number;
        put_deliver(output, number, delivery);
        self.terms.put_content(output, number, delivery.message);
        Handover::AsSubscribed
    }

    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection) {
        confirm_reply(&confirm)
            .put(&mut connection.output, self.channels.by_id(confirm.channel).number);
    }

    fn cancelled(&mut self, channel: ChannelId, tag: &str, connection: &mut Connection) {
        if self.terms.wants_cancel_notices {
            Reply::Cancel { tag }.put(&mut connection.output, self.channels.by_id(channel).number);
        }
    }

    fn blocked(&mut self, reason: Option<&str>, output: &mut Output) {
        if self.terms.wants_blocked_notices {
            reason.map_or(Reply::Unblocked, |reason| Reply::Blocked { reason }).put(output, 0);
        }
    }

    fn overdue(&mut self, Overdue { channel, timeout_ms }: Overdue, connection: &mut Connection) {
        let number = self.channels.by_id(channel).number;
        let fault = PRECONDITION_FAILED.because(format_args!(
            "delivery acknowledgement on channel {number} timed out. Timeout value used: \
             {timeout_ms} ms. This timeout value can be configured, see consumers doc guide to learn more"
        ));
        self.fail(number, &fault, MethodId::default(), connection);
    }

    fn heartbeat(&mut self, output: &mut Output) {
        output.bytes().extend_from_slice(HEARTBEAT_FRAME);
    }

    fn closing(&mut self, reason: CloseReason, connection: &mut Connection) {
        let reason = match reason {
            CloseReason::Shutdown => "broker forced connection closure with reason 'shutdown'",
            CloseReason::Evicted(Eviction::TakenOver) => "another connection took over",
            CloseReason::Disconnected
            | CloseReason::DeadlinePassed
            | CloseReason::MissedHeartbeats => return,
        };
        if !matches!(self.phase, Phase::ProtocolHeader | Phase::CloseOk) {
            self.close_connection(
                &CONNECTION_FORCED.because(reason),
                MethodId::default(),
                connection,
            );
        }
    }
}

impl Client {
    #[inline]
    fn take_frame(
        &mut self,
        head: FrameHead,
        payload: &[u8],
        arrived: usize,
        now_ms: u64,
        connection: &mut Connection,
    ) -> Result<Next, Fault> {
        let Connection { session, output, .. } = connection;
        let channel = self.channels.find(head.channel).filter(|channel| !channel.is_closing);
        let (Some(channel), Some(session)) = (channel, session) else {
            return self.take_frame_outside_channel(head, payload, connection);
        };
        match head.kind {
            METHOD => return take_method(channel, payload, session),
            CONTENT_HEADER => {
                channel.publisher.take_header(payload, arrived, channel.id, session, now_ms)?
            }
            BODY => channel.publisher.take_body(payload)?,
            _ => return Err(unknown_frame(head)),
        }
        if let Some(returned) = channel.publisher.finish(channel.id, session)? {
            self.terms.put_return(output, head.channel, &returned);
        }
        Ok(Next::Frame)
    }

    /// Faults other than the body's own are found when the frame ends.
    fn take_start_of_body(&mut self, head: FrameHead, part: &[u8], connection: &mut Connection) {
        self.unfinished_body =
            Some(FrameHead { payload_len: head.payload_len - part.len(), ..head });
        if let Some(channel) =
            self.channels.find(head.channel).filter(|channel| !channel.is_closing)
            && let Err(fault) = channel.publisher.take_body(part)
        {
            self.fail(head.channel, &fault, MethodId::PUBLISH, connection);
        }
    }

    #[inline(never)]
    fn take_frame_outside_channel(
        &mut self,
        head: FrameHead,
        payload: &[u8],
        connection: &mut Connection,
    ) -> Result<Next, Fault> {
        let number = head.channel;
        let method = (head.kind == METHOD).then(|| Method::decode(payload));
        let is_closing = self.channels.find(number).is_some();
        match (&self.phase, number, method) {
            (Phase::CloseOk, 0, Some(Ok(Method::ConnectionCloseOk))) => connection.close(),
            (Phase::CloseOk, 0, Some(Ok(Method::ConnectionClose))) => return Ok(Next::Request),
            (Phase::CloseOk, ..) => {}
            (_, 0, Some(_)) => return Ok(Next::Request),
            (_, 0, None) if head.kind == HEARTBEAT => {}
            _ if !matches!(head.kind, METHOD | CONTENT_HEADER | BODY) => {
                return Err(unknown_frame(head));
            }
            (Phase::Running, 1.., Some(Ok(Method::ChannelOpen))) if !is_closing => {
                self.open_channel(number, connection)?
            }
            // Both sides closed at once, and each answers the other.
            (Phase::Running, 1.., Some(Ok(Method::ChannelClose))) if is_closing => {
                Reply::ChannelCloseOk.put(&mut connection.output, number)
            }
            (Phase::Running, 1.., Some(Ok(Method::ChannelCloseOk))) => self.channels.remove(number),
            (Phase::Running, 1.., _) if is_closing => {}
            (Phase::Running, 1.., Some(_)) => {
                return Err(CHANNEL_ERROR.because("expected 'channel.open'"));
            }
            _ => {
                return Err(UNEXPECTED_FRAME
                    .because(format_args!("type {}, on channel {number}", head.kind)));
            }
        }
        Ok(Next::Frame)
    }

    fn open_channel(&mut self, number: u16, connection: &mut Connection) -> Result<(), Fault> {
        let (open, max) = (self.channels.len(), self.terms.channel_max);
        if open >= max.into() {
            return Err(NOT_ALLOWED.because(format_args!(
                "number of channels opened ({open}) has reached the negotiated channel_max ({max})"
            )));
        }
        if let Some(session) = &mut connection.session {
            let id = self.channels.open(number, session.admit_channel()?);
            connection.chronicle.channel_opened(session, id, number);
            Reply::ChannelOpenOk.put(&mut connection.output, number);
        }
        Ok(())
    }

    /// Closes the channel or the connection, as the fault's code says.
    fn fail(&mut self, number: u16, fault: &Fault, cause: MethodId, connection: &mut Connection) {
        connection.log_fault(format_args!("channel {number}: {}", fault.text()));
        match (self.channels.find(number), &mut connection.session) {
            (Some(channel), Some(session)) if fault.code().closes_only_the_channel() => {
                session.close_channel(channel.id);
                (channel.is_closing, channel.publisher) = (true, Publisher::default());
                Reply::ChannelClose { code: fault.code().0, text: fault.text(), cause }
                    .put(&mut connection.output, number);
            }
            _ => self.close_connection(fault, cause, connection),
        }
    }

    /// Ends a connection whose frames can no longer be told apart.
    #[cold]
    fn abort(
        &mut self,
        head: FrameHead,
        why: std::fmt::Arguments<'_>,
        connection: &mut Connection,
    ) -> Option<Request> {
        if !matches!(self.phase, Phase::CloseOk) {
            let fault = FRAME_ERROR.because(format_args!("type {}: {why}", head.kind));
            self.fail(head.channel, &fault, MethodId::default(), connection);
        }
        connection.close();
        None
    }

    fn close_connection(&mut self, fault: &Fault, cause: MethodId, connection: &mut Connection) {
        Reply::ConnectionClose { code: fault.code().0, text: fault.text(), cause }
            .put(&mut connection.output, 0);
        self.stop_serving(connection);
    }

    /// Ends the session, and gives the client a while to finish.
    pub(crate) fn stop_serving(&mut self, connection: &mut Connection) {
        (self.phase, self.channels, connection.session) =
            (Phase::CloseOk, Channels::default(), None);
        connection.close_within(CLOSE_TIMEOUT);
    }
}

impl Terms {
    pub(crate) fn put_return(&self, output: &mut Output, channel: u16, message: &Message) {
        Reply::NoRoute(message).put(output, channel);
        self.put_content(output, channel, message);
    }

    #[inline]
    pub(crate) fn put_content(&self, output: &mut Output, channel: u16, message: &Message) {
        let properties = convert::amqp091_properties(message);
        put_content(output, channel, message, &properties, self.frame_max - FRAME_OVERHEAD);
    }
}

/// Acts on the methods of the data plane.
#[inline]
fn take_method(
    channel: &mut Channel,
    payload: &[u8],
    session: &mut Session,
) -> Result<Next, Fault> {
    channel.publisher.check_awaits_method()?;
    match Method::decode(payload)? {
        Method::Publish(_) if session.must_wait_to_publish() => return Ok(Next::Wait),
        Method::Publish(publish) => channel.publisher.start(publish)?,
        Method::Ack { tag, multiple } => {
            session.settle(channel.id, tag, multiple, Outcome::Accepted)?
        }
        Method::Nack { tag, multiple, requeue } => {
            let outcome = if requeue { Outcome::Requeued } else { Outcome::Rejected };
            session.settle(channel.id, tag, multiple, outcome)?;
        }
        Method::Reject { tag, requeue } => {
            let outcome = if requeue { Outcome::Failed } else { Outcome::Rejected };
            session.settle(channel.id, tag, false, outcome)?;
        }
        _ => return Ok(Next::Request),
    }
    Ok(Next::Frame)
}

fn unknown_frame(head: FrameHead) -> Fault {
    FRAME_ERROR
        .because(format_args!("type {}, on channel {}: unknown_frame", head.kind, head.channel))
}
