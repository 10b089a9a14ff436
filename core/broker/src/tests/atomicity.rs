//! Changes that span queues, with the power cut at every write.

use std::task::Waker;

use warren_message::table::TableBuf;

use super::node::{CHANNEL, Node, block_on, dead_letters_to, eventually};
use crate::Outcome::{Accepted, Rejected};

/// Cuts the power ever later in `work`, until that reports success. `check` is told of it.
fn at_every_write(
    prepare: impl Fn(&mut Node),
    work: impl Fn(&mut Node) -> bool,
    check: impl Fn(&mut Node, bool),
) {
    for writes in 0.. {
        let mut all_succeeded = true;
        for seed in 0..3 {
            let mut node = Node::start(|_| {});
            prepare(&mut node);
            node.sync();
            node.disk.lose_power_after(writes);
            let has_succeeded = work(&mut node);
            check(&mut node.lose_power(3 * writes + seed), has_succeeded);
            all_succeeded &= has_succeeded;
        }
        if all_succeeded {
            return;
        }
    }
}

fn declare_source(node: &mut Node, messages: u32) {
    node.declare("dead", TableBuf::default());
    node.declare("source", dead_letters_to("dead"));
    node.fill("source", 0..messages, 600);
}

#[test]
fn a_commit_is_whole_or_absent_after_a_power_loss() {
    for keeps_bodies in [true, false] {
        let prepare = |node: &mut Node| {
            declare_source(node, 2);
            node.declare("classic", TableBuf::default());
            node.declare("quorum", TableBuf::default().with("x-queue-type", "quorum"));
            if !keeps_bodies {
                node.hold_ballast();
            }
            node.session.select_transactions(CHANNEL);
            for outcome in [Accepted, Rejected] {
                let tag = node.fetch(CHANNEL, "source").unwrap().tag;
                node.session.settle(CHANNEL, tag, false, outcome).unwrap();
            }
            for (id, queue) in (2..).zip(["classic", "quorum", "classic"]) {
                let message = node.message(queue, id, 3000);
                node.session.publish_at_commit(CHANNEL, message, false).unwrap();
            }
        };
        let check = |node: &mut Node, is_confirmed: bool| {
            let is_applied = is_confirmed || node.queue("classic").messages > 0;
            node.await_ready("dead", is_applied.into());
            let found = ["source", "dead", "classic", "quorum"].map(|it| node.drain_ids(it));
            let expected: [&[u32]; 4] =
                if is_applied { [&[], &[1], &[2, 4], &[3]] } else { [&[0, 1], &[], &[], &[]] };
            assert_eq!(found, expected);
        };
        at_every_write(prepare, |node| block_on(node.session.commit(CHANNEL)).is_ok(), check);
    }
}

#[test]
fn a_dead_letter_is_in_exactly_one_queue_after_a_power_loss() {
    let prepare = |node: &mut Node| {
        declare_source(node, 3);
        (0..3).for_each(|_| drop(node.fetch(CHANNEL, "source")));
        node.declare("other", TableBuf::default());
    };
    // Each confirm puts what came before it into a write of its own.
    let write = |node: &mut Node| node.publish([node.message("other", 9, 4)]) == [true];
    let work = |node: &mut Node| {
        (1..=3).all(|tag| {
            node.session.settle(CHANNEL, tag, false, Rejected).unwrap();
            (0..3).all(|_| {
                node.clock.advance(1);
                node.broker.keep_house();
                write(node)
            })
        })
    };
    let check = |node: &mut Node, is_confirmed: bool| {
        let left = node.drain_ids("source");
        assert!(left.is_empty() || !is_confirmed);
        node.run_until(0, |node| node.queue("source").messages);
        assert_eq!([node.drain_ids("dead"), left].concat(), [0, 1, 2]);
    };
    at_every_write(prepare, work, check);
}

#[test]
fn a_quorum_queue_shows_nothing_before_its_sync() {
    let mut node = Node::start(|_| {});
    for (channel, kind) in (0..).zip(["classic", "quorum"]) {
        node.declare(kind, TableBuf::default().with("x-queue-type", kind));
        node.consume(channel, kind, 10);
    }
    node.declare("fetched", TableBuf::default().with("x-queue-type", "quorum"));
    let mut fetcher = super::node::connect(&node.broker).unwrap();
    node.disk.hold_syncs(true);
    for (id, queue) in (0..).zip(["classic", "quorum", "fetched"]) {
        node.session.publish(node.message(queue, id, 4), None).unwrap();
    }
    let early = [(); 2].map(|()| node.next_delivery().map(|it| it.id));
    let mut fetch = Box::pin(fetcher.fetch(CHANNEL, "fetched", true));
    let polled = fetch.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop()));
    node.disk.hold_syncs(false);
    assert_eq!(early, [Some(0), None]);
    assert!(polled.is_pending());
    assert_eq!(eventually(|| node.next_delivery()).unwrap().id, 1);
    assert!(block_on(fetch).unwrap().is_some());
}
