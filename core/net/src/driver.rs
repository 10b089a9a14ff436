//! One connection's task: read a batch, let the protocol parse it, flush the session, turn its
//! events into output, and write once.

use std::future::poll_fn;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::io::ReadBuf;
use tokio::time::{Sleep, sleep, timeout};
use warren_broker::{Chronicle, Event, Outcome};

use crate::input::Input;
use crate::shutdown::Member;
use crate::timers::{Due, Timers};
use crate::transport::{Arrival, Transport};
use crate::{Accepted, CloseReason, Connection, Handover, Output, Protocol};

/// Deliveries wait in the inbox while this much is unsent.
const DELIVERY_BYTES: usize = 256 << 10;

/// Reading pauses once this much of replies is unsent. Deliveries alone never pause it: a client
/// may not read until its own blocking write is done.
const REPLY_BYTES: usize = 8 << 20;

/// A busy connection lets others run after this many rounds.
const ROUNDS_PER_TURN: usize = 2;

/// An evicted connection is read this many more times at most.
const LAST_READS: u8 = 32;

/// How long a closing connection has to take the last bytes and hang up.
const LINGER: Duration = Duration::from_secs(2);

/// A closing connection that sends more than this is cut off.
const LINGER_BYTES: usize = 32 << 20;

/// Starts the task that serves a connection with `protocol` until either side ends it.
pub fn drive<P: Protocol>(accepted: Accepted, protocol: P) {
    let Accepted { broker, transport, peer, at, member, input } = accepted;
    let timers = Timers::new(at, P::login_limit(broker.config()));
    let output = Output::new(transport.is_framed());
    let chronicle = Chronicle::default();
    let connection = Connection {
        broker,
        peer,
        session: None,
        output,
        chronicle,
        has_tls: transport.has_tls(),
        timers,
        is_closed: false,
    };
    let flags = Flags { has_unparsed: !input.is_empty(), ..Flags::default() };
    let mut driver =
        Driver { protocol, connection, transport, input, member, reply_bytes: 0, flags };
    // The cold futures are boxed, so that an idle connection does not pay for their size.
    tokio::spawn(async move {
        let mut timer = pin!(sleep(Duration::MAX));
        loop {
            let handling = match poll_fn(|context| driver.poll(context, timer.as_mut())).await {
                Some(request) => Box::pin(driver.handle(request)),
                None => break,
            };
            handling.await;
        }
        Box::pin(driver.finish()).await;
    });
}

struct Driver<P> {
    protocol: P,
    connection: Connection,
    transport: Transport,
    input: Input,
    member: Member,
    /// What the client's own requests have added to the output, and may still be in it.
    reply_bytes: usize,
    flags: Flags,
}

#[derive(Default)]
struct Flags {
    /// A request or an alarm interrupted the parsing, so the leftover may hold whole frames.
    has_unparsed: bool,
    /// The client is gone, but what it sent before is still read.
    cannot_write: bool,
    /// The client has been told of an alarm.
    is_blocked: bool,
    reads_since_eviction: u8,
    has_timer: bool,
    has_hung_up: bool,
}

/// The outcome of one step: whether more can be done at once, or why the connection ends.
type Step<T = bool> = ControlFlow<CloseReason, T>;

