//! One message's way through exchanges to its queues.

use std::sync::Arc;

use foldhash::HashSet;
use warren_message::{Message, convert};
use warren_store::{AtomicSection, Position};

use super::slots::Slots;
use crate::deduplication::Fingerprint;
use crate::exchange::{Binding, Exchange, Keeper, LooksAt, Route, Sighting, Target};
use crate::vhost::Vhost;
use crate::{QueueKind, Token};

/// The keys that a batch has taken in de-duplicating exchanges, and its places in histories.
#[derive(Default)]
pub(super) struct Claims {
    keys: Vec<(Arc<Exchange>, Fingerprint, Option<Token>)>,
    places: Vec<(Arc<Exchange>, u64, Option<Token>)>,
    /// A key on disk without its message would make the publisher's retry vanish.
    until_delivered: Option<AtomicSection>,
    pub(super) logged_at: Position,
    pub(super) duplicates: u64,
}

impl Claims {
    /// Ends the batch, and frees the claims of the messages that did not arrive. Returns the
    /// position that the histories are logged at.
    #[inline]
    pub(super) fn finish(&mut self, has_failed: impl Fn(Option<Token>) -> bool) -> Position {
        for (exchange, fingerprint, _) in
            self.keys.drain(..).filter(|(.., token)| has_failed(*token))
        {
            if let Some(Keeper::Keys(keys)) = exchange.keeper.as_deref() {
                keys.release(fingerprint);
            }
        }
        (self.until_delivered, self.logged_at, self.duplicates) = Default::default();
        if self.places.is_empty() { Position::default() } else { self.finish_places(has_failed) }
    }

    #[cold]
    fn finish_places(&mut self, has_failed: impl Fn(Option<Token>) -> bool) -> Position {
        for (exchange, seq, _) in self.places.iter().filter(|(.., token)| has_failed(*token)) {
            exchange.history().inspect(|history| history.withdraw(*seq));
        }
        self.places.dedup_by(|(one, ..), (other, ..)| Arc::ptr_eq(one, other));
        let logged = self.places.drain(..).filter_map(|(it, ..)| Some(it.history()?.commit()));
        logged.max().unwrap_or_default()
    }
}

pub(super) struct Walk<'a> {
    vhost: &'a Vhost,
    message: &'a Message,
    token: Option<Token>,
    slots: &'a mut Slots,
    /// Absent if the route is only worked out for later, so that no exchange may keep anything.
    claims: Option<&'a mut Claims>,
    pending: Vec<Arc<Exchange>>,
    /// A delayed exchange has kept a copy or, with no claims, some exchange might have.
    pub(super) is_delayed: bool,
}

impl<'a> Walk<'a> {
    #[inline]
    pub(super) fn new(
        vhost: &'a Vhost,
        message: &'a Message,
        token: Option<Token>,
        slots: &'a mut Slots,
        claims: Option<&'a mut Claims>,
    ) -> Self {
        slots.start_route();
        Self { vhost, message, token, slots, claims, pending: Vec::new(), is_delayed: false }
    }

    /// Follows bindings to other exchanges and alternates, visiting each exchange once.
    #[inline]
    pub(super) fn from(&mut self, first: &Arc<Exchange>) -> LooksAt {
        let mut looks_at = self.visit(first);
        if !self.pending.is_empty() {
            let mut seen = HashSet::from_iter([first.spec.name.clone()]);
            while let Some(next) = self.pending.pop() {
                if seen.insert(next.spec.name.clone()) {
                    looks_at = looks_at.max(self.visit(&next));
                }
            }
        }
        looks_at
    }

    #[inline]
    fn visit(&mut self, exchange: &Arc<Exchange>) -> LooksAt {
        if exchange.is_default() {
            self.visit_default();
            return LooksAt::Key;
        }
        let Some(keeper) = &exchange.keeper else { return self.follow_bindings(exchange) };
        if self.may_pass(exchange, keeper) {
            self.follow_bindings(exchange);
        }
        LooksAt::Message
    }

    fn visit_default(&mut self) {
        let (queues, message) = (self.vhost.queues.read(), self.message);
        for key in [message.routing_key()].into_iter().chain(convert::extra_keys(message, true)) {
            let queue = str::from_utf8(key).ok().and_then(|name| queues.get(name));
            queue
                .filter(|it| it.spec.kind != QueueKind::Parked)
                .inspect(|it| self.slots.add_target(it));
        }
    }

    #[inline]
    fn follow_bindings(&mut self, exchange: &Exchange) -> LooksAt {
        let (outbound, message, mut matched) = (exchange.outbound(), self.message, false);
        let mut visit = |binding: &Binding| {
            matched = true;
            match &binding.target {
                Target::Queue(queue) => self.slots.add_target(queue),
                Target::Exchange(next) => self.pending.push(next.clone()),
            }
        };
        outbound.route(
            &Route { key: message.routing_key(), levels: message.levels(), message },
            &mut visit,
        );
        let looks_at = outbound.looks_at();
        if message.has_extra_keys() && looks_at == LooksAt::Key {
            for key in convert::extra_keys(message, true) {
                outbound.route(&Route { key, levels: None, message }, &mut visit);
            }
        }
        if !matched && let Some(alternate) = outbound.alternate.clone() {
            drop(outbound);
            self.pending.extend(self.vhost.find_exchange(&alternate));
        }
        looks_at
    }

    #[cold]
    fn may_pass(&mut self, exchange: &Arc<Exchange>, keeper: &Keeper) -> bool {
        let Some(claims) = &mut self.claims else {
            self.is_delayed = true;
            return false;
        };
        match keeper {
            Keeper::Delays(queue) => {
                let Some(waiting) = Keeper::delayed(self.message) else { return true };
                self.slots.fill_one(queue, waiting, self.token);
                self.is_delayed = true;
                false
            }
            Keeper::History(history) => {
                let place =
                    history.add(self.message).map(|seq| (exchange.clone(), seq, self.token));
                claims.places.extend(place);
                true
            }
            Keeper::Keys(keys) => {
                claims.until_delivered.get_or_insert_with(|| keys.atomically());
                let (sighting, logged_at) = keys.claim(self.message);
                claims.logged_at = claims.logged_at.max(logged_at);
                match sighting {
                    Sighting::First(key) => claims.keys.push((exchange.clone(), key, self.token)),
                    Sighting::Repeated => claims.duplicates += 1,
                    Sighting::NoKey => {}
                }
                sighting != Sighting::Repeated
            }
        }
    }
}
