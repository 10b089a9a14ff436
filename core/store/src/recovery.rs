//! Boot: load the checkpoint, replay the logs after it, and take a new checkpoint.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use warren_message::Message;

use crate::block::{Block, Extent};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::database::Database;
use crate::disk::{AlignedBuf, PAGE};
use crate::error::AtPath;
use crate::files::{self, CONTENTS_START, DataFile, Kind};
use crate::log::batch::{Address, HEADER_LEN, StoredBatch};
use crate::log::record::Carryover;
use crate::store::Shared;
use crate::{Lane, StoreError, payload};

/// A key and its value.
pub type Fact = (Vec<u8>, Vec<u8>);

/// What the store held when it opened.
#[derive(Debug, Default)]
pub struct Recovered {
    /// Every key and value, ordered by key.
    pub facts: Vec<Fact>,
    /// Every lane that holds a message.
    pub lanes: BTreeMap<Lane, RecoveredLane>,
}

/// The messages of a lane that were never settled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecoveredLane {
    /// They all lie in this range, which may have holes. New messages are numbered from its end.
    pub seqs: Range<u64>,
    /// How many there are.
    pub messages: u64,
    /// The size of their bodies.
    pub body_bytes: u64,
}

pub(crate) struct Recovery {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) salt: u64,
    pub(crate) old_logs: Vec<u64>,
    pub(crate) recovered: Recovered,
}

pub(crate) fn recover(shared: &Shared) -> Result<Recovery, StoreError> {
    let files = &shared.files;
    for dir in Kind::ALL.map(|kind| files.dir(kind)) {
        files.disk.create_dir(&dir).at(&dir)?;
    }
    let (database, header) = Database::open(files)?;
    let segments = load_rows(shared, &database)?;

    let old_logs = files.list(Kind::Log)?;
    let unreplaced = &old_logs[old_logs.partition_point(|log| *log <= header.generation)..];
    let carryover = replay(shared, header.salt, header.generation, unreplaced)?;

    let on_disk = files.list(Kind::Segment)?;
    let last_segment = segments.keys().chain(&on_disk).max().copied().unwrap_or(0);
    let segments = reconcile_segments(shared, segments, &on_disk)?;
    for spill in files.list(Kind::Spill)? {
        files.remove(Kind::Spill, spill)?;
    }

    let (next_segment, generation) = (last_segment + 1, header.generation);
    let mut checkpoint = Checkpoint { database, segments, next_segment, generation };
    if let Some(&generation) = unreplaced.last() {
        let copied = checkpoint.copy(shared, generation, &carryover)?;
        checkpoint.commit(shared, generation, &carryover, copied)?;
    }
    let recovered =
        Recovered { facts: checkpoint.database.facts()?, lanes: measure_lanes(shared)? };
    Ok(Recovery { checkpoint, salt: header.salt, old_logs, recovered })
}

fn load_rows(
    shared: &Shared,
    database: &Database,
) -> Result<BTreeMap<u64, Arc<DataFile>>, StoreError> {
    let index = &mut *shared.index.lock();
    let mut segments = BTreeMap::new();
    let mut extents: HashMap<(u64, u64), Weak<Extent>> = HashMap::default();
    database.for_each_row(|key, row| {
        let file = segments
            .entry(row.segment)
            .or_insert_with(|| DataFile::new(Kind::Segment, row.segment));
        let known = extents.entry((row.segment, row.offset)).or_default();
        let extent = known.upgrade();
        let extent =
            extent.unwrap_or_else(|| Extent::new(file, row.offset, row.checksum, row.summary));
        *known = Arc::downgrade(&extent);
        index.blocks.insert(key, Block { extent, live: row.live });
    })?;
    Ok(segments)
}

