//! Messages that are only on disk when they are wanted.

use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};

use super::node::{CHANNEL, Node, body, dead_letters_to, envelope, number};
use crate::Outcome::Rejected;

#[test]
fn a_message_larger_than_the_cache_is_fetched_and_dead_lettered() {
    let mut node = Node::start(|_| {});
    node.declare("dead", TableBuf::default());
    node.declare("source", dead_letters_to("dead"));
    node.fill("source", 0..3, 20_000);
    while let Some(received) = node.fetch(CHANNEL, "source") {
        node.session.settle(CHANNEL, received.tag, false, Rejected).unwrap();
    }
    node.await_ready("dead", 3);
    assert_eq!(node.drain_ids("dead"), [0, 1, 2]);
}

#[test]
fn a_paged_quorum_queue_keeps_the_order_within_each_priority() {
    let mut node = Node::start(|_| {});
    node.declare("queue", TableBuf::default().with("x-queue-type", "quorum"));
    node.publish((0..100).map(|id| {
        let priority = Some(if id % 2 == 0 { 9 } else { 0 });
        Message::new(&Envelope { priority, ..envelope("queue", false, 1) }, &body(id, 100))
    }));
    let ids = node.restart().drain_ids("queue");
    let (high, normal): (Vec<u32>, Vec<u32>) = ids.iter().partition(|id| *id % 2 == 0);
    assert_eq!(high, Vec::from_iter((0..100).step_by(2)));
    assert_eq!(normal, Vec::from_iter((1..100).step_by(2)));
}

#[test]
fn a_duplicate_is_known_after_a_power_loss_until_its_original_has_left() {
    let mut node = Node::start(|_| {});
    let flag = warren_message::table::Value::Bool(true);
    node.declare("queue", TableBuf::default().with("x-message-deduplication", flag));
    let keyed = |id: u32| {
        let key = TableBuf::default().with("x-deduplication-header", number((id % 10).into()));
        let envelope = Envelope { annotations: key.as_table(), ..envelope("queue", true, 1) };
        Message::new(&envelope, &body(id, 500))
    };
    assert_eq!(node.publish((0..10).map(keyed)), [true; 10]);
    node = node.lose_power(0);
    assert_eq!(node.publish((10..20).map(keyed)), [false; 10]);
    assert_eq!(node.drain_ids("queue"), Vec::from_iter(0..10));
    assert_eq!(node.restart().publish((20..30).map(keyed)), [true; 10]);
}
