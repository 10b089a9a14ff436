//! Routes one batch of messages, and groups it by queue so that each queue is locked once.

mod slots;
mod walk;

use std::cell::Cell;
use std::sync::Arc;

use warren_message::Message;
use warren_message::wire::same_bytes;
use warren_store::Position;

use crate::access::TopicRule;
use crate::broker::Services;
use crate::drops::DropReason;
use crate::exchange::{Exchange, LooksAt, Target};
use crate::queue::{Admission, Queue};
use crate::vhost::Vhost;
use crate::{Confirm, Token, dead_letter};
pub(crate) use slots::Refused;
use slots::Slots;
use walk::{Claims, Walk};

/// A fan-out of this many bytes keeps the log's batch open, so that they are written only once.
const WORTH_HOLDING_BYTES: usize = 16 << 10;

thread_local! {
    static SPARE: Cell<Option<Box<Stage>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(crate) struct Stage {
    /// The exchange of the last publish, which the session has been checked for.
    pub(crate) exchange: Option<Arc<Exchange>>,
    /// The session's limits on the keys that it may publish there.
    pub(crate) topic_rule: Option<Arc<TopicRule>>,
    /// Once the batch is delivered, these say which publishes were refused.
    pub(crate) confirms: Vec<Confirm>,
    pub(crate) refused: Option<Box<Refused>>,
    pub(crate) unroutable: u64,
    /// Whether a message of the batch was also retained.
    pub(crate) has_retained: bool,
    slots: Slots,
    claims: Claims,
    last_route: LastRoute,
    fanned_out_bytes: usize,
}

/// A batch was read before any later change of bindings was confirmed, so within it a route holds.
#[derive(Default)]
struct LastRoute {
    looks_at: Option<LooksAt>,
    key: Vec<u8>,
    levels: Vec<u8>,
}

impl Stage {
    /// The thread's stage. Only those who are in the middle of a batch hold one.
    pub(crate) fn borrow() -> Box<Self> {
        SPARE.take().unwrap_or_default()
    }

    /// Leaves the emptied stage for the thread's next batch.
    pub(crate) fn give_back(mut self: Box<Self>) {
        (self.exchange, self.topic_rule) = (None, None);
        SPARE.set(Some(self));
    }

    pub(crate) fn switch_to(&mut self, exchange: Arc<Exchange>) {
        self.exchange = Some(exchange);
        self.forget_route();
    }

    pub(crate) fn forget_route(&mut self) {
        self.last_route.looks_at = None;
    }

    /// Stages `message` for the queues that the current exchange routes it to, or gives it back if
    /// there are none.
    #[inline]
    pub(crate) fn push(
        &mut self,
        vhost: &Vhost,
        message: Message,
        token: Option<Token>,
    ) -> Result<(), Message> {
        if let Some(confirm) = token.map(Confirm::from)
            && !self.confirms.last_mut().is_some_and(|last| last.absorb(&confirm))
        {
            self.confirms.push(confirm);
        }
        let is_delayed =
            !self.last_route.serves(&message) && self.find_targets(vhost, &message, token);
        self.fill_targets(message, token)
            .or_else(|message| if is_delayed { Ok(()) } else { Err(message) })
    }

    /// Like [`Self::push`], for a message that the broker sends itself. Returns how many queues
    /// were left out because a dead letter would circle through them.
    pub(crate) fn forward(
        &mut self,
        vhost: &Vhost,
        exchange: Arc<Exchange>,
        message: Message,
    ) -> Result<usize, Message> {
        self.switch_to(exchange);
        let is_delayed = self.find_targets(vhost, &message, None);
        self.last_route.looks_at = None;
        let cycles =
            self.slots.skip_targets(|queue| dead_letter::would_cycle(&message, &queue.spec.name));
        match self.fill_targets(message, None) {
            Err(message) if !is_delayed && cycles == 0 => Err(message),
            _ => Ok(cycles),
        }
    }

    /// The queues that the current exchange routes `message` to, without staging it. `None` if that
    /// depends on an exchange that keeps state.
    pub(crate) fn plan(&mut self, vhost: &Vhost, message: &Message) -> Option<Vec<Arc<Queue>>> {
        self.last_route.looks_at = None;
        let mut walk = Walk::new(vhost, message, None, &mut self.slots, None);
        walk.from(self.exchange.as_ref()?);
        (!walk.is_delayed).then(|| self.slots.target_queues())
    }

    /// Stages `message` for the queues that [`Self::plan`] gave.
    pub(crate) fn push_planned(
        &mut self,
        queues: &[Arc<Queue>],
        message: Message,
    ) -> Result<(), Message> {
        self.slots.start_route();
        queues.iter().for_each(|queue| self.slots.add_target(queue));
        self.fill_targets(message, None)
    }

    /// Delivers messages of the broker's own at once. One that has no route is no drop, since
    /// nobody has asked for it.
    pub(crate) fn send(
        services: &Services,
        vhost: &Vhost,
        target: &Target,
        messages: impl IntoIterator<Item = Message>,
    ) {
        let mut stage = Self::borrow();
        for message in messages {
            match target {
                Target::Queue(queue) => stage.slots.fill_one(queue, message, None),
                Target::Exchange(exchange) => drop(stage.forward(vhost, exchange.clone(), message)),
            }
        }
        stage.deliver(services, Admission::Publish);
        stage.give_back();
    }

    /// Whether any queue lacks room for its share.
    pub(crate) fn would_be_refused(&self, or_dead_lettered: bool) -> bool {
        self.slots.used.iter().any(|slot| slot.would_be_refused(or_dead_lettered))
    }

    /// Takes their share from the queues that lack room for it, and tells whether there were any.
    pub(crate) fn skip_full_queues(&mut self) -> bool {
        let full = self.slots.used.iter_mut().filter(|slot| slot.would_be_refused(false));
        full.map(|slot| slot.messages.clear()).count() > 0
    }

    /// Forgets the batch.
    pub(crate) fn withdraw(&mut self) {
        self.slots.empty(|_| {});
        self.claims.finish(|_| true);
        (self.unroutable, self.fanned_out_bytes, self.last_route.looks_at) = (0, 0, None);
    }

    /// Hands each queue its messages, and returns the position that their confirms must wait for.
    #[inline]
    pub(crate) fn deliver(&mut self, services: &Services, admission: Admission) -> Position {
        let _one_batch =
            (self.fanned_out_bytes >= WORTH_HOLDING_BYTES).then(|| services.store.atomically());
        let (mut position, mut refused) = (self.claims.logged_at, Vec::new());
        self.refused = None;
        self.slots.empty(|slot| {
            position = position.max(slot.deliver(admission, &mut refused, &mut self.refused));
        });
        if !refused.is_empty() {
            refused.sort_unstable();
            self.confirms = self.confirms.drain(..).flat_map(|it| it.refusing(&refused)).collect();
        }
        services
            .drops
            .count(DropReason::Unroutable, self.unroutable.saturating_sub(self.claims.duplicates));
        services.drops.count(DropReason::Duplicate, self.claims.duplicates);
        let is_refused = |token: Token| refused.binary_search(&token).is_ok();
        position = position.max(self.claims.finish(|token| token.is_some_and(is_refused)));
        (self.unroutable, self.fanned_out_bytes, self.last_route.looks_at) = (0, 0, None);
        position
    }

    /// Tells whether a delayed exchange has kept a copy.
    #[inline]
    fn find_targets(&mut self, vhost: &Vhost, message: &Message, token: Option<Token>) -> bool {
        let Some(exchange) = &self.exchange else { return false };
        let mut walk = Walk::new(vhost, message, token, &mut self.slots, Some(&mut self.claims));
        let looks_at = walk.from(exchange);
        self.last_route.remember(looks_at, message);
        walk.is_delayed
    }

    #[inline]
    fn fill_targets(&mut self, message: Message, token: Option<Token>) -> Result<(), Message> {
        if self.slots.is_fanning_out() && message.is_durable() {
            self.fanned_out_bytes += message.as_bytes().len();
        }
        self.slots.fill_targets(message, token)
    }
}

impl LastRoute {
    #[inline]
    fn serves(&self, message: &Message) -> bool {
        match self.looks_at {
            Some(LooksAt::Nothing) => true,
            Some(LooksAt::Key) => {
                same_bytes(&self.key, message.routing_key())
                    && same_bytes(&self.levels, message.levels().unwrap_or_default())
                    && !message.has_extra_keys()
            }
            Some(LooksAt::Message) | None => false,
        }
    }

    #[inline]
    fn remember(&mut self, looks_at: LooksAt, message: &Message) {
        self.looks_at = Some(looks_at).filter(|_| !message.has_extra_keys());
        self.key.clear();
        self.key.extend_from_slice(message.routing_key());
        self.levels.clear();
        message.levels().inspect(|levels| self.levels.extend_from_slice(levels));
    }
}
