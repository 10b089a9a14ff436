//! The delayed exchange, with far more waiting than the cache holds.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};

use super::node::{Node, block_on, body, envelope, number};
use crate::{BindingSpec, Clock, Destination, ExchangeSpec};

const CACHE_BYTES: usize = 64 << 10;
const ROUND_MS: u64 = 1_000_000;
const ROUNDS: u64 = 8;

#[test]
fn delayed_messages_each_arrive_once_and_never_early_in_bounded_memory() {
    let mut node = Node::start(|config| config.storage.message_cache_bytes = CACHE_BYTES);
    declare(&mut node);
    let (mut random, mut due_at) = (StdRng::seed_from_u64(1), BTreeMap::new());
    let is_bounded = |node: &Node| node.broker.admin().status().message_cache_bytes <= CACHE_BYTES;
    for batch in 0..50 {
        let now_ms = node.clock.now_ms();
        node.publish((100 * batch..100 * (batch + 1)).map(|id| {
            let delay_ms = random.random_range(1..ROUNDS * ROUND_MS);
            due_at.insert(id, now_ms + delay_ms);
            let delay = TableBuf::default().with("x-delay", number(delay_ms));
            let (exchange, annotations) = ("later", delay.as_table());
            let envelope = Envelope { exchange, annotations, ..envelope("", true, now_ms) };
            Message::new(&envelope, &body(id, 100))
        }));
        assert!(is_bounded(&node));
    }
    for round in 0..ROUNDS {
        if round == ROUNDS / 2 {
            node.sync();
            node = node.lose_power(round);
        }
        node.clock.advance(ROUND_MS);
        let started_at_ms = node.clock.now_ms();
        node.run_until((0, true), |node| {
            for id in node.drain_ids("queue") {
                assert!(due_at.remove(&id).expect("it came twice") <= node.clock.now_ms());
            }
            (due_at.values().filter(|at_ms| **at_ms <= started_at_ms).count(), is_bounded(node))
        });
    }
    assert!(due_at.is_empty());
}

fn declare(node: &mut Node) {
    let exchange = ExchangeSpec {
        name: "later".into(),
        kind: "x-delayed-message".into(),
        durable: true,
        arguments: TableBuf::default().with("x-delayed-type", "fanout"),
        ..ExchangeSpec::default()
    };
    block_on(node.session.declare_exchange(exchange)).unwrap();
    node.declare("queue", TableBuf::default());
    let binding = BindingSpec {
        source: "later".into(),
        destination: Destination::Queue("queue".into()),
        key: Box::default(),
        levels: None,
        arguments: TableBuf::default(),
    };
    block_on(node.session.bind(binding)).unwrap();
}
