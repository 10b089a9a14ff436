//! Every block by lane and first sequence number. Its size follows the bytes stored divided by the
//! size of a block, not the number of messages.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use crate::Lane;
use crate::block::Block;
use crate::files::Kind;
use crate::payload::MAX_PLACES;

/// A lane, and the sequence number of a block's place zero.
pub(crate) type Key = (Lane, u64);

#[derive(Debug, Default)]
pub(crate) struct Index {
    pub(crate) blocks: BTreeMap<Key, Block>,
    /// Blocks whose row in the checkpoint is out of date.
    pub(crate) stale_rows: BTreeSet<Key>,
    /// Logged blocks of a lane never overlap. Spilled ones do, when old messages come back.
    overlapping: bool,
}

/// The blocks that hold the start of what a read wants, with only the wanted places alive.
pub(crate) struct Selection {
    pub(crate) blocks: Vec<(u64, Block)>,
    /// No wanted message below this is left out. `None` if none is left out at all.
    pub(crate) complete_below: Option<u64>,
}

impl Index {
    pub(crate) fn overlapping() -> Self {
        Self { overlapping: true, ..Self::default() }
    }

    pub(crate) fn lane(&self, lane: Lane) -> impl DoubleEndedIterator<Item = (&Key, &Block)> {
        self.blocks.range((lane, 0)..=(lane, u64::MAX))
    }

    pub(crate) fn settle(&mut self, lane: Lane, seqs: &Range<u64>) {
        let (keys, stale_rows) = (self.keys_reaching(lane, seqs), &mut self.stale_rows);
        let emptied = self.blocks.extract_if(keys, |key, block| {
            if block.live.remove(&places(key.1, seqs)) && block.kind() == Kind::Segment {
                stale_rows.insert(*key);
            }
            block.live.is_empty()
        });
        emptied.for_each(drop);
    }

    pub(crate) fn drop_queue(&mut self, queue: u64) {
        let keys = (Lane { queue, part: 0 }, 0)..=(Lane { queue, part: u64::MAX }, u64::MAX);
        let dropped = self.blocks.extract_if(keys, |_, _| true);
        let in_segments = dropped.filter(|(_, block)| block.kind() == Kind::Segment);
        self.stale_rows.extend(in_segments.map(|(key, _)| key));
    }

    /// Picks about `budget_bytes` of the blocks that hold `wanted`, whose ranges ascend.
    pub(crate) fn select(
        &self,
        lane: Lane,
        wanted: &[Range<u64>],
        budget_bytes: usize,
    ) -> Selection {
        let mut selection = Selection { blocks: Vec::new(), complete_below: None };
        let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return selection };
        let (mut bytes, mut lowest) = (0, u64::MAX);
        for (&(_, base), block) in
            self.blocks.range(self.keys_reaching(lane, &(first.start..last.end)))
        {
            let end = base + block.live.end();
            let near = wanted[wanted.partition_point(|seqs| seqs.end <= base)..].iter();
            let near = near.take_while(|seqs| seqs.start < end);
            let live = block.live.within(near.map(|seqs| places(base, seqs)));
            let Some(first_place) = live.iter().next() else { continue };
            // Going on while blocks overlap the lowest message guarantees progress.
            if bytes >= budget_bytes && base > lowest {
                selection.complete_below = Some(base);
                break;
            }
            lowest = lowest.min(base + u64::from(first_place));
            bytes += block.extent.len();
            selection.blocks.push((base, Block { extent: block.extent.clone(), live }));
        }
        selection
    }

    /// The keys of all blocks that may hold one of `seqs`.
    fn keys_reaching(&self, lane: Lane, seqs: &Range<u64>) -> RangeInclusive<Key> {
        let farthest = (lane, seqs.start.saturating_sub(MAX_PLACES - 1));
        let mut before = self.blocks.range(farthest..=(lane, seqs.start)).map(|(key, _)| *key);
        let from = if self.overlapping { before.next() } else { before.next_back() };
        from.unwrap_or((lane, seqs.start))..=(lane, seqs.end.saturating_sub(1).max(seqs.start))
    }
}

fn places(base: u64, seqs: &Range<u64>) -> Range<u64> {
    seqs.start.saturating_sub(base)..seqs.end.saturating_sub(base)
}
