//! Chooses the blocks that a checkpoint copies, and which of them it joins.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use foldhash::HashSet;

use crate::Lane;
use crate::block::Block;
use crate::files::Kind;
use crate::index::{Index, Key};
use crate::payload::{FULL_BYTES, MAX_PLACES, WORTH_SHARING_BYTES};

/// A slow queue gains a small block at each checkpoint. They are joined once there are this many.
const SMALL_BLOCKS_TO_JOIN: usize = 4;

/// A block in the middle of a lane is rewritten once less than this share of it is alive.
const SPARSE_ONE_IN: u32 = 4;

/// Neighbouring blocks of one lane that become one block in the new segment.
pub(super) struct Move {
    pub(super) lane: Lane,
    /// Each block with its first sequence number.
    pub(super) sources: Vec<(u64, Block)>,
    pub(super) source_bytes: usize,
    /// Other lanes may make the very same move.
    pub(super) shared: bool,
}

impl Move {
    pub(super) fn base(&self) -> u64 {
        self.sources[0].0
    }

    fn can_take(&self, index: &Index, key: Key, block: &Block) -> bool {
        let (last_base, last) = &self.sources[self.sources.len() - 1];
        let mut after_last = index.blocks.range((Excluded((self.lane, *last_base)), Unbounded));
        self.lane == key.0
            && self.source_bytes < FULL_BYTES
            && key.1 + block.live.end() - self.base() <= MAX_PLACES
            && !self.would_end_sharing(last, block)
            && after_last.next().is_some_and(|(next, _)| *next == key)
    }

    /// Lanes share a copy only if they make the same move. So large shared blocks stay alone, and
    /// small ones are cut at fixed offsets of the log, whichever block each lane starts at.
    fn would_end_sharing(&self, last: &Block, next: &Block) -> bool {
        let is_large = |block: &Block| block.extent.len() >= WORTH_SHARING_BYTES;
        let window = |block: &Block| block.extent.offset / FULL_BYTES as u64;
        let in_log = last.kind() == Kind::Log;
        (self.shared && is_large(last))
            || (next.is_shared() && (is_large(next) || (in_log && window(last) != window(next))))
    }
}

/// Plans to move all blocks out of the logs up to `generation` and the `compacted` segments.
pub(super) fn plan(
    index: &Index,
    generation: u64,
    logged_lanes: &HashSet<Lane>,
    compacted: &[u64],
) -> Vec<Move> {
    let mut chosen = BTreeSet::new();
    for lane in logged_lanes {
        choose_tail(index, *lane, generation, &mut chosen);
    }
    chosen.extend(index.stale_rows.iter().filter(|key| is_sparse(index, key)));
    if !compacted.is_empty() {
        let compacted: HashSet<_> =
            compacted.iter().map(|number| (Kind::Segment, *number)).collect();
        let inside =
            index.blocks.iter().filter(|(_, block)| compacted.contains(&block.extent.file_id()));
        chosen.extend(inside.map(|(key, _)| key));
    }

    let mut moves: Vec<Move> = Vec::new();
    for key in chosen {
        let block = &index.blocks[&key];
        if !moves.last().is_some_and(|last| last.can_take(index, key, block)) {
            moves.push(Move { lane: key.0, sources: Vec::new(), source_bytes: 0, shared: false });
        }
        let last = moves.len() - 1;
        moves[last].shared |= block.is_shared();
        moves[last].source_bytes += block.extent.len();
        moves[last].sources.push((key.1, block.clone()));
    }
    moves
}

/// Chooses a lane's blocks in the old logs, and the small ones just before them.
fn choose_tail(index: &Index, lane: Lane, generation: u64, chosen: &mut BTreeSet<Key>) {
    let mut newest_first = index.lane(lane).rev().peekable();
    let mut logged_end = None;
    while let Some((key, block)) = newest_first.next_if(|(_, block)| block.kind() == Kind::Log) {
        if block.extent.file.number <= generation {
            chosen.insert(*key);
            logged_end = Some(key.1);
        }
    }
    let Some(logged_end) = logged_end else { return };
    let joinable = |(key, block): &(&Key, &Block)| {
        block.extent.len() < WORTH_SHARING_BYTES && logged_end - key.1 < MAX_PLACES
    };
    let small: Vec<Key> = newest_first.take_while(joinable).map(|(key, _)| *key).collect();
    if small.len() >= SMALL_BLOCKS_TO_JOIN {
        chosen.extend(small);
    }
}

/// A lane's first block is left alone: it is being drained, and will soon be gone.
fn is_sparse(index: &Index, key: &Key) -> bool {
    let mostly_dead = |block: &Block| {
        !block.is_shared()
            && block.live.count() * SPARSE_ONE_IN < block.extent.summary.messages.into()
    };
    index.blocks.get(key).is_some_and(mostly_dead)
        && index.lane(key.0).next().is_some_and(|(first, _)| first != key)
}
