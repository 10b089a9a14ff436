//! Generated commands and restarts, given to a queue and to the model alike.
//!
//! `WARREN_TEST_SEEDS=5000` tries more seeds, and `WARREN_TEST_SEEDS=17..18` repeats one.

use std::{env, mem};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use warren_config::{ApplyTo, Policy};

use super::generate::{DEAD, QUEUE, TICK_MS, millis, pick, sometimes};
use super::model::{Item, Model, Rules};
use super::node::{CHANNEL, Node, Received, VHOST, block_on, number};
use crate::Outcome::{self, Accepted, Failed, Rejected, Requeued};
use crate::admin::PolicyKind;
use crate::{ChannelId, Clock};

const STEPS: usize = 80;
const TRANSACTION_CHANNEL: ChannelId = 1;

#[test]
fn a_queue_holds_what_a_plain_model_holds_over_commands_and_restarts() {
    let seeds = env::var("WARREN_TEST_SEEDS").unwrap_or("28".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut scenario = Scenario::new(seed);
        for _ in 0..STEPS {
            scenario = scenario.step();
        }
        scenario.finish();
    }
}

struct Scenario {
    random: StdRng,
    node: Node,
    model: Model,
    /// The rules before any policy.
    declared: Rules,
    last_id: u32,
    /// The channel's unsettled deliveries, oldest first.
    held: Vec<Held>,
    prefetch: usize,
    trace: Trace,
}

struct Held {
    tag: u64,
    id: u32,
    is_consumed: bool,
}

/// What was done, which is printed if the test fails.
struct Trace(Vec<String>);

