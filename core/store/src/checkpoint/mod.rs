//! A checkpoint: copy what is still alive in old logs to a segment, then commit the index's
//! changed rows and the changed facts to the database. After that the logs can be reused.
//!
//! The rows may already reflect settlements from a later log. That is safe, because the index
//! learns only what is synced, and settling twice changes nothing.

pub(crate) mod database;
pub(crate) mod keeper;
mod plan;
mod segment;

use std::mem;
use std::sync::Arc;

use crate::StoreError;
use crate::block::{Block, Extent, Places};
use crate::files::{DataFile, Kind, worth_compacting};
use crate::index::{Index, Key};
use crate::log::record::Carryover;
use crate::store::Shared;
use database::{Database, Row};
use plan::Move;

/// The database, and the segments that its rows point into.
pub(crate) struct Checkpoint {
    pub(crate) database: Database,
    pub(crate) segments: Vec<Arc<DataFile>>,
    pub(crate) next_segment: u64,
    /// The last log that is no longer needed.
    pub(crate) generation: u64,
}

/// Blocks that have been copied to a synced segment, which nothing refers to yet.
pub(crate) struct Copied(Vec<(Move, Arc<Extent>)>);

impl Checkpoint {
    /// Copies the live blocks of the logs up to `generation`, and those of the emptiest segments.
    /// A failure changes nothing, so it may be tried again.
    pub(crate) fn copy(
        &mut self,
        shared: &Shared,
        generation: u64,
        carryover: &Carryover,
    ) -> Result<Copied, StoreError> {
        let compacted = self.segments_to_compact(shared);
        let moves = plan::plan(&shared.index.lock(), generation, &carryover.lanes, &compacted);
        if moves.is_empty() {
            return Ok(Copied(Vec::new()));
        }
        let segment = DataFile::new(Kind::Segment, self.next_segment);
        self.next_segment += 1;
        self.segments.push(segment.clone());
        let extents = segment::write(&shared.files, &segment, &moves)?;
        Ok(Copied(moves.into_iter().zip(extents).collect()))
    }

    /// Points the index and the database at the copies.
    pub(crate) fn commit(
        &mut self,
        shared: &Shared,
        generation: u64,
        carryover: &Carryover,
        copied: Copied,
    ) -> Result<(), StoreError> {
        let rows = {
            let index = &mut *shared.index.lock();
            copied.0.iter().for_each(|(moved, extent)| install(index, moved, extent));
            take_stale_rows(index)
        };
        shared.sync_what_was_indexed(generation)?;
        self.database.commit(generation, &rows, carryover.facts())?;
        self.generation = generation;
        // Only now may the files that the blocks came from go.
        drop(copied);
        Ok(())
    }

    pub(crate) fn segments_to_compact(&self, shared: &Shared) -> Vec<u64> {
        worth_compacting(&self.segments, shared.options.log_file_bytes)
    }

    /// Deletes segments whose messages are all settled. Rows may still point into them, but the
    /// log holds the settlements that empty those rows.
    pub(crate) fn remove_unused_segments(&mut self, shared: &Shared) -> Result<(), StoreError> {
        let mut unused: Vec<_> = self.segments.extract_if(.., |file| file.is_unused()).collect();
        if !unused.is_empty() {
            shared.sync_what_was_indexed(self.generation)?;
            shared.files.remove_unused(&mut unused);
        }
        Ok(())
    }
}

/// Replaces the sources of a move, as far as they are still alive, with one block.
fn install(index: &mut Index, moved: &Move, extent: &Arc<Extent>) {
    let mut live = Places::default();
    for (base, _) in &moved.sources {
        let Some(current) = index.blocks.remove(&(moved.lane, *base)) else { continue };
        let shift = (base - moved.base()) as u16;
        current.live.iter().for_each(|place| live.insert(place + shift));
        if current.kind() == Kind::Segment {
            index.stale_rows.insert((moved.lane, *base));
        }
    }
    if !live.is_empty() {
        index.blocks.insert((moved.lane, moved.base()), Block { extent: extent.clone(), live });
        index.stale_rows.insert((moved.lane, moved.base()));
    }
}

fn take_stale_rows(index: &mut Index) -> Vec<(Key, Option<Row>)> {
    let stale = mem::take(&mut index.stale_rows).into_iter();
    stale.map(|key| (key, index.blocks.get(&key).map(Row::of))).collect()
}
