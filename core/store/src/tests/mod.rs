//! The store as a whole, on a simulated disk.

mod power_loss;
mod space;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};

use warren_message::{Envelope, Message};

use crate::disk::{Access, Disk, SimulatedDisk};
use crate::{Lane, LoadRequest, Options, Position, Recovered, Store, StoreError};

const OPTIONS: Options = Options { sync: true, log_file_bytes: 64 << 10 };
const LANE: Lane = Lane { queue: 1, part: 0 };

pub(crate) fn open(disk: &SimulatedDisk) -> Result<(Store, Recovered), StoreError> {
    Store::open(Arc::new(disk.clone()), Path::new("/data"), OPTIONS)
}

fn message(seq: u64, len: usize) -> Message {
    let body: Vec<u8> = seq.to_le_bytes().into_iter().cycle().take(len).collect();
    Message::new(&Envelope::default(), &body)
}

pub(crate) fn wait(store: &Store, position: Position) -> Result<(), StoreError> {
    block_on(|waker| store.poll_committed(position, waker))
}

pub(crate) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match poll(&waker) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}

fn read(
    store: &Store,
    lane: Lane,
    mut seqs: Range<u64>,
    logged_at: Position,
) -> Result<Vec<(u64, Message)>, StoreError> {
    let mut messages = Vec::new();
    while !seqs.is_empty() {
        let (reply, replied) = mpsc::channel();
        let request = LoadRequest {
            lane,
            wanted: vec![seqs.clone()],
            budget_bytes: 8 << 10,
            logged_at,
            settled_at: Position::default(),
        };
        store.load(request, move |_, loaded| reply.send(loaded).unwrap());
        let loaded = replied.recv().unwrap()?;
        assert!(loaded.complete_below > seqs.start);
        seqs.start = loaded.complete_below;
        messages.extend(loaded.messages);
    }
    Ok(messages)
}

fn flip_byte(disk: &SimulatedDisk, dir: &str, offset: u64) {
    let dir = Path::new("/data").join(dir);
    let file = disk.open(&dir.join(&disk.list(&dir).unwrap()[0]), Access::Cached).unwrap();
    let mut byte = [0];
    file.read_at(offset, &mut byte).unwrap();
    file.write_at(offset, &[!byte[0]]).unwrap();
}

#[test]
fn nothing_is_committed_before_its_sync_returns() {
    let disk = SimulatedDisk::default();
    let (store, _) = open(&disk).unwrap();
    wait(&store, store.put_fact(b"warm", b"")).unwrap();
    disk.hold_syncs(true);
    let position = store.enqueue(LANE, 0, &[message(0, 100)], false);
    assert!(store.poll_committed(position, Waker::noop()).is_pending());
    let log = disk.open(Path::new("/data/log/000000000001"), Access::Cached).unwrap();
    let mut header = [0; 12];
    while header == [0; 12] {
        log.read_at(8192, &mut header).unwrap();
    }
    assert!(!store.is_committed(position));
    disk.hold_syncs(false);
    wait(&store, position).unwrap();
}

#[test]
fn a_failed_sync_is_never_confirmed() {
    let disk = SimulatedDisk::default();
    let (store, _) = open(&disk).unwrap();
    wait(&store, store.put_fact(b"warm", b"")).unwrap();
    disk.lose_power_after(1);
    assert!(wait(&store, store.put_fact(b"lost", b"")).is_err());
    assert!(wait(&store, store.put_fact(b"later", b"")).is_err());
    assert!(store.close().is_err());
}

#[test]
fn damage_to_a_synced_batch_is_named_and_not_taken_for_a_torn_tail() {
    let disk = SimulatedDisk::default();
    let (store, _) = open(&disk).unwrap();
    for seq in 0..3 {
        wait(&store, store.enqueue(LANE, seq, &[message(seq, 100)], false)).unwrap();
    }
    let disk = disk.after_power_loss(0);
    flip_byte(&disk, "log", 8192 + 50);
    assert!(matches!(open(&disk), Err(StoreError::Corrupt { offset: 8192, .. })));
}

#[test]
fn damage_to_a_segment_is_named_and_never_returned() {
    let disk = SimulatedDisk::default();
    open(&disk).unwrap().0.enqueue(LANE, 0, &[message(0, 100)], false);
    flip_byte(&disk, "segments", 4096 + 50);
    let (store, _) = open(&disk).unwrap();
    let result = read(&store, LANE, 0..1, Position::default());
    assert!(matches!(result, Err(StoreError::Corrupt { offset: 4096, .. })));
}

#[test]
fn a_missing_file_or_a_newer_format_stops_the_boot() {
    let disk = SimulatedDisk::default();
    open(&disk).unwrap().0.enqueue(LANE, 0, &[message(0, 100)], false);
    for file in ["/data/segments/000000000001", "/data/checkpoint.redb"] {
        let copy = disk.after_power_loss(0);
        copy.remove(Path::new(file)).unwrap();
        assert!(
            matches!(open(&copy), Err(StoreError::Missing { path }) if path == Path::new(file))
        );
    }
    let copy = disk.after_power_loss(0);
    flip_byte(&copy, "log", 8);
    assert!(matches!(open(&copy), Err(StoreError::NewerFormat { found: 254, .. })));
}

#[test]
fn logged_and_spilled_messages_read_back_as_one_sequence() {
    let (store, _) = open(&SimulatedDisk::default()).unwrap();
    let all: Vec<_> = (0..3000).map(|seq| (seq, message(seq, 200))).collect();
    let mut logged_at = Position::default();
    for (seq, message) in all.iter().step_by(3) {
        logged_at = store.enqueue(LANE, *seq, std::slice::from_ref(message), false);
    }
    // The later spill holds older messages, so the blocks overlap.
    for skip in [2, 1] {
        store.spill(LANE, all.iter().skip(skip).step_by(3).cloned().collect());
    }
    assert_eq!(read(&store, LANE, 0..3000, logged_at).unwrap(), all);
    store.settle_spilled(LANE, vec![0..1500, 1500..3000]);
    assert_eq!(read(&store, LANE, 0..3000, logged_at).unwrap().len(), 1000);
}
