//! What is committed of a stream: its segments, its latest chunks, and who waits for more.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering;
use std::task::Waker;

use foldhash::HashMap;

use super::segment::Mark;
use super::{Chunk, Context, Limits};

/// Readers that keep up are served from memory: this much for a stream, and for all of them.
const RECENT_BYTES: usize = 4 << 20;
const ALL_RECENT_BYTES: usize = 16 << 20;

/// What readers can see of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// That of the oldest record.
    pub first_offset: u64,
    /// That of the next record.
    pub next_offset: u64,
    /// The first offset of the last chunk.
    pub last_chunk: Option<u64>,
    /// The size of its segments.
    pub bytes: u64,
    /// How many readers it has.
    pub readers: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub(super) number: u64,
    pub(super) start: Mark,
    pub(super) len: u64,
}

#[derive(Default)]
pub(super) struct Shelf {
    pub(super) segments: VecDeque<Segment>,
    pub(super) next_offset: u64,
    pub(super) last_chunk: Option<u64>,
    /// That of the last chunk.
    pub(super) timestamp_ms: u64,
    pub(super) readers: usize,
    /// Ends at `next_offset`, and has no gaps.
    recent: VecDeque<Chunk>,
    recent_bytes: usize,
    has_grown: bool,
    pub(super) last_key: u64,
    pub(super) waiting_for_chunks: HashMap<u64, Waker>,
    pub(super) waiting_for_deletion: HashMap<u64, Waker>,
}

impl Shelf {
    pub(super) fn extent(&self) -> Extent {
        Extent {
            first_offset: self.segments.front().map_or(0, |first| first.start.offset),
            next_offset: self.next_offset,
            last_chunk: self.last_chunk,
            bytes: self.segments.iter().map(|segment| segment.len).sum(),
            readers: self.readers,
        }
    }

    /// Adds a segment, or notes that the last has grown.
    pub(super) fn put(&mut self, segment: Segment) {
        self.segments.pop_back_if(|last| last.number == segment.number);
        self.segments.push_back(segment);
    }

    /// Shows readers a chunk with records.
    pub(super) fn show(&mut self, chunk: Chunk, context: &Context) {
        (self.last_chunk, self.next_offset) = (Some(chunk.offsets().start), chunk.offsets().end);
        (self.timestamp_ms, self.has_grown) = (chunk.timestamp_ms(), true);
        self.recent_bytes += chunk.memory_bytes();
        context.cached_bytes.fetch_add(chunk.memory_bytes(), Ordering::Relaxed);
        self.recent.push_back(chunk);
        self.evict_while(context, |shelf| {
            shelf.readers == 0
                || shelf.recent_bytes > RECENT_BYTES
                || context.cached_bytes.load(Ordering::Relaxed) > ALL_RECENT_BYTES
        });
    }

    pub(super) fn find_recent(&self, offset: u64) -> Option<&Chunk> {
        let at = self.recent.partition_point(|chunk| chunk.offsets().end <= offset);
        self.recent.get(at).filter(|chunk| chunk.offsets().start <= offset)
    }

    pub(super) fn forget_recent(&mut self, context: &Context) {
        self.evict_while(context, |_| true);
        self.recent = VecDeque::new();
    }

    /// Frees the memory of a stream that has not grown since the last call.
    pub(super) fn rest(&mut self, context: &Context) {
        if !mem::take(&mut self.has_grown) {
            self.forget_recent(context);
        }
    }

    /// Takes out the segments that are past the limits, and returns their numbers. The one with
    /// the last record always stays.
    pub(super) fn trim(&mut self, limits: Limits, now_ms: u64) -> Vec<u64> {
        let (mut bytes, mut dropped) = (self.extent().bytes, Vec::new());
        let is_too_old =
            |at_ms| limits.max_age_ms.is_some_and(|age| now_ms.saturating_sub(age) > at_ms);
        while let Some(&Segment { start: next, .. }) = self.segments.get(1)
            && (next.offset < self.next_offset || next.offset == self.segments[0].start.offset)
            && (limits.max_bytes.is_some_and(|max| bytes > max) || is_too_old(next.timestamp_ms))
            && let Some(oldest) = self.segments.pop_front()
        {
            bytes -= oldest.len;
            dropped.push(oldest.number);
        }
        dropped
    }

    pub(super) fn take_all_wakers(&mut self) -> impl Iterator<Item = Waker> + use<> {
        let for_chunks = mem::take(&mut self.waiting_for_chunks).into_values();
        for_chunks.chain(mem::take(&mut self.waiting_for_deletion).into_values())
    }

    fn evict_while(&mut self, context: &Context, is_over: impl Fn(&Self) -> bool) {
        while is_over(self)
            && let Some(chunk) = self.recent.pop_front()
        {
            self.recent_bytes -= chunk.memory_bytes();
            context.cached_bytes.fetch_sub(chunk.memory_bytes(), Ordering::Relaxed);
        }
    }
}
