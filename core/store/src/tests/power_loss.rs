//! Seeded changes, with the power cut at any write of the log, a checkpoint or a recovery.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const QUEUES: u64 = 4;

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    messages: BTreeMap<(u64, u64), Message>,
    facts: BTreeMap<Vec<u8>, Vec<u8>>,
}

fn lane(queue: u64) -> Lane {
    Lane { queue, part: 0 }
}

fn contents(store: &Store, recovered: &Recovered) -> Model {
    let mut model = Model { facts: recovered.facts.iter().cloned().collect(), ..Model::default() };
    for (lane, totals) in &recovered.lanes {
        let messages = read(store, *lane, totals.seqs.clone(), Position::default()).unwrap();
        let body_bytes = messages.iter().map(|(_, message)| message.body().len() as u64).sum();
        assert_eq!((totals.messages, totals.body_bytes), (messages.len() as u64, body_bytes));
        model.messages.extend(messages.into_iter().map(|(seq, it)| ((lane.queue, seq), it)));
    }
    model
}

/// Makes one atomic change to both the store and the model.
fn change(store: &Store, model: &mut Model, next_seq: &mut u64, random: &mut StdRng) -> Position {
    let _together = store.atomically();
    let queue = random.random_range(0..QUEUES);
    let key = vec![queue as u8, random.random_range(0..8)];
    match random.random_range(0..20) {
        0..10 => {
            let len = [8, 300, 2000, 20_000][random.random_range(0..4)];
            let seqs = *next_seq..*next_seq + random.random_range(1..4);
            let messages: Vec<_> = seqs.clone().map(|seq| message(seq, len)).collect();
            *next_seq = seqs.end;
            let queues = if random.random() { queue..QUEUES } else { queue..queue + 1 };
            queues.fold(Position::default(), |_, queue| {
                model.messages.extend(seqs.clone().map(|seq| (queue, seq)).zip(messages.clone()));
                store.enqueue(lane(queue), seqs.start, &messages, true)
            })
        }
        10..16 => {
            let start = random.random_range(0..=*next_seq);
            let seqs = start..start + random.random_range(1..40);
            model.messages.retain(|key, _| key.0 != queue || !seqs.contains(&key.1));
            store.settle(lane(queue), Some(seqs))
        }
        16 => {
            model.messages.retain(|key, _| key.0 != queue);
            model.facts.retain(|fact, _| fact[0] != key[0]);
            store.drop_queue(queue);
            store.remove_facts(&key[..1])
        }
        17 => {
            model.facts.remove(&key);
            store.remove_fact(&key)
        }
        _ => {
            model.facts.insert(key.clone(), next_seq.to_le_bytes().into());
            store.put_fact(&key, &next_seq.to_le_bytes())
        }
    }
}

/// Whether every recovery gave a state at or after the last commit.
fn survives(seed: u64, syncs_work: bool) -> bool {
    let mut random = StdRng::seed_from_u64(seed);
    let mut disk = SimulatedDisk::default();
    let mut possible = vec![Model::default()];
    let mut next_seq = 0;
    for _ in 0..5 {
        if random.random_ratio(1, 3) {
            disk.lose_power_after(random.random_range(0..20));
            open(&disk).ok();
            disk = disk.after_power_loss(random.random());
        }
        let Ok((store, recovered)) = open(&disk).inspect_err(|error| eprintln!("{error}")) else {
            return false;
        };
        let mut model = contents(&store, &recovered);
        if !possible.contains(&model) {
            return false;
        }
        possible = vec![model.clone()];
        disk.lose_power_after(random.random_range(0..300));
        if !syncs_work {
            disk.ignore_syncs();
        }
        for _ in 0..150 {
            let position = change(&store, &mut model, &mut next_seq, &mut random);
            possible.push(model.clone());
            if random.random() {
                let Ok(()) = wait(&store, position) else { break };
                possible = vec![model.clone()];
            }
        }
        disk = disk.after_power_loss(random.random());
    }
    true
}

#[test]
fn recovery_gives_exactly_the_changes_up_to_some_point_after_the_last_commit() {
    let seeds = std::env::var("WARREN_SEEDS").map_or(25, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(|seed| assert!(survives(seed, true), "seed {seed}"));
}

#[test]
fn the_check_fails_when_syncs_do_nothing() {
    let fails = |seed| !std::panic::catch_unwind(|| survives(seed, false)).unwrap_or(false);
    assert!((0..25).any(fails));
}