impl Drop for Trace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.join("\n"));
        }
    }
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let rules = Rules::generate(&mut random);
        let cache_bytes = pick(&mut random, &[512, 2048, 8192]);
        let mut node = Node::start(|config| config.storage.message_cache_bytes = cache_bytes);
        node.declare(DEAD, Default::default());
        node.declare(QUEUE, rules.arguments());
        if random.random() {
            node.hold_ballast();
        }
        let trace = Trace(vec![format!("seed {seed}: {rules:?}")]);
        let (model, held) = (Model { rules: rules.clone(), ..Model::default() }, Vec::new());
        Self { random, node, model, declared: rules, last_id: 0, held, prefetch: 0, trace }
    }

    fn step(mut self) -> Self {
        match self.random.random_range(0..100) {
            0..25 => self.publish(),
            25..43 => self.fetch_several(),
            43..68 => self.settle_any(),
            68..73 => self.consume(),
            73..77 => self.close_channel(),
            77..83 => self.transact(),
            83..91 => self.tick(),
            91..94 => self.change_policy(),
            94 => self.purge(),
            95 => self.check_dead_letters(),
            96..98 => self = self.restart(),
            _ => self = self.lose_power(),
        }
        self.converge();
        self
    }

    fn finish(mut self) {
        self.close_channel();
        self.converge();
        while self.fetch(CHANNEL).is_some() {}
        self.check_dead_letters();
        self.node.broker.close().unwrap();
    }

    /// Waits until the broker has done all that the model says must follow.
    fn converge(&mut self) {
        self.model.act_on_deadlines();
        while self.has_credit() && !self.model.ready.is_empty() {
            let mut received = None;
            self.node.run_until(true, |node| {
                received = node.next_delivery();
                received.is_some()
            });
            let Received { tag, id, .. } = self.check(received.unwrap());
            self.held.push(Held { tag, id, is_consumed: true });
        }
        self.model.drop_head();
        let Model { ready, unsettled, waiting, dead, .. } = &self.model;
        let counts = [ready.len(), unsettled.len(), waiting.len(), dead.len()].map(|it| it as u64);
        self.node.run_until((counts, self.model.ready_bytes(), 0), |node| {
            let (it, dead) = (node.queue(QUEUE), node.queue(DEAD).messages);
            let counts = [it.messages_ready, it.messages_unacknowledged, it.messages_delayed, dead];
            (counts, it.message_bytes_ready, it.messages_dlx)
        });
    }

    fn has_credit(&self) -> bool {
        self.held.iter().filter(|held| held.is_consumed).count() < self.prefetch
    }

    fn check(&mut self, received: Received) -> Received {
        self.note(format!("received {}", received.id));
        let Item { len, history, .. } = self.model.deliver(received.id);
        assert_eq!(received.message.body().len() as u64, len);
        assert!(received.redelivered || !history.was_delivered);
        let count = Some(history.returns).filter(|count| *count > 0).map(number);
        assert_eq!(received.header("x-delivery-count"), count);
        received
    }

    fn note(&mut self, line: impl Into<String>) {
        self.trace.0.push(line.into());
    }

    fn new_items(&mut self, most: u32) -> Vec<Item> {
        let first = self.last_id + 1;
        self.last_id += self.random.random_range(1..=most);
        let ids = first..=self.last_id;
        let items = ids.map(|id| Item::generate(&mut self.random, id)).collect();
        self.note(format!("publish {items:?}"));
        items
    }

    fn publish(&mut self) {
        // A consumer would make room in the middle of a batch.
        let is_alone = self.has_credit() && self.model.rules.overflow != "drop-head";
        let (items, now_ms) = (self.new_items(if is_alone { 1 } else { 8 }), self.now_ms());
        let accepted = self.node.publish(items.iter().map(|item| item.message(now_ms)));
        let expected: Vec<_> = items.into_iter().map(|item| self.model.publish(item)).collect();
        assert_eq!(accepted, expected);
    }

    fn fetch(&mut self, channel: ChannelId) -> Option<Received> {
        let received = self.node.fetch(channel, QUEUE);
        assert_eq!(received.is_none(), self.model.ready.is_empty());
        received.map(|received| self.check(received))
    }

    fn fetch_several(&mut self) {
        for _ in 0..self.random.random_range(1..5) {
            let Some(Received { tag, id, .. }) = self.fetch(CHANNEL) else { return };
            self.held.push(Held { tag, id, is_consumed: false });
        }
    }

    fn consume(&mut self) {
        if mem::take(&mut self.prefetch) > 0 {
            self.note("cancel");
            self.held.iter_mut().for_each(|held| held.is_consumed = false);
            block_on(self.node.session.cancel(CHANNEL, "consumer"));
        } else {
            self.prefetch = pick(&mut self.random, &[1, 3, 10]);
            self.note(format!("consume {}", self.prefetch));
            self.node.consume(CHANNEL, QUEUE, self.prefetch as u32);
        }
    }

    fn settle_any(&mut self) {
        if !self.held.is_empty() {
            let at = self.random.random_range(0..self.held.len());
            let outcome = pick(&mut self.random, &[Accepted, Rejected, Requeued, Failed]);
            let multiple = matches!(outcome, Accepted | Rejected) && self.random.random_ratio(1, 4);
            self.settle(at, multiple, outcome);
        }
    }

    fn settle(&mut self, at: usize, multiple: bool, outcome: Outcome) {
        self.note(format!("{outcome:?} {}, multiple: {multiple}", self.held[at].id));
        self.node.session.settle(CHANNEL, self.held[at].tag, multiple, outcome).unwrap();
        let settled = self.held.drain(if multiple { 0 } else { at }..=at);
        settled.for_each(|held| self.model.settle(held.id, outcome));
    }

    fn close_channel(&mut self) {
        // What a limit in bytes drops depends on the order of the returns.
        if self.model.rules.drops_head() && self.model.rules.max_bytes.is_some() {
            if self.prefetch > 0 {
                self.consume();
            }
            while !self.held.is_empty() {
                self.settle(0, false, Failed);
                self.converge();
            }
        }
        self.note("close");
        self.node.session.close_channel(CHANNEL);
        self.prefetch = 0;
        self.held.drain(..).for_each(|held| self.model.settle(held.id, Failed));
    }

    fn transact(&mut self) {
        let (channel, commits) = (TRANSACTION_CHANNEL, self.random.random_ratio(3, 4));
        let outcome = pick(&mut self.random, &[Accepted, Rejected]);
        self.note(format!("transaction: {outcome:?}, commits: {commits}"));
        self.node.session.select_transactions(channel);
        let (fetched, items, now_ms) = (self.fetch(channel), self.new_items(4), self.now_ms());
        let session = &mut self.node.session;
        fetched.iter().for_each(|it| session.settle(channel, it.tag, false, outcome).unwrap());
        for item in &items {
            session.publish_at_commit(channel, item.message(now_ms), false).unwrap();
        }
        let applies = commits && !self.model.refuses(&items);
        if commits {
            assert_eq!(block_on(session.commit(channel)).is_ok(), applies);
        } else {
            session.roll_back(channel).unwrap();
        }
        session.close_channel(channel);
        items.into_iter().filter(|_| applies).for_each(|item| assert!(self.model.publish(item)));
        fetched.inspect(|it| self.model.settle(it.id, if applies { outcome } else { Failed }));
    }

    fn tick(&mut self) {
        // Until a search finds it, a message that comes back expired counts against the limit.
        while self.declared.overflow == "drop-head"
            && self.declared.may_have_limits()
            && let Some(at) = self.first_held_to_expire()
        {
            self.settle(at, false, Accepted);
            self.converge();
        }
        self.note("tick");
        self.model.now += 1;
        self.node.clock.advance(self.model.now * TICK_MS - self.now_ms());
    }

    fn first_held_to_expire(&self) -> Option<usize> {
        let mut unsettled = self.model.unsettled.iter();
        let item = unsettled.find(|item| item.history.expires_at == Some(self.model.now + 1))?;
        self.held.iter().position(|held| held.id == item.id)
    }

    fn change_policy(&mut self) {
        let ttl = sometimes(&mut self.random, 4);
        let length = sometimes(&mut self.random, 12).filter(|_| self.declared.may_have_limits());
        self.note(format!("policy: ttl {ttl:?}, length {length:?}"));
        let keys = [("message-ttl", ttl.map(millis)), ("max-length", length.or(Some(9999)))];
        let keys = keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
        let policy = Policy {
            name: "policy".into(),
            pattern: QUEUE.into(),
            apply_to: ApplyTo::Queues,
            priority: 0,
            definition: keys.collect(),
        };
        block_on(self.node.broker.admin().set_policy(VHOST, PolicyKind::User, &policy)).unwrap();
        let lower = |a: Option<u64>, b| a.into_iter().chain(b).min();
        self.model.rules.ttl = lower(ttl, self.declared.ttl);
        self.model.rules.max_length = lower(length, self.declared.max_length);
    }

    fn purge(&mut self) {
        self.note("purge");
        assert_eq!(block_on(self.node.session.purge_queue(QUEUE)).unwrap(), self.model.purge());
    }

    fn check_dead_letters(&mut self) {
        let letters = self.node.drain(DEAD);
        let mut found: Vec<_> = letters
            .iter()
            .map(|it| (it.id, it.header("x-first-death-reason").unwrap().as_str().unwrap()))
            .collect();
        let mut expected: Vec<_> =
            self.model.dead.drain(..).map(|(it, why)| (it.id, why)).collect();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected);
    }

    fn restart(mut self) -> Self {
        self.close_channel();
        // Transient messages count against a limit until the restart, and a transient dead letter
        // survives it while it is still in a quorum queue.
        if self.model.rules.drops_head() || self.model.rules.is_quorum {
            self.converge();
        }
        self.note("restart");
        self.node = self.node.restart();
        self.after_boot()
    }

    /// A settlement has no confirm, so those are synced first. Then come a confirmed batch, which
    /// must be found, and an unconfirmed one, of which a beginning may be.
    fn lose_power(mut self) -> Self {
        self.node.sync();
        let Rules { max_length, max_bytes, is_quorum, .. } = self.model.rules;
        let mut unconfirmed = Vec::new();
        if max_length.or(max_bytes).is_none() && !self.has_credit() {
            self.publish();
            unconfirmed = self.new_items(8);
            for item in &unconfirmed {
                self.node.session.publish(item.message(self.now_ms()), None).unwrap();
                self.node.session.flush();
            }
        }
        self.note("power loss");
        self.node = self.node.lose_power(self.random.random());
        self = self.after_boot();
        if !unconfirmed.is_empty() {
            let arrived = self.node.queue(QUEUE).messages_ready as usize - self.model.ready.len();
            let stored = unconfirmed.into_iter().filter(|item| item.durable || is_quorum);
            stored.take(arrived).for_each(|item| assert!(self.model.publish(item)));
        }
        self
    }

    fn after_boot(mut self) -> Self {
        (self.held, self.prefetch) = (Vec::new(), 0);
        self.model.restart();
        if self.random.random() {
            self.node.hold_ballast();
        }
        self
    }

    fn now_ms(&self) -> u64 {
        self.node.clock.now_ms()
    }
}
