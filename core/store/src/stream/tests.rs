//! Streams on a simulated disk.

use std::path::Path;
use std::sync::Arc;
use std::task::Poll;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use warren_message::wire;

use super::*;
use crate::disk::{Access, Disk, SimulatedDisk};
use crate::tests::{block_on, open, wait};
use crate::{Position, Store};

const SMALL: Limits =
    Limits { segment_bytes: 20_000, max_bytes: None, max_age_ms: None, filter_bytes: 16 };

fn boot(disk: &SimulatedDisk, limits: Limits) -> (Store, Arc<StreamLog>) {
    let store = open(disk).unwrap().0;
    let stream = store.streams().claim(1, limits);
    (store, stream)
}

fn record(offset: u64, len: usize) -> Vec<u8> {
    offset.to_be_bytes().repeat(len / 8)
}

/// The publisher "p" sends each record with its offset as the id, at a time of that number.
fn publish(stream: &Arc<StreamLog>, offsets: std::ops::Range<u64>, len: usize) -> Position {
    stream.append(offsets.end, Some(&"p".into()), 0, |appender| {
        offsets.for_each(|at| appender.push(at, Entry::Record(&record(at, len)), None));
    })
}

/// The offsets up to the stream's end, after checking that each record is the right one.
fn read(stream: &Arc<StreamLog>, start: Start, selector: Selector) -> Result<Vec<u64>, Ended> {
    let (mut reader, mut offsets) = (stream.read(start, selector), Vec::new());
    while let Some(chunk) = block_on(|waker| match reader.poll_chunk(waker) {
        Poll::Pending if !reader.is_loading() => Poll::Ready(None),
        other => other.map(Some),
    }) {
        let chunk = chunk?;
        let mut entries = wire::Reader(chunk.entries());
        for offset in chunk.offsets() {
            let payload = Entry::read(&mut entries).unwrap().payload();
            assert_eq!(payload, record(offset, payload.len()));
            offsets.push(offset);
        }
    }
    Ok(offsets)
}

fn first(stream: &Arc<StreamLog>, start: Start) -> Option<u64> {
    read(stream, start, Selector::default()).unwrap().first().copied()
}

fn files(disk: &SimulatedDisk) -> Vec<String> {
    disk.list(Path::new("/data/streams")).unwrap()
}

/// Whether all that was confirmed came through three losses of power.
fn survives(seed: u64, ignore_syncs: bool) -> bool {
    let (mut random, mut disk) = (StdRng::seed_from_u64(seed), SimulatedDisk::default());
    let limits = if seed.is_multiple_of(8) { Limits::default() } else { SMALL };
    let (mut confirmed, max_len) = (0, if limits == SMALL { 2_000 } else { 40_000 });
    for _ in 0..4 {
        let Ok((store, _)) = open(&disk) else { return false };
        let stream = store.streams().claim(1, limits);
        let kept = read(&stream, Start::First, Selector::default()).unwrap_or_default();
        let mut next = kept.len() as u64;
        if next < confirmed || stream.stored_offset("c").0.unwrap_or(0) < confirmed {
            return false;
        }
        assert_eq!(kept, Vec::from_iter(0..next), "seed {seed}");
        assert_eq!(stream.sequence("p").0, next.checked_sub(1), "seed {seed}");
        disk.lose_power_after(random.random_range(0..40));
        if ignore_syncs {
            disk.ignore_syncs();
        }
        loop {
            let from = next.saturating_sub(2);
            next += random.random_range(1..12);
            publish(&stream, from..next, random.random_range(0..max_len));
            if wait(&store, stream.store_offset(next, &"c".into(), next)).is_err() {
                break;
            }
            confirmed = next;
        }
        drop(store);
        disk = disk.after_power_loss(random.random());
    }
    true
}

#[test]
fn confirmed_records_sequences_and_offsets_survive_a_loss_of_power_at_any_write() {
    (0..64).for_each(|seed| assert!(survives(seed, false), "seed {seed}"));
}

#[test]
fn without_syncs_a_loss_of_power_is_noticed() {
    assert!(!(1..8).all(|seed| std::panic::catch_unwind(|| survives(seed, true)).unwrap_or(false)));
}

#[test]
fn readers_see_nothing_before_its_sync() {
    let disk = SimulatedDisk::default();
    let (store, stream) = boot(&disk, SMALL);
    wait(&store, publish(&stream, 0..1, 8)).unwrap();
    disk.hold_syncs(true);
    let position = publish(&stream, 1..2, 8);
    assert_eq!(read(&stream, Start::First, Selector::default()), Ok(vec![0]));
    assert!(!store.is_committed(position));
    disk.hold_syncs(false);
    wait(&store, position).unwrap();
    assert_eq!(read(&stream, Start::First, Selector::default()), Ok(vec![0, 1]));
}

