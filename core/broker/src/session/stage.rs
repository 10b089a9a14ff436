//! Routes one batch of publishes, and groups it by queue so that each queue is locked once.

use std::cell::Cell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use warren_message::Message;
use warren_message::wire::same_bytes;
use warren_store::{Position, Store};

use crate::Confirm;
use crate::exchange::{Binding, Exchange, LooksAt, Route, Target};
use crate::queue::Queue;
use crate::vhost::Vhost;

/// A fan-out of this many bytes keeps the log's batch open, so that they are written only once.
const WORTH_HOLDING_BYTES: usize = 16 << 10;

/// A stage keeps its buffers for the thread's next batch, up to this many messages each.
const KEPT_CAPACITY: usize = 256;

thread_local! {
    static SPARE: Cell<Option<Box<Stage>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(crate) struct Stage {
    /// The exchange of the last publish, which the session has been checked for.
    pub(super) exchange: Option<Arc<Exchange>>,
    pub(super) confirms: Vec<Confirm>,
    pub(super) unroutable: u64,
    slots: Slots,
    last_route: LastRoute,
    fanned_out_bytes: usize,
}

#[derive(Default)]
struct Slots {
    used: Vec<Slot>,
    by_incarnation: HashMap<u64, u32>,
    buffers: Vec<Vec<Message>>,
    /// The slots of the route that was last worked out.
    targets: Vec<u32>,
    route_number: u32,
}

/// One queue's share of the batch.
struct Slot {
    queue: Arc<Queue>,
    messages: Vec<Message>,
    fanned_out: bool,
    /// The last route that reached it, so that two bindings deliver once.
    route_number: u32,
}

/// A batch was read before any later change of bindings was confirmed, so within it a route holds.
#[derive(Default)]
struct LastRoute {
    looks_at: Option<LooksAt>,
    key: Vec<u8>,
    levels: Vec<u8>,
}

impl Stage {
    /// The thread's stage. Only sessions that are in the middle of a batch hold one.
    pub(crate) fn borrow() -> Box<Self> {
        SPARE.take().unwrap_or_default()
    }

    pub(super) fn switch_to(&mut self, exchange: Arc<Exchange>) {
        self.exchange = Some(exchange);
        self.last_route.looks_at = None;
    }

    /// Stages `message` for the queues that the current exchange routes it to, or gives it back if
    /// there are none.
    #[inline]
    pub(super) fn push(&mut self, vhost: &Vhost, message: Message) -> Result<(), Message> {
        let route =
            Route { key: message.routing_key(), levels: message.levels(), message: &message };
        if let Some(exchange) = &self.exchange
            && !self.last_route.serves(&route)
        {
            let looks_at = self.slots.find_targets(vhost, exchange, &route);
            self.last_route.remember(looks_at, &route);
        }
        let Slots { used, targets, .. } = &mut self.slots;
        let Some((last, others)) = targets.split_last() else { return Err(message) };
        for target in others {
            used[*target as usize].fanned_out = true;
            used[*target as usize].messages.push(message.clone());
        }
        if !others.is_empty() {
            used[*last as usize].fanned_out = true;
            self.fanned_out_bytes += usize::from(message.is_durable()) * message.as_bytes().len();
        }
        used[*last as usize].messages.push(message);
        Ok(())
    }

    /// Hands each queue its messages, and returns the position that their confirms must wait for.
    pub(super) fn deliver(&mut self, store: &Store) -> Position {
        let _one_batch = (self.fanned_out_bytes >= WORTH_HOLDING_BYTES).then(|| store.atomically());
        let mut position = Position::default();
        for Slot { queue, mut messages, fanned_out, .. } in self.slots.used.drain(..) {
            position = position.max(queue.enqueue(&mut messages, fanned_out));
            if messages.capacity() * self.slots.buffers.len() <= KEPT_CAPACITY * KEPT_CAPACITY * 2 {
                self.slots.buffers.push(messages);
            }
        }
        position
    }

    /// Leaves the emptied stage for the thread's next batch.
    pub(super) fn give_back(mut self: Box<Self>) {
        let by_incarnation = &mut self.slots.by_incarnation;
        // Clearing costs the table's capacity, which one wide fan-out must not set for ever.
        let used = by_incarnation.len();
        by_incarnation.clear();
        by_incarnation.shrink_to(KEPT_CAPACITY.max(used));
        (self.exchange, self.last_route.looks_at) = (None, None);
        (self.unroutable, self.fanned_out_bytes, self.slots.route_number) = (0, 0, 0);
        SPARE.set(Some(self));
    }
}

impl Slots {
    /// Follows bindings to other exchanges and alternates, visiting each exchange once.
    fn find_targets(&mut self, vhost: &Vhost, first: &Arc<Exchange>, route: &Route<'_>) -> LooksAt {
        self.targets.clear();
        self.route_number += 1;
        let mut pending = Vec::new();
        let mut looks_at = self.visit(vhost, first, route, &mut pending);
        if !pending.is_empty() {
            let mut seen = HashSet::from_iter([first.spec.name.clone()]);
            while let Some(next) = pending.pop() {
                if seen.insert(next.spec.name.clone()) {
                    looks_at = looks_at.max(self.visit(vhost, &next, route, &mut pending));
                }
            }
        }
        looks_at
    }

    #[inline]
    fn visit(
        &mut self,
        vhost: &Vhost,
        exchange: &Exchange,
        route: &Route<'_>,
        pending: &mut Vec<Arc<Exchange>>,
    ) -> LooksAt {
        if exchange.is_default() {
            let queues = vhost.queues.read();
            str::from_utf8(route.key)
                .ok()
                .and_then(|name| queues.get(name))
                .inspect(|it| self.add(it));
            return LooksAt::Key;
        }
        let mut matched = false;
        let looks_at = exchange.route(route, &mut |binding: &Binding| {
            matched = true;
            match &binding.target {
                Target::Queue(queue) => self.add(queue),
                Target::Exchange(next) => pending.push(next.clone()),
            }
        });
        if !matched && let Some(alternate) = &exchange.alternate {
            pending.extend(vhost.find_exchange(alternate));
        }
        looks_at
    }

    #[inline]
    fn add(&mut self, queue: &Arc<Queue>) {
        let target = *self.by_incarnation.entry(queue.incarnation).or_insert_with(|| {
            let messages = self.buffers.pop().unwrap_or_default();
            self.used.push(Slot {
                queue: queue.clone(),
                messages,
                fanned_out: false,
                route_number: 0,
            });
            self.used.len() as u32 - 1
        });
        let slot = &mut self.used[target as usize];
        if std::mem::replace(&mut slot.route_number, self.route_number) != self.route_number {
            self.targets.push(target);
        }
    }
}

impl LastRoute {
    #[inline]
    fn serves(&self, route: &Route<'_>) -> bool {
        match self.looks_at {
            Some(LooksAt::Nothing) => true,
            Some(LooksAt::Key) => {
                same_bytes(&self.key, route.key)
                    && same_bytes(&self.levels, route.levels.unwrap_or_default())
            }
            Some(LooksAt::Message) | None => false,
        }
    }

    #[inline]
    fn remember(&mut self, looks_at: LooksAt, route: &Route<'_>) {
        self.looks_at = Some(looks_at);
        route.key.clone_into(&mut self.key);
        route.levels.unwrap_or_default().clone_into(&mut self.levels);
    }
}