/// Applies every whole batch up to the first that is not. That one is a torn tail, unless a later
/// batch says that it had been synced.
fn replay(
    shared: &Shared,
    salt: u64,
    replaced: u64,
    logs: &[u64],
) -> Result<Carryover, StoreError> {
    let files = &shared.files;
    let mut carryover = Carryover::default();
    let mut contents = AlignedBuf::default();
    let mut ends: Vec<Address> = Vec::new();
    for (generation, &found) in (replaced + 1..).zip(logs) {
        let path = files.path(Kind::Log, generation);
        if found != generation {
            return Err(StoreError::Missing { path });
        }
        let file = files.open(Kind::Log, generation)?;
        contents.resize((file.size().at(&path)? as usize).next_multiple_of(PAGE));
        let len = file.read_at(0, &mut contents).at(&path)?;
        files::check_format(&path, &contents[..len])?;
        // After a mere crash of the process, what is read here may not be on disk yet.
        file.sync().at(&path)?;

        let data = DataFile::new(Kind::Log, generation);
        let mut at = Address { generation, offset: CONTENTS_START };
        ends.push(at);
        while let Some(bytes) = contents[..len].get(at.offset as usize..) {
            let Some(batch) = StoredBatch::read(salt, at, bytes) else {
                at.offset += PAGE as u64;
                continue;
            };
            let end = ends.iter().find(|end| end.generation == batch.synced.generation);
            if let Some(end) = end.filter(|end| **end < batch.synced) {
                return Err(damaged(shared, *end, "a batch that was synced fails its checksum"));
            }
            let follows_last = ends.pop_if(|end| *end == at).is_some();
            if follows_last {
                let (offset, index) = (at.offset + HEADER_LEN as u64, &mut shared.index.lock());
                let applied = carryover.apply(batch.records, &data, offset, index);
                applied.ok_or_else(|| damaged(shared, at, "a record cannot be read"))?;
            }
            at.offset += batch.len_on_disk();
            ends.extend(follows_last.then_some(at));
        }
    }
    Ok(carryover)
}

fn damaged(shared: &Shared, at: Address, what: &'static str) -> StoreError {
    StoreError::Corrupt {
        path: shared.files.path(Kind::Log, at.generation),
        offset: at.offset,
        what,
    }
}

/// Checks that each segment in use exists, and deletes the others.
fn reconcile_segments(
    shared: &Shared,
    mut segments: BTreeMap<u64, Arc<DataFile>>,
    on_disk: &[u64],
) -> Result<Vec<Arc<DataFile>>, StoreError> {
    let files = &shared.files;
    segments.retain(|_, segment| !segment.is_unused());
    if let Some(missing) = segments.keys().find(|number| on_disk.binary_search(number).is_err()) {
        return Err(StoreError::Missing { path: files.path(Kind::Segment, *missing) });
    }
    for number in on_disk {
        let Some(segment) = segments.get(number) else {
            files.remove(Kind::Segment, *number)?;
            continue;
        };
        let size = files.open(Kind::Segment, *number)?.size();
        let size = size.at(&files.path(Kind::Segment, *number))?;
        segment.written_bytes.store(size, std::sync::atomic::Ordering::Relaxed);
    }
    Ok(segments.into_values().collect())
}

/// Only blocks that are partly settled have to be read.
fn measure_lanes(shared: &Shared) -> Result<BTreeMap<Lane, RecoveredLane>, StoreError> {
    let index = shared.index.lock();
    let mut lanes: BTreeMap<Lane, RecoveredLane> = BTreeMap::new();
    let mut partial = Vec::new();
    for (&(lane, base), block) in &index.blocks {
        let first = || RecoveredLane { seqs: base..base, ..RecoveredLane::default() };
        let totals = lanes.entry(lane).or_insert_with(first);
        totals.seqs.end = base + block.live.end();
        totals.messages += u64::from(block.live.count());
        if block.live.count() == block.extent.summary.messages.into() {
            totals.body_bytes += u64::from(block.extent.summary.body_bytes);
        } else {
            partial.push((lane, block));
        }
    }
    let extents: Vec<_> = partial.iter().map(|(_, block)| &*block.extent).collect();
    shared.files.read(&extents, |at, bytes| {
        let (lane, block) = partial[at];
        for (_, stored) in payload::entries(bytes).filter(|(place, _)| block.live.contains(*place))
        {
            lanes.get_mut(&lane)?.body_bytes += Message::stored_body_len(stored)? as u64;
        }
        Some(())
    })?;
    Ok(lanes)
}
