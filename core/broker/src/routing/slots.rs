//! Each queue's share of a batch.

use std::sync::Arc;

use foldhash::HashMap;
use warren_message::Message;
use warren_store::Position;

use crate::Token;
use crate::queue::{Admission, Enqueued, Queue};

/// The buffers are kept for the thread's next batch, up to this many of this many messages.
const KEPT_CAPACITY: usize = 256;

#[derive(Default)]
pub(super) struct Slots {
    pub(super) used: Vec<Slot>,
    /// By the queue's address, so that finding its slot does not touch the queue.
    by_address: HashMap<usize, u32>,
    buffers: Vec<Vec<Message>>,
    /// The slots of the route that was last worked out.
    targets: Vec<u32>,
    route_number: u32,
}

pub(super) struct Slot {
    queue: Arc<Queue>,
    pub(super) messages: Vec<Message>,
    /// One for each message, if the queue may refuse it.
    tokens: Option<Vec<Option<Token>>>,
    fanned_out: bool,
    /// The last route that reached it, so that two bindings deliver once.
    route_number: u32,
}

/// A queue that has turned publishes away.
pub(crate) struct Refused {
    pub(crate) queue: Arc<str>,
    pub(crate) may_be_duplicate: bool,
    /// Whether every one of them had a token.
    pub(crate) has_token: bool,
}

impl Refused {
    /// The first is kept, unless a confirm tells of it anyway.
    pub(crate) fn note_in(self: Box<Self>, kept: &mut Option<Box<Self>>) {
        if kept.as_ref().is_none_or(|kept| kept.has_token && !self.has_token) {
            *kept = Some(self);
        }
    }
}

impl Slots {
    #[inline]
    pub(super) fn start_route(&mut self) {
        self.targets.clear();
        self.route_number += 1;
    }

    #[inline]
    pub(super) fn add_target(&mut self, queue: &Arc<Queue>) {
        let target = self.find(queue);
        let slot = &mut self.used[target as usize];
        if std::mem::replace(&mut slot.route_number, self.route_number) != self.route_number {
            self.targets.push(target);
        }
    }

    pub(super) fn target_queues(&self) -> Vec<Arc<Queue>> {
        self.targets.iter().map(|target| self.used[*target as usize].queue.clone()).collect()
    }

    /// Returns how many it has skipped.
    pub(super) fn skip_targets(&mut self, should_skip: impl Fn(&Queue) -> bool) -> usize {
        self.targets
            .extract_if(.., |target| should_skip(&self.used[*target as usize].queue))
            .count()
    }

    #[inline]
    pub(super) fn is_fanning_out(&self) -> bool {
        self.targets.len() > 1
    }

    #[inline]
    pub(super) fn fill_targets(
        &mut self,
        message: Message,
        token: Option<Token>,
    ) -> Result<(), Message> {
        let Some((last, others)) = self.targets.split_last() else { return Err(message) };
        for target in others {
            self.used[*target as usize].push(message.clone(), token, true);
        }
        self.used[*last as usize].push(message, token, !others.is_empty());
        Ok(())
    }

    /// Gives one queue a message of its own, apart from the route.
    pub(super) fn fill_one(&mut self, queue: &Arc<Queue>, message: Message, token: Option<Token>) {
        let target = self.find(queue);
        self.used[target as usize].push(message, token, false);
    }

    #[inline]
    pub(super) fn empty(&mut self, mut visit: impl FnMut(&mut Slot)) {
        // Clearing costs the table's capacity, which one wide fan-out must not set for ever.
        self.by_address.clear();
        self.by_address.shrink_to(KEPT_CAPACITY.max(self.used.len()));
        for mut slot in self.used.drain(..) {
            visit(&mut slot);
            slot.messages.clear();
            if slot.messages.capacity() * self.buffers.len() <= KEPT_CAPACITY * KEPT_CAPACITY * 2 {
                self.buffers.push(slot.messages);
            }
        }
        self.targets.clear();
        self.route_number = 0;
    }

    #[inline]
    fn find(&mut self, queue: &Arc<Queue>) -> u32 {
        *self.by_address.entry(Arc::as_ptr(queue).addr()).or_insert_with(|| {
            self.used.push(Slot {
                queue: queue.clone(),
                messages: self.buffers.pop().unwrap_or_default(),
                tokens: queue.screens_publishes().then(Vec::new),
                fanned_out: false,
                route_number: 0,
            });
            self.used.len() as u32 - 1
        })
    }
}

impl Slot {
    pub(super) fn would_be_refused(&self, or_dead_lettered: bool) -> bool {
        self.tokens.is_some()
            && !self.messages.is_empty()
            && self.queue.would_refuse(&self.messages, or_dead_lettered)
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        admission: Admission,
        refusals: &mut Vec<Token>,
        cause: &mut Option<Box<Refused>>,
    ) -> Position {
        if self.messages.is_empty() {
            return Position::default();
        }
        // A policy that came during the batch starts with the next.
        let admission = if self.tokens.is_some() { admission } else { Admission::Checked };
        let Enqueued { position, refused } =
            self.queue.enqueue(&mut self.messages, self.fanned_out, admission);
        if let Some(tokens) = self.tokens.as_ref().filter(|_| !refused.is_empty()) {
            let by_this = Refused {
                queue: self.queue.spec.name.clone(),
                may_be_duplicate: self.queue.settings().refuses_duplicates(),
                has_token: refused.iter().all(|place| tokens[*place].is_some()),
            };
            Box::new(by_this).note_in(cause);
            refusals.extend(refused.into_iter().filter_map(|place| tokens[place]));
        }
        position
    }

    #[inline]
    fn push(&mut self, message: Message, token: Option<Token>, fanned_out: bool) {
        self.fanned_out |= fanned_out;
        self.messages.push(message);
        if let Some(tokens) = &mut self.tokens {
            tokens.push(token);
        }
    }
}
