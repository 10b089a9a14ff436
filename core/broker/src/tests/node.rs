//! A broker under test, with one session on it.

use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{iter, thread};

use warren_config::Config;
use warren_message::table::{TableBuf, Value};
use warren_message::{Envelope, Message, convert};
use warren_store::disk::SimulatedDisk;

use crate::admin::QueueInfo;
use crate::{
    Broker, ChannelId, Clock, ConsumerSpec, Credentials, Credit, Delivery, Event, Locality,
    QueueSpec, Result, Session, Token,
};

pub(super) const VHOST: &str = "/";
pub(super) const CHANNEL: ChannelId = 0;
const BALLAST_CHANNEL: ChannelId = 9;

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// All but a little of what a session keeps of its unsettled messages.
static BALLAST: LazyLock<Message> =
    LazyLock::new(|| Message::new(&envelope("ballast", false, 0), &vec![0; (32 << 20) - 2000]));

#[derive(Debug, Default)]
pub(super) struct ManualClock(AtomicU64);

impl ManualClock {
    pub(super) fn advance(&self, millis: u64) {
        self.0.fetch_add(millis, Relaxed);
    }
}

impl Clock for ManualClock {
    fn now_ms(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub(super) struct Node {
    pub(super) session: Session,
    pub(super) broker: Arc<Broker>,
    pub(super) disk: SimulatedDisk,
    pub(super) clock: Arc<ManualClock>,
}

/// What a test keeps of a delivery.
#[derive(Debug)]
pub(super) struct Received {
    pub(super) id: u32,
    pub(super) tag: u64,
    pub(super) redelivered: bool,
    pub(super) message: Message,
}

impl Received {
    fn of(Delivery { tag, redelivered, message, .. }: Delivery<'_>) -> Self {
        let id = u32::from_be_bytes(*message.body().first_chunk().unwrap());
        assert_eq!(message.body(), body(id, message.body().len()));
        Self { id, tag, redelivered, message: message.clone() }
    }

    pub(super) fn header(&self, name: &str) -> Option<Value<'_>> {
        convert::header(&self.message, name)
    }
}

impl Node {
    /// The cache holds a handful of small messages, and a log file fills quickly.
    pub(super) fn start(adjust: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config { max_message_size: 64 << 20, ..Config::default() };
        config.consumer_timeout = None;
        (config.storage.message_cache_bytes, config.storage.log_file_bytes) = (2048, 64 << 10);
        adjust(&mut config);
        Self::boot(config, SimulatedDisk::default(), Arc::new(ManualClock(1.into())))
    }

    fn boot(config: Config, disk: SimulatedDisk, clock: Arc<ManualClock>) -> Self {
        let broker =
            Broker::open(config, Path::new("/data"), Arc::new(disk.clone()), clock.clone())
                .unwrap();
        Self { session: connect(&broker).unwrap(), broker, disk, clock }
    }

    pub(super) fn restart(self) -> Self {
        let Self { session, broker, disk, clock } = self;
        drop(session);
        broker.close().unwrap();
        Self::boot(broker.config().clone(), disk, clock)
    }

    pub(super) fn lose_power(self, seed: u64) -> Self {
        let Self { session, broker, disk, clock } = self;
        let found = disk.after_power_loss(seed);
        disk.hold_syncs(false);
        drop(session);
        broker.close().ok();
        Self::boot(broker.config().clone(), found, clock)
    }

    pub(super) fn declare(&mut self, name: &str, arguments: TableBuf) {
        let spec = QueueSpec { name: name.into(), durable: true, arguments, ..Default::default() };
        block_on(self.session.declare_queue(spec)).unwrap();
    }

    /// Waits until all that was logged so far is on disk.
    pub(super) fn sync(&mut self) {
        self.declare("barrier", TableBuf::default());
        block_on(self.session.delete_queue("barrier", false, false)).unwrap();
    }

    /// Fills the session, so that it lets go of the bodies of later deliveries.
    pub(super) fn hold_ballast(&mut self) {
        // When it is returned it is dropped, rather than spilled.
        let arguments = TableBuf::default().with("x-max-length", number(0));
        let spec = QueueSpec { name: "ballast".into(), arguments, ..QueueSpec::default() };
        block_on(self.session.declare_queue(spec)).unwrap();
        self.consume(BALLAST_CHANNEL, "ballast", 1);
        self.publish([BALLAST.clone()]);
        self.session.check_inbox(Waker::noop()).unwrap();
        assert!(self.session.next_event().is_some());
    }

    pub(super) fn message(&self, queue: &str, id: u32, len: usize) -> Message {
        Message::new(&envelope(queue, true, self.clock.now_ms()), &body(id, len))
    }

