//! Topic routing.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use warren_message::table::TableBuf;
use warren_message::{Envelope, Message};

use super::generate::pick;
use super::node::{Node, block_on, body, envelope};
use crate::{BindingSpec, Destination, QueueSpec};

fn matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        (["#", rest @ ..], _) => (0..=key.len()).any(|skipped| matches(rest, &key[skipped..])),
        ([wanted, rest @ ..], [word, more @ ..]) => {
            (*wanted == "*" || wanted == word) && matches(rest, more)
        }
        _ => pattern.is_empty() && key.is_empty(),
    }
}

/// The empty key has no words, so one empty word cannot be written.
fn words(random: &mut StdRng, choices: &[&'static str]) -> Vec<&'static str> {
    let words: Vec<_> = (0..random.random_range(0..5)).map(|_| pick(random, choices)).collect();
    if words == [""] { Vec::new() } else { words }
}

fn with_queues(count: usize) -> Node {
    let mut node = Node::start(|config| config.storage.message_cache_bytes = 1 << 20);
    for queue in 0..count {
        let spec = QueueSpec { name: queue.to_string().into(), ..QueueSpec::default() };
        block_on(node.session.declare_queue(spec)).unwrap();
    }
    node
}

fn binding(queue: usize, pattern: &[&str]) -> BindingSpec {
    BindingSpec {
        source: "amq.topic".into(),
        destination: Destination::Queue(queue.to_string().into()),
        key: pattern.join(".").as_bytes().into(),
        levels: None,
        arguments: TableBuf::default(),
    }
}

/// How many copies of a message with this key reach each queue.
fn route<const QUEUES: usize>(node: &mut Node, key: &[&str]) -> [usize; QUEUES] {
    let key = key.join(".");
    let envelope = Envelope { exchange: "amq.topic", ..envelope(&key, false, 1) };
    node.publish([Message::new(&envelope, &body(0, 4))]);
    std::array::from_fn(|queue| node.drain(&queue.to_string()).len())
}

#[test]
fn topics_match_as_a_plain_matcher_does_while_bindings_come_and_go() {
    let (mut node, mut random) = (with_queues(8), StdRng::seed_from_u64(1));
    let mut bound = Vec::new();
    for _ in 0..2000 {
        let new = (random.random_range(0..8), words(&mut random, &["a", "b", "", "*", "#", "a#"]));
        if !bound.contains(&new) {
            block_on(node.session.bind(binding(new.0, &new.1))).unwrap();
            bound.push(new);
        }
        if bound.len() > 20 {
            let (queue, pattern) = bound.swap_remove(random.random_range(0..bound.len()));
            block_on(node.session.unbind(binding(queue, &pattern))).unwrap();
        }
        let key = words(&mut random, &["a", "a", "b", "", "a#"]);
        let wants =
            |queue| usize::from(bound.iter().any(|it| it.0 == queue && matches(&it.1, &key)));
        assert_eq!(route::<8>(&mut node, &key), std::array::from_fn(wants), "{key:?} {bound:?}");
    }
}

#[test]
fn twelve_hashes_are_matched_against_sixty_words() {
    let mut node = with_queues(3);
    let patterns = [vec!["#"; 12], ["#", "a"].repeat(12), [&["#"; 12][..], &["b"]].concat()];
    for (queue, pattern) in patterns.iter().enumerate() {
        block_on(node.session.bind(binding(queue, pattern))).unwrap();
    }
    assert_eq!(route(&mut node, &["a"; 60]), [1, 1, 0]);
}
