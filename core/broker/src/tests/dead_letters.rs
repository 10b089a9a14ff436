//! Dead letters that cannot go on at once: they wait, or are parked, each under a cap.

use warren_message::Message;
use warren_message::table::TableBuf;

use super::node::{CHANNEL, Node, block_on, dead_letters_to, envelope, number};
use crate::Outcome::Rejected;

const PARKED: &str = "warren.parked";

/// With what each counts besides its body, ten of these fit under the cap.
const BODY_BYTES: usize = 744;
const CAP_BYTES: u64 = 10_000;

fn reject(node: &mut Node, count: u32) {
    (0..count).for_each(|_| drop(node.fetch(CHANNEL, "source").unwrap()));
    node.session.flush();
    node.session.settle(CHANNEL, 0, true, Rejected).unwrap();
    node.session.flush();
}

/// A source whose target has room for one message, and holds it.
fn with_full_target(arguments: TableBuf) -> Node {
    let mut node = Node::start(|config| config.queues.dead_letter_max_bytes = CAP_BYTES);
    let limit = TableBuf::default().with("x-max-length", number(1));
    node.declare("dead", limit.with("x-overflow", "reject-publish"));
    node.fill("dead", [99], 4);
    node.declare("source", arguments);
    node
}

fn take_from_full_target(node: &mut Node, count: usize) -> Vec<u32> {
    let mut take = || {
        node.await_ready("dead", 1);
        node.drain_ids("dead")
    };
    assert_eq!(take(), [99]);
    (0..count).flat_map(|_| take()).collect()
}

#[test]
fn the_dead_letters_of_a_deleted_queue_arrive_also_over_a_restart() {
    for (restarts, keeps_bodies) in [(0, true), (0, false), (2, true), (2, false)] {
        let mut node = Node::start(|_| {});
        node.declare("dead", TableBuf::default());
        node.declare("source", dead_letters_to("dead"));
        node.fill("source", 0..40, 300);
        if !keeps_bodies {
            node.hold_ballast();
        }
        reject(&mut node, 30);
        assert_eq!(block_on(node.session.delete_queue("source", false, false)).unwrap(), 10);
        for seed in 0..restarts {
            node = node.lose_power(seed);
        }
        node.await_ready("dead", 30);
        node = node.restart();
        node.declare("source", dead_letters_to("dead"));
        node.await_ready("source", 0);
        assert_eq!(node.drain_ids("dead"), Vec::from_iter(0..30));
    }
}

#[test]
fn at_the_cap_the_oldest_waiting_dead_letters_are_dropped() {
    for overflow in ["drop-head", "reject-publish-dlx"] {
        let limit = dead_letters_to("dead").with("x-max-length", number(0));
        let mut node = with_full_target(limit.with("x-overflow", overflow));
        node.publish(Vec::from_iter((0..30).map(|id| node.message("source", id, BODY_BYTES))));
        node.run_until(10, |node| node.queue("source").messages_dlx);
        assert_eq!(node.dropped("dead_letter_overflow"), 20);
        assert_eq!(take_from_full_target(&mut node, 10), Vec::from_iter(20..30));
    }
}

#[test]
fn at_the_cap_a_queue_that_rejects_publishes_does_so_and_drops_nothing() {
    let mut node = with_full_target(dead_letters_to("dead").with("x-overflow", "reject-publish"));
    node.fill("source", 0..15, BODY_BYTES);
    reject(&mut node, 15);
    node.run_until(vec![false], |node| node.publish([node.message("source", 50, 4)]));
    assert_eq!(take_from_full_target(&mut node, 15), Vec::from_iter(0..15));
    assert_eq!(node.publish([node.message("source", 51, 4)]), [true]);
}

#[test]
fn parked_messages_survive_a_restart_and_the_oldest_go_at_the_cap() {
    let mut node = Node::start(|config| config.queues.parked_max_bytes = CAP_BYTES);
    node.declare("source", dead_letters_to("missing"));
    node.fill("source", 0..30, 1000);
    reject(&mut node, 30);
    node.run_until(20, |node| node.dropped("parked_overflow"));
    let parked = node.restart().queue(PARKED);
    assert_eq!((parked.messages, parked.message_bytes_ready), (10, CAP_BYTES));
}

#[test]
fn parked_messages_without_a_body_are_capped_too() {
    let mut node = Node::start(|config| config.queues.parked_max_bytes = 2560);
    node.declare("source", dead_letters_to("missing").with("x-max-length", number(0)));
    node.publish(vec![Message::new(&envelope("source", true, 1), &[]); 30]);
    node.run_until((10, 20), |node| (node.queue(PARKED).messages, node.dropped("parked_overflow")));
}