impl<P: Protocol> Driver<P> {
    /// Ready with a request, or with `None` when the connection is over.
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<Option<P::Request>> {
        for _ in 0..ROUNDS_PER_TURN {
            let mut request = None;
            let step = self.round(context, timer.as_mut(), &mut request);
            if self.connection.is_closed {
                return Poll::Ready(None);
            }
            match step {
                Break(reason) => {
                    self.end(reason);
                    return Poll::Ready(None);
                }
                Continue(_) if request.is_some() => return Poll::Ready(request),
                Continue(false) => return Poll::Pending,
                Continue(true) => {}
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    fn round(
        &mut self,
        context: &mut Context<'_>,
        timer: Pin<&mut Sleep>,
        request: &mut Option<P::Request>,
    ) -> Step {
        let Connection { broker, peer, session, chronicle, .. } = &mut self.connection;
        chronicle.follow(broker, session.as_ref(), peer.address, || self.transport.local_end());
        if self.connection.is_closed || self.member.poll_shutdown(context.waker()).is_ready() {
            return Break(CloseReason::Shutdown);
        }
        let was_clogged = self.reply_bytes > REPLY_BYTES;
        let may_read_more = !was_clogged && self.read(context, request)?;
        if self.connection.is_closed {
            return Continue(false);
        }
        self.check_timers(context, timer)?;
        let has_more_events = match self.emit(context.waker()) {
            // What the client sent before it came back on another connection still counts.
            Break(CloseReason::Evicted(_))
                if may_read_more && self.flags.reads_since_eviction < LAST_READS =>
            {
                self.flags.reads_since_eviction += 1;
                return Continue(true);
            }
            step => step?,
        };
        if self.connection.is_closed {
            return Continue(false);
        }
        self.write(context);
        let has_room = self.connection.output.len() < DELIVERY_BYTES && !self.flags.cannot_write;
        Continue(
            may_read_more
                || (has_more_events && has_room)
                || (was_clogged && self.reply_bytes <= REPLY_BYTES),
        )
    }

    /// Reads and parses one batch, and tells whether the transport may have more.
    fn read(&mut self, context: &mut Context<'_>, request: &mut Option<P::Request>) -> Step {
        let Self { protocol, connection, transport, input, flags, .. } = self;
        let session = connection.session.as_mut();
        let must_pause =
            session.is_some_and(|it| it.poll_may_publish(context.waker()).is_pending());
        let alarm = connection.session.as_ref().and_then(|it| it.blocked_by());
        if std::mem::replace(&mut flags.is_blocked, alarm.is_some()) != alarm.is_some() {
            protocol.blocked(alarm, &mut connection.output);
            connection.timers.set_probing(alarm.is_some());
        }
        if must_pause {
            // The client's heartbeats are held back with the rest, so its silence means nothing.
            connection.timers.note_received();
            return if flags.cannot_write {
                Break(CloseReason::Disconnected)
            } else {
                Continue(false)
            };
        }
        let output_before = connection.output.len();
        let parse = |bytes: &mut &[u8]| {
            if bytes.is_empty() { None } else { protocol.receive(bytes, connection) }
        };
        let arrival;
        (arrival, *request) = if flags.has_unparsed {
            (Arrival::Bytes, input.parse_leftover(parse))
        } else {
            match input.poll_read(|buffer| transport.poll_read(context, buffer), parse) {
                Poll::Pending => return Continue(false),
                Poll::Ready(Ok((Arrival::End, _)) | Err(_)) => {
                    flags.has_hung_up = true;
                    return Break(CloseReason::Disconnected);
                }
                Poll::Ready(Ok(read)) => read,
            }
        };
        flags.has_unparsed = request.is_some()
            || connection.session.as_ref().is_some_and(|it| it.blocked_by().is_some());
        if arrival == Arrival::Bytes || connection.timers.counts_pongs() {
            connection.timers.note_received();
        }
        connection.session.iter_mut().for_each(|session| session.flush());
        self.reply_bytes += connection.output.len() - output_before;
        Continue(true)
    }

    /// Turns the session's events into output, and tells whether some had to wait.
    fn emit(&mut self, waker: &Waker) -> Step {
        let Self { protocol, connection, .. } = self;
        let output_before = connection.output.len();
        while let Some(confirm) = connection.session.as_mut().and_then(|it| it.poll_confirm(waker))
        {
            protocol.confirm(confirm, connection);
            if connection.is_closed {
                return Continue(false);
            }
        }
        self.reply_bytes += connection.output.len() - output_before;

        if let Some(Err(eviction)) = connection.session.as_mut().map(|it| it.check_inbox(waker)) {
            return Break(CloseReason::Evicted(eviction));
        }
        while let Some(overdue) = connection.session.as_mut().and_then(|it| it.next_overdue()) {
            protocol.overdue(overdue, connection);
        }
        let has_more = loop {
            let Some(session) = &mut connection.session else { return Continue(false) };
            if connection.output.len() >= DELIVERY_BYTES
                || connection.is_closed
                || self.flags.cannot_write
            {
                break true;
            }
            match session.next_event() {
                None => break false,
                Some(Event::Delivery(delivery)) => {
                    let (channel, tag) = (delivery.channel, delivery.tag);
                    if protocol.deliver(&delivery, &mut connection.output) == Handover::Settled {
                        // It fails only if the consumer settles its deliveries anyway.
                        session.settle(channel, tag, false, Outcome::Accepted).ok();
                    }
                }
                Some(Event::Cancelled { channel, consumer_tag }) => {
                    protocol.cancelled(channel, &consumer_tag, connection);
                }
                Some(Event::CreditRecalled { channel, available }) => {
                    protocol.credit_recalled(channel, available, connection);
                }
            }
        };
        let awaits_confirm = !connection.is_closed && protocol.after_deliveries(connection);
        connection.session.iter_mut().for_each(|session| session.flush());
        Continue(has_more || awaits_confirm || protocol.produce(waker, DELIVERY_BYTES, connection))
    }

    fn write(&mut self, context: &mut Context<'_>) {
        let Connection { output, timers, .. } = &mut self.connection;
        let before = output.len();
        if self.flags.cannot_write
            || matches!(self.transport.poll_write(context, output), Poll::Ready(Err(_)))
        {
            self.flags.cannot_write = true;
            output.clear();
        }
        if output.len() < before {
            timers.note_sent();
        }
        self.reply_bytes = self.reply_bytes.min(output.len());
    }

    fn check_timers(&mut self, context: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Step<()> {
        let Connection { timers, output, .. } = &mut self.connection;
        while std::mem::take(&mut timers.changed)
            || (self.flags.has_timer && timer.as_mut().poll(context).is_ready())
        {
            while let Some(due) = timers.take_due() {
                match due {
                    Due::Deadline => return Break(CloseReason::DeadlinePassed),
                    Due::Silence => return Break(CloseReason::MissedHeartbeats),
                    Due::Ping => self.transport.ping(),
                    Due::Heartbeat if output.is_empty() => self.protocol.heartbeat(output),
                    Due::Heartbeat => {}
                }
            }
            self.flags.has_timer = timers.next().map(|next| timer.as_mut().reset(next)).is_some();
        }
        Continue(())
    }

    async fn handle(&mut self, request: P::Request) {
        let output_before = self.connection.output.len();
        self.protocol.handle(request, &mut self.connection).await;
        self.reply_bytes += self.connection.output.len() - output_before;
        self.connection.timers.note_received();
    }

    fn end(&mut self, reason: CloseReason) {
        match reason {
            CloseReason::MissedHeartbeats => {
                self.connection.log_fault("closing: missed heartbeats")
            }
            _ => tracing::debug!(peer = %self.connection.peer.address, ?reason, "closing"),
        }
        self.protocol.closing(reason, &mut self.connection);
    }

    /// Closing a socket with unread input resets it, which can cost the client our last words. So
    /// this reads on until the client hangs up.
    async fn finish(&mut self) {
        self.connection.session = None;
        self.connection.chronicle = Chronicle::default();
        let Self { transport, connection, input, flags, .. } = self;
        let goodbye = async {
            poll_fn(|context| transport.poll_write(context, &mut connection.output)).await?;
            if flags.has_hung_up && !transport.answers_goodbye() {
                return Ok(());
            }
            poll_fn(|context| transport.poll_finish(context)).await?;
            let mut discarded = 0;
            poll_fn(|context| {
                while discarded < LINGER_BYTES {
                    let read = |buffer: &mut ReadBuf<'_>| transport.poll_read(context, buffer);
                    match ready!(input.poll_read(read, |bytes| std::mem::take(bytes).len()))? {
                        (Arrival::End, _) => break,
                        (_, len) => discarded += len,
                    }
                }
                Poll::<std::io::Result<()>>::Ready(Ok(()))
            })
            .await
        };
        timeout(LINGER, goodbye).await.ok();
    }
}
