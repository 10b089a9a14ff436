//! A stream's files. A segment is a page with the format version, and then chunks, of which the
//! first and one in about every megabyte are snapshots. Its index lists where those are.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use warren_message::wire::Reader;

use super::Chunk;
use crate::StoreError;
use crate::disk::{Access, AlignedBuf, File, PAGE};
use crate::error::AtPath;
use crate::files::{CONTENTS_START, Files, check_format, format_mark};

pub(super) const CHUNKS: &str = "chunks";
pub(super) const INDEX: &str = "index";
/// A segment until its start is on disk.
pub(super) const UNBORN: &str = "new";

const MARK_LEN: usize = 28;
const READ_BYTES: u64 = 256 << 10;

/// Where a snapshot is, and so where reading can start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Mark {
    /// That of the next record.
    pub(super) offset: u64,
    /// No earlier record is younger.
    pub(super) timestamp_ms: u64,
    pub(super) position: u64,
}

/// The files of one segment.
#[derive(Clone, Copy)]
pub(super) struct SegmentFiles<'a> {
    pub(super) files: &'a Files,
    pub(super) stream: u64,
    pub(super) number: u64,
}

/// Reads a segment's chunks in order.
pub(super) struct Scanner {
    file: Box<dyn File>,
    pub(super) path: PathBuf,
    /// Where the next chunk starts.
    pub(super) position: u64,
    pub(super) end: u64,
}

pub(super) fn dir(files: &Files) -> PathBuf {
    files.root.join("streams")
}

pub(super) fn sync_dir(files: &Files) -> Result<(), StoreError> {
    files.disk.sync_dir(&dir(files)).at(&dir(files))
}

/// The stream, the segment and the extension in a file's name.
pub(super) fn parse_name(name: &str) -> Option<(u64, u64, &str)> {
    let (stem, extension) = name.split_once('.')?;
    let (stream, number) = stem.split_once('-')?;
    Some((stream.parse().ok()?, number.parse().ok()?, extension))
}

impl Mark {
    pub(super) fn of(snapshot: &Chunk, position: u64) -> Self {
        Self { offset: snapshot.offsets().start, timestamp_ms: snapshot.timestamp_ms(), position }
    }

    fn write(self, out: &mut Vec<u8>) {
        let fields = [self.offset, self.timestamp_ms, self.position].map(u64::to_be_bytes);
        out.extend_from_slice(fields.as_flattened());
        out.extend_from_slice(&crc32fast::hash(fields.as_flattened()).to_be_bytes());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let [offset, timestamp_ms, position] = [(); 3].map(|()| reader.u64().unwrap_or_default());
        let is_whole = reader.u32().ok()? == crc32fast::hash(&bytes[..MARK_LEN - 4]);
        is_whole.then_some(Self { offset, timestamp_ms, position })
    }
}

impl SegmentFiles<'_> {
    pub(super) fn path(self, extension: &str) -> PathBuf {
        dir(self.files).join(format!("{:012}-{:012}.{extension}", self.stream, self.number))
    }

    /// Reads from `position` up to `end`, or else to the end of the file.
    pub(super) fn scan(
        self,
        access: Access,
        position: u64,
        end: Option<u64>,
    ) -> Result<Scanner, StoreError> {
        let path = self.path(CHUNKS);
        let file = self.files.disk.open(&path, access).at(&path)?;
        let end = end.map_or_else(|| file.size().at(&path), Ok)?;
        Ok(Scanner { file, path, position, end })
    }

    /// The marks after the segment's first. The index is synced only when its segment is full, so
    /// after a crash it may end early or be missing. That costs time and nothing else.
    pub(super) fn read_marks(self) -> Result<Vec<Mark>, StoreError> {
        let path = self.path(INDEX);
        let file = match self.files.disk.open(&path, Access::Cached) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.at(&path)?,
        };
        let mut bytes = vec![0; file.size().at(&path)? as usize];
        file.read_at(0, &mut bytes).at(&path)?;
        let marks = bytes.strip_prefix(&format_mark()[..]).unwrap_or_default();
        Ok(marks.chunks(MARK_LEN).map_while(Mark::read).collect())
    }

    /// Adds marks behind the `kept` that the index has. They must point at what is synced.
    pub(super) fn write_marks(self, kept: usize, marks: &[Mark]) -> Result<(), StoreError> {
        let (path, disk, mut bytes) = (self.path(INDEX), &self.files.disk, Vec::new());
        let (file, at) = if kept == 0 {
            bytes.extend(format_mark());
            (disk.create(&path, Access::Cached), 0)
        } else {
            (disk.open(&path, Access::Cached), format_mark().len() + kept * MARK_LEN)
        };
        marks.iter().for_each(|mark| mark.write(&mut bytes));
        file.and_then(|file| file.write_at(at as u64, &bytes)).at(&path)
    }

    pub(super) fn sync(self, extension: &str) -> Result<(), StoreError> {
        let path = self.path(extension);
        self.files.disk.open(&path, Access::Cached).and_then(|file| file.sync()).at(&path)
    }

    pub(super) fn remove(self) -> Result<(), StoreError> {
        [INDEX, CHUNKS].map(|extension| self.path(extension)).iter().try_for_each(|path| match self
            .files
            .disk
            .remove(path)
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.at(path),
        })
    }
}

