//! Writing a stream's drafts to its files, on the thread of the log's writer.

use std::sync::Arc;
use std::task::Waker;
use std::{mem, thread};

use super::chunk::{Draft, Kind};
use super::librarian::Job;
use super::segment::{self, CHUNKS, INDEX, Mark, SegmentFiles, UNBORN};
use super::shelf::Segment;
use super::tracking::Tracking;
use super::{Chunk, Limits, StreamLog};
use crate::StoreError;
use crate::disk::{Access, AlignedBuf, PAGE};
use crate::error::AtPath;
use crate::files::{CONTENTS_START, format_mark};

/// The most that a seek or a recovery has to scan, unless snapshots are large.
const MARK_INTERVAL_BYTES: u64 = 1 << 20;
/// A disk takes several syncs at once, and a thread costs less than waiting for a few.
const STREAMS_PER_THREAD: usize = 4;
const MAX_THREADS: usize = 16;

/// The end of a stream on disk.
#[derive(Default)]
pub(super) struct Scribe {
    pub(super) segment: Option<Segment>,
    /// The start of the last page, which the next write repeats.
    pub(super) unfinished_page: Vec<u8>,
    pub(super) tracking: Tracking,
    pub(super) next_offset: u64,
    pub(super) timestamp_ms: u64,
    /// How many marks the segment's index holds.
    pub(super) indexed: usize,
    pub(super) next_mark_at: u64,
    /// The length of the last snapshot.
    pub(super) snapshot_len: u64,
}

/// One stream's share of a batch.
struct Commit<'a> {
    stream: &'a StreamLog,
    scribe: &'a mut Scribe,
    /// Holds the segment's end, from a page boundary.
    pages: &'a mut AlignedBuf,
    must_sync: bool,
    is_unborn: bool,
    marks: Vec<Mark>,
    written: Vec<Segment>,
}

/// Writes what the streams have accepted, syncs it if `must_sync`, and shows it to their readers.
pub(crate) fn commit_all(
    streams: &[Arc<StreamLog>],
    must_sync: bool,
    pages: &mut AlignedBuf,
) -> Result<(), StoreError> {
    let commit = |share: &[Arc<StreamLog>], pages: &mut AlignedBuf| {
        share.iter().try_for_each(|stream| stream.commit(must_sync, pages))
    };
    let mut shares = streams.chunks(streams.len().div_ceil(MAX_THREADS).max(STREAMS_PER_THREAD));
    let Some(own) = shares.next() else { return Ok(()) };
    thread::scope(|scope| {
        let start = |share| {
            let work = move || commit(share, &mut AlignedBuf::default());
            thread::Builder::new().spawn_scoped(scope, work).map_err(|_| share)
        };
        let helpers: Vec<_> = shares.map(start).collect();
        commit(own, pages)?;
        helpers.into_iter().try_for_each(|helper| match helper {
            Ok(thread) => thread.join().unwrap_or(Err(StoreError::Stopped)),
            Err(share) => commit(share, pages),
        })
    })
}

impl Scribe {
    /// Moves past a chunk.
    pub(super) fn follow(&mut self, chunk: &Chunk, changes: &Tracking) {
        self.tracking.apply(changes);
        (self.next_offset, self.timestamp_ms) = (chunk.offsets().end, chunk.timestamp_ms());
        if chunk.is(Kind::Records) {
            self.tracking.last_chunk = Some(chunk.offsets().start);
        }
    }

    pub(super) fn note_snapshot(&mut self, snapshot: &Chunk, position: u64) {
        self.snapshot_len = snapshot.stored().len() as u64;
        self.next_mark_at = position + MARK_INTERVAL_BYTES.max(4 * self.snapshot_len);
    }
}

impl StreamLog {
    fn commit(&self, must_sync: bool, pages: &mut AlignedBuf) -> Result<(), StoreError> {
        let scribe = &mut *self.scribe.lock();
        let (drafts, limits) = self.intake.lock().take_drafts();
        pages.resize(0);
        pages.extend_from_slice(&scribe.unfinished_page);
        let (marks, written) = Default::default();
        let mut commit =
            Commit { stream: self, scribe, pages, must_sync, is_unborn: false, marks, written };
        let chunks = drafts.into_iter().map(|draft| commit.add(draft, limits));
        let chunks = chunks.collect::<Result<Vec<_>, _>>()?;
        commit.write()?;

        let mut shelf = self.shelf.lock();
        commit.written.iter().for_each(|segment| shelf.put(*segment));
        for chunk in chunks.into_iter().filter(|chunk| chunk.is(Kind::Records)) {
            shelf.show(chunk, &self.context);
        }
        if self.is_deleted() {
            shelf.forget_recent(&self.context);
        }
        let has_rolled = commit.written.len() > 1;
        let dropped = if has_rolled { shelf.trim(limits, scribe.timestamp_ms) } else { Vec::new() };
        let waiting = mem::take(&mut shelf.waiting_for_chunks);
        drop(shelf);
        waiting.into_values().for_each(Waker::wake);
        if !dropped.is_empty() {
            self.context.send(Job::Remove { stream: self.id, segments: dropped });
        }
        Ok(())
    }