#[test]
fn every_start_finds_its_chunk_before_and_after_a_restart() {
    let (disk, limits) = (SimulatedDisk::default(), Limits { segment_bytes: 2_500_000, ..SMALL });
    let (mut store, mut stream) = boot(&disk, limits);
    (0..60).for_each(|at| wait(&store, publish(&stream, at * 10..at * 10 + 10, 10_000)).unwrap());
    for _ in 0..2 {
        let starts =
            [Start::First, Start::Last, Start::Offset(257), Start::Time(375), Start::Time(0)];
        assert_eq!(starts.map(|start| first(&stream, start).unwrap()), [0, 590, 250, 370, 0]);
        for start in [Start::Next, Start::Offset(u64::MAX), Start::Time(601)] {
            assert_eq!(first(&stream, start), None);
        }
        drop(store);
        (store, stream) = boot(&disk, limits);
    }
}

#[test]
fn retention_drops_whole_segments_by_size_and_age_and_keeps_the_tracking() {
    let disk = SimulatedDisk::default();
    let (store, stream) = boot(&disk, Limits { max_bytes: Some(100_000), ..SMALL });
    stream.store_offset(0, &"c".into(), 7);
    let mut overtaken = stream.read(Start::First, Selector::default());
    (0..50).for_each(|at| wait(&store, publish(&stream, at..at + 1, 10_000)).unwrap());
    assert!((40..48).contains(&first(&stream, Start::Offset(0)).unwrap()));
    assert!(block_on(|waker| overtaken.poll_chunk(waker)).is_ok());
    stream.set_limits(Limits { max_age_ms: Some(1_000), ..SMALL });
    store.streams().sweep(1_047);
    drop(store);
    let (_store, stream) = boot(&disk, SMALL);
    assert_eq!((first(&stream, Start::First), files(&disk).len()), (Some(46), 2));
    assert_eq!((stream.stored_offset("c").0, stream.sequence("p").0), (Some(7), Some(49)));
}

#[test]
fn a_selector_skips_chunks_without_its_values() {
    let (store, stream) = boot(&SimulatedDisk::default(), SMALL);
    for (at, value) in (0..).zip([Some("red"), Some("blue"), None, Some("red")]) {
        let position = stream.append(0, None, 0, |appender| {
            appender.push(0, Entry::Record(&record(at, 8)), value.map(str::as_bytes));
        });
        wait(&store, position).unwrap();
    }
    let red = |unfiltered| read(&stream, Start::First, Selector::new([&b"red"[..]], unfiltered));
    assert_eq!((red(false), red(true)), (Ok(vec![0, 3]), Ok(vec![0, 2, 3])));
}

#[test]
fn one_position_commits_many_streams() {
    let disk = SimulatedDisk::default();
    let store = open(&disk).unwrap().0;
    let streams: Vec<_> = (0..20).map(|id| store.streams().claim(id, SMALL)).collect();
    let whole = store.atomically();
    let position = streams.iter().map(|stream| publish(stream, 0..3, 8)).max().unwrap();
    drop(whole);
    wait(&store, position).unwrap();
    assert!(streams.iter().all(|stream| stream.extent().next_offset == 3));
}

#[test]
fn damage_ends_a_reader_and_is_never_delivered() {
    let disk = SimulatedDisk::default();
    let (store, stream) = boot(&disk, SMALL);
    (0..9).for_each(|at| wait(&store, publish(&stream, at..at + 1, 2_400)).unwrap());
    wait(&store, publish(&stream, 9..10, 8)).unwrap();
    let path = Path::new("/data/streams").join(&files(&disk)[0]);
    for at in [25_000, 9_000] {
        disk.open(&path, Access::Cached).unwrap().write_at(at, b"x").unwrap();
        assert_eq!(read(&stream, Start::First, Selector::default()), Err(Ended));
    }
}

#[test]
fn deleted_and_unclaimed_streams_leave_no_files() {
    let disk = SimulatedDisk::default();
    let (store, stream) = boot(&disk, SMALL);
    publish(&stream, 0..1, 8);
    wait(&store, publish(&store.streams().claim(2, SMALL), 0..1, 8)).unwrap();
    stream.delete();
    assert_eq!(read(&stream, Start::First, Selector::default()), Err(Ended));
    drop(store);
    assert_eq!(files(&disk).len(), 1);
    open(&disk).unwrap().0.streams().remove_unclaimed().unwrap();
    assert!(files(&disk).is_empty());
}