    /// Publishes one batch, and tells which of it was accepted.
    pub(super) fn publish(&mut self, messages: impl IntoIterator<Item = Message>) -> Vec<bool> {
        for (seq, message) in (0..).zip(messages) {
            self.session.publish(message, Some(Token { channel: CHANNEL, seq })).unwrap();
        }
        block_on(self.session.await_confirms());
        let confirms = iter::from_fn(|| self.session.poll_confirm(Waker::noop()));
        confirms.flat_map(|confirm| confirm.seqs.map(move |_| confirm.accepted)).collect()
    }

    pub(super) fn fill(&mut self, queue: &str, ids: impl IntoIterator<Item = u32>, len: usize) {
        let messages: Vec<_> = ids.into_iter().map(|id| self.message(queue, id, len)).collect();
        assert!(!self.publish(messages).contains(&false));
    }

    pub(super) fn consume(&mut self, channel: ChannelId, queue: &str, prefetch: u32) {
        let spec = ConsumerSpec {
            channel,
            tag: "consumer",
            queue,
            settles_itself: false,
            credit: Credit::Prefetch(prefetch),
            exclusive: false,
            arguments: Default::default(),
        };
        block_on(self.session.consume(spec)).unwrap();
    }

    pub(super) fn fetch(&mut self, channel: ChannelId, queue: &str) -> Option<Received> {
        let fetched = block_on(self.session.fetch(channel, queue, false)).unwrap();
        fetched.map(|it| Received::of(it.delivery))
    }

    /// Takes all that is ready in a queue.
    pub(super) fn drain(&mut self, queue: &str) -> Vec<Received> {
        let next = || {
            let fetched = block_on(self.session.fetch(CHANNEL, queue, true)).unwrap();
            fetched.map(|it| Received::of(it.delivery))
        };
        iter::from_fn(next).collect()
    }

    pub(super) fn drain_ids(&mut self, queue: &str) -> Vec<u32> {
        self.drain(queue).iter().map(|it| it.id).collect()
    }

    pub(super) fn next_delivery(&mut self) -> Option<Received> {
        self.session.flush();
        self.session.check_inbox(Waker::noop()).unwrap();
        match self.session.next_event()? {
            Event::Delivery(delivery) => Some(Received::of(delivery)),
            other => panic!("unexpected {other:?}"),
        }
    }

    /// All zeros if there is no such queue.
    pub(super) fn queue(&self, name: &str) -> QueueInfo {
        let queues = self.broker.admin().list_queues(VHOST).unwrap();
        queues.into_iter().find(|it| it.name == name).unwrap_or_default()
    }

    pub(super) fn dropped(&self, reason: &str) -> u64 {
        self.broker.admin().status().dropped.iter().find(|(it, _)| it == reason).unwrap().1
    }

    /// Keeps house, a millisecond a round, until `observe` gives what is `expected`.
    #[track_caller]
    pub(super) fn run_until<T: PartialEq + std::fmt::Debug>(
        &mut self,
        expected: T,
        mut observe: impl FnMut(&mut Self) -> T,
    ) {
        self.session.flush();
        let reached = eventually(|| {
            self.clock.advance(1);
            self.broker.keep_house();
            (observe(self) == expected).then_some(())
        });
        if reached.is_none() {
            assert_eq!(observe(self), expected);
        }
    }

    #[track_caller]
    pub(super) fn await_ready(&mut self, queue: &str, count: u64) {
        self.run_until(count, |node| node.queue(queue).messages_ready);
    }
}

pub(super) fn connect(broker: &Arc<Broker>) -> Result<Session> {
    let identity = block_on(broker.authenticate(Credentials::Anonymous, Locality::Local))?;
    block_on(broker.open_session(identity, VHOST))
}

/// For the default exchange.
pub(super) fn envelope(queue: &str, durable: bool, received_at_ms: u64) -> Envelope<'_> {
    let routing_key = queue.as_bytes();
    Envelope { durable, received_at_ms, routing_key, metadata: &[0, 0], ..Envelope::default() }
}

/// The id over and over, at least once.
pub(super) fn body(id: u32, len: usize) -> Vec<u8> {
    let mut body = id.to_be_bytes().repeat(len / 4 + 1);
    body.truncate(len.max(4));
    body
}

pub(super) fn number(value: u64) -> Value<'static> {
    Value::I64(value.cast_signed())
}

pub(super) fn dead_letters_to(queue: &str) -> TableBuf {
    TableBuf::default().with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", queue)
}

#[track_caller]
pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    let poll = || match future.as_mut().poll(&mut context) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    };
    eventually(poll).expect("the call never returned")
}

/// Gives the store's threads time until `attempt` succeeds.
pub(super) fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < PATIENCE => thread::sleep(Duration::from_micros(50)),
            outcome => return outcome,
        }
    }
}