    pub(super) fn segment_files(&self, number: u64) -> SegmentFiles<'_> {
        SegmentFiles { files: &self.context.files, stream: self.id, number }
    }
}

impl Commit<'_> {
    fn add(&mut self, draft: Draft, limits: Limits) -> Result<Chunk, StoreError> {
        let overhead = CONTENTS_START + self.scribe.snapshot_len;
        match self.scribe.segment {
            None => self.start_segment(0),
            Some(full) if full.len.saturating_sub(overhead) >= limits.segment_bytes.max(1) => {
                self.seal(full)?;
                self.start_segment(full.number + 1);
            }
            Some(Segment { len, .. }) if len >= self.scribe.next_mark_at => {
                let mark = self.add_snapshot();
                self.marks.push(mark);
            }
            Some(_) => {}
        }
        let (kind, changes) = (draft.kind(), draft.tracking.clone());
        let chunk = draft.finish(kind);
        self.scribe.follow(&chunk, &changes);
        self.put(&chunk);
        Ok(chunk)
    }

    fn start_segment(&mut self, number: u64) {
        self.pages.resize(0);
        self.pages.extend_from_slice(&format_mark());
        self.pages.pad_to_page();
        self.scribe.segment = Some(Segment { number, start: Mark::default(), len: CONTENTS_START });
        (self.is_unborn, self.scribe.indexed) = (true, 0);
        self.segment().start = self.add_snapshot();
    }

    /// Recovery looks only at the last segment, so all others must be whole on disk.
    fn seal(&mut self, full: Segment) -> Result<(), StoreError> {
        let was_syncing = mem::replace(&mut self.must_sync, true);
        self.write()?;
        self.must_sync = was_syncing;
        if self.scribe.indexed > 0 {
            self.stream.segment_files(full.number).sync(INDEX)?;
        }
        Ok(())
    }

    fn add_snapshot(&mut self) -> Mark {
        let mut draft = Draft::new(self.scribe.next_offset, self.scribe.timestamp_ms, 0);
        draft.tracking = self.scribe.tracking.clone();
        let (snapshot, position) = (draft.finish(Kind::Snapshot), self.segment().len);
        self.scribe.note_snapshot(&snapshot, position);
        self.put(&snapshot);
        Mark::of(&snapshot, position)
    }

    fn put(&mut self, chunk: &Chunk) {
        self.pages.extend_from_slice(chunk.stored());
        self.segment().len += chunk.stored().len() as u64;
    }

    fn write(&mut self) -> Result<(), StoreError> {
        let Some(segment) = self.scribe.segment else { return Ok(()) };
        let files = self.stream.segment_files(segment.number);
        let (disk, len) = (&files.files.disk, self.pages.len());
        self.scribe.unfinished_page = self.pages[len / PAGE * PAGE..].to_vec();
        self.pages.pad_to_page();

        let is_unborn = mem::take(&mut self.is_unborn);
        let path = files.path(if is_unborn { UNBORN } else { CHUNKS });
        let file = match is_unborn {
            true => disk.create(&path, Access::Direct).at(&path)?,
            false => disk.open(&path, Access::Direct).at(&path)?,
        };
        file.write_at(segment.len - len as u64, self.pages).at(&path)?;
        if self.must_sync || is_unborn || !self.marks.is_empty() {
            file.sync().at(&path)?;
        }
        if is_unborn {
            disk.rename(&path, &files.path(CHUNKS)).at(&path)?;
            segment::sync_dir(files.files)?;
        }
        if !self.marks.is_empty() {
            files.write_marks(self.scribe.indexed, &self.marks)?;
            self.scribe.indexed += mem::take(&mut self.marks).len();
        }
        self.written.push(segment);
        Ok(())
    }

    fn segment(&mut self) -> &mut Segment {
        self.scribe.segment.as_mut().expect("a segment was started")
    }
}
