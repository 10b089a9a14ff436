//! The thread that reads streams back, and deletes their files.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::reader::{Cursor, Load, Place};
use super::segment::{self, Mark, SegmentFiles};
use super::shelf::Segment;
use super::{Chunk, Context, Desk, StreamLog};
use crate::disk::Access;
use crate::{Position, StoreError};

pub(super) enum Job {
    Load(Arc<StreamLog>, Cursor, Arc<Load>),
    Remove { stream: u64, segments: Vec<u64> },
    Delete(Arc<StreamLog>, Position),
    Sweep { now_ms: u64 },
    Stop,
}

pub(crate) fn run(Desk(context, jobs): Desk) {
    for job in jobs {
        let done = match job {
            Job::Load(stream, cursor, load) => {
                load.finish(stream.load(cursor));
                Ok(())
            }
            Job::Remove { stream, segments } => context.remove(stream, &segments),
            Job::Delete(stream, position) => {
                context.log.wait_indexed(position).and_then(|()| stream.remove_files())
            }
            Job::Sweep { now_ms } => context.sweep(now_ms),
            Job::Stop => return,
        };
        if let Err(error) = done {
            tracing::warn!("could not delete a file that is no longer needed: {error}");
        }
    }
}

impl Context {
    fn remove(&self, stream: u64, segments: &[u64]) -> Result<(), StoreError> {
        // One at a time, so that a crash leaves no gap.
        segments.iter().try_for_each(|&number| {
            SegmentFiles { files: &self.files, stream, number }.remove()?;
            segment::sync_dir(&self.files)
        })
    }

    fn sweep(&self, now_ms: u64) -> Result<(), StoreError> {
        let mut known = self.streams.lock();
        known.retain(|stream| stream.strong_count() > 0);
        let streams: Vec<_> = known.iter().filter_map(Weak::upgrade).collect();
        drop(known);
        streams.iter().try_for_each(|stream| {
            let limits = stream.intake.lock().limits;
            let mut shelf = stream.shelf.lock();
            shelf.rest(self);
            let dropped = shelf.trim(limits, now_ms);
            drop(shelf);
            self.remove(stream.id, &dropped)
        })
    }
}

impl StreamLog {
    pub(super) fn remove_files(&self) -> Result<(), StoreError> {
        let segments = std::mem::take(&mut self.shelf.lock().segments);
        segments.iter().try_for_each(|segment| self.segment_files(segment.number).remove())?;
        segment::sync_dir(&self.context.files)
    }

    /// Reads on from the cursor's place, or else from the last mark before what it wants.
    fn load(&self, cursor: Cursor) -> Result<(VecDeque<Chunk>, Option<Place>), StoreError> {
        let Some((segment, is_last)) = self.find_segment(cursor) else {
            return Ok(Default::default());
        };
        let files = self.segment_files(segment.number);
        let position = match cursor.place.filter(|place| place.segment == segment.number) {
            Some(place) => place.position,
            None => {
                let before =
                    files.read_marks()?.into_iter().take_while(|mark| cursor.is_past(mark));
                let before = before.filter(|mark| mark.position < segment.len);
                before.last().unwrap_or(segment.start).position
            }
        };
        // The page cache must not keep a copy of a page that is yet to be written around it.
        let access = if is_last { Access::Direct } else { Access::Cached };
        let mut scanner = files.scan(access, position, Some(segment.len))?;
        let chunks = scanner.next_chunks()?;
        if chunks.is_empty() && !scanner.is_at_end()? {
            return Err(scanner.damage());
        } else if chunks.is_empty() && !is_last {
            return Ok((chunks, self.start_after(segment.number)));
        }
        Ok((chunks, Some(Place { segment: segment.number, position: scanner.position })))
    }

    fn find_segment(&self, cursor: Cursor) -> Option<(Segment, bool)> {
        let segments = &self.shelf.lock().segments;
        let at = match cursor.place {
            Some(place) => segments.partition_point(|it| it.number < place.segment),
            None => segments.partition_point(|it| cursor.is_past(&it.start)).saturating_sub(1),
        };
        segments.get(at).map(|segment| (*segment, at + 1 == segments.len()))
    }

    fn start_after(&self, number: u64) -> Option<Place> {
        let segments = &self.shelf.lock().segments;
        let next = segments.get(segments.partition_point(|it| it.number <= number))?;
        Some(Place { segment: next.number, position: next.start.position })
    }
}

impl Cursor {
    /// Whether it wants nothing that lies before the mark.
    fn is_past(self, mark: &Mark) -> bool {
        mark.offset <= self.offset || mark.timestamp_ms < self.since_ms
    }
}