impl Scanner {
    /// Checks the format, and gives the mark of the first chunk.
    pub(super) fn read_start(&mut self) -> Result<Mark, StoreError> {
        check_format(&self.path, &self.read(0, PAGE as u64)?)?;
        self.position = CONTENTS_START;
        let first = self.read_chunks(PAGE as u64)?.pop_front().ok_or_else(|| self.damage())?;
        Ok(Mark::of(&first, CONTENTS_START))
    }

    /// The next few chunks. There are none at the end, or where the next is not whole.
    pub(super) fn next_chunks(&mut self) -> Result<VecDeque<Chunk>, StoreError> {
        self.read_chunks(READ_BYTES)
    }

    /// Whether nothing is left but the padding of the last page.
    pub(super) fn is_at_end(&self) -> Result<bool, StoreError> {
        let left = self.end.saturating_sub(self.position);
        Ok(left < PAGE as u64 && self.read(self.position, left)?.iter().all(|byte| *byte == 0))
    }

    pub(super) fn damage(&self) -> StoreError {
        let what = "the chunk there does not match its checksum";
        StoreError::Corrupt { path: self.path.clone(), offset: self.position, what }
    }

    /// Cuts the file behind the last whole chunk, syncs it, and returns its unfinished page.
    pub(super) fn truncate(&self) -> Result<Vec<u8>, StoreError> {
        self.file.resize(self.position).and_then(|()| self.file.sync()).at(&self.path)?;
        let in_page = self.position % PAGE as u64;
        self.read(self.position - in_page, in_page)
    }

    fn read_chunks(&mut self, budget: u64) -> Result<VecDeque<Chunk>, StoreError> {
        let left = self.end.saturating_sub(self.position);
        let mut bytes = self.read(self.position, budget.min(left))?;
        if let Some(len) = Chunk::claimed_len(&bytes).filter(|len| budget < *len && *len <= left) {
            bytes = self.read(self.position, len)?;
        }
        let (buffer, mut at, mut chunks) = (Arc::new(bytes), 0, VecDeque::new());
        while let Some(len) = Chunk::claimed_len(&buffer[at..])
            && len <= (buffer.len() - at) as u64
            && let Some(chunk) = Chunk::verified(buffer.clone(), at..at + len as usize)
        {
            chunks.push_back(chunk);
            at += len as usize;
        }
        self.position += at as u64;
        Ok(chunks)
    }

    fn read(&self, position: u64, len: u64) -> Result<Vec<u8>, StoreError> {
        let (skip, mut pages) = ((position % PAGE as u64) as usize, AlignedBuf::default());
        pages.resize((skip + len as usize).next_multiple_of(PAGE));
        let filled = self.file.read_at(position - skip as u64, &mut pages).at(&self.path)?;
        Ok(pages[..filled.min(skip + len as usize)].get(skip..).unwrap_or_default().to_vec())
    }
}
