//! A chunk as it is stored. The middle is what the stream protocol delivers:
//!
//! ```text
//! checksum (4) | trailer length (4) | header (48) | entries | trailer
//! ```
//!
//! The header holds the checksum of the entries, and the first field that of all else. The trailer
//! is a Bloom filter behind its length, and then [`Tracking`].

use std::ops::Range;
use std::sync::Arc;

use warren_message::wire::{Malformed, Reader};

use super::bloom::FilterBuilder;
use super::tracking::Tracking;

const TRAILER_LEN: usize = 4;
const HEADER: usize = 8;
const KIND: usize = HEADER + 1;
const ENTRY_COUNT: usize = HEADER + 2;
const RECORD_COUNT: usize = HEADER + 4;
const TIMESTAMP: usize = HEADER + 8;
const EPOCH: usize = HEADER + 16;
const FIRST_OFFSET: usize = HEADER + 24;
const ENTRIES_CHECKSUM: usize = HEADER + 32;
const ENTRIES_LEN: usize = HEADER + 36;
pub(super) const ENTRIES: usize = HEADER + 48;

const MAGIC_AND_VERSION: u8 = 0x50;
const IS_BATCH: u8 = 0x80;
const BATCH_HEADER_LEN: usize = 11;
/// Only a single entry makes a chunk larger. Clients take frames of 1 MiB by default.
const TARGET_BYTES: usize = 128 << 10;
/// Credit, filters and seeks all go by whole chunks, so tiny entries must not make one too coarse.
const MAX_ENTRIES: u16 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Records = 0,
    /// No records, and only changes to the tracking.
    Changes = 1,
    /// No records, and all of the tracking.
    Snapshot = 2,
}

/// One record, or a batch of them that its publisher has packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Entry<'a> {
    Record(&'a [u8]),
    /// Unpacked, it is `count` records, each behind a length of four bytes.
    Batch {
        compression: u8,
        count: u16,
        unpacked_len: u32,
        packed: &'a [u8],
    },
}

impl<'a> Entry<'a> {
    /// Reads an entry as publishers send it and chunks hold it.
    #[inline]
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        if reader.0.first().is_none_or(|first| first & IS_BATCH == 0) {
            return reader.long_bytes().map(Self::Record);
        }
        let (compression, count, unpacked_len) =
            ((reader.u8()? >> 4) & 7, reader.u16()?, reader.u32()?);
        Ok(Self::Batch { compression, count, unpacked_len, packed: reader.long_bytes()? })
    }

    /// How many offsets it takes.
    #[inline]
    pub fn record_count(self) -> u16 {
        if let Self::Batch { count, .. } = self { count } else { 1 }
    }

    /// The record, or the packed batch.
    #[inline]
    pub fn payload(self) -> &'a [u8] {
        let (Self::Record(bytes) | Self::Batch { packed: bytes, .. }) = self;
        bytes
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        if let Self::Batch { compression, count, unpacked_len, .. } = self {
            out.push(IS_BATCH | compression << 4);
            out.extend_from_slice(&count.to_be_bytes());
            out.extend_from_slice(&unpacked_len.to_be_bytes());
        }
        warren_message::wire::put_long(out, self.payload());
    }
}

/// Consecutive entries. Cloning shares them.
#[derive(Clone, Debug)]
pub struct Chunk {
    buffer: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl Chunk {
    /// The length of the chunk that `bytes` claim to start with, if enough of it is there.
    pub(super) fn claimed_len(bytes: &[u8]) -> Option<u64> {
        let len = |at| u64::from(u32::from_be_bytes(field(bytes, at)));
        let is_chunk = bytes.len() >= ENTRIES && bytes[HEADER] == MAGIC_AND_VERSION;
        is_chunk.then(|| ENTRIES as u64 + len(ENTRIES_LEN) + len(TRAILER_LEN))
    }

    /// Takes a range of [`Self::claimed_len`] for a chunk, if its checksums hold.
    pub(super) fn verified(buffer: Arc<Vec<u8>>, range: Range<usize>) -> Option<Self> {
        let chunk = Self { buffer, range };
        let stored = |at| u32::from_be_bytes(chunk.field(at));
        let is_whole = stored(0) == outer_checksum(chunk.stored(), chunk.trailer_at())
            && stored(ENTRIES_CHECKSUM) == crc32fast::hash(chunk.entries());
        (is_whole && chunk.stored().len() > chunk.trailer_at()).then_some(chunk)
    }

    /// The header and the entries, as the stream protocol delivers them.
    #[inline]
    pub fn wire_bytes(&self) -> &[u8] {
        &self.stored()[HEADER..self.trailer_at()]
    }

    /// The entries, for [`Entry::read`].
    #[inline]
    pub fn entries(&self) -> &[u8] {
        &self.stored()[ENTRIES..self.trailer_at()]
    }

    /// The offsets of its records.
    #[inline]
    pub fn offsets(&self) -> Range<u64> {
        let first = u64::from_be_bytes(self.field(FIRST_OFFSET));
        first..first + u64::from(u32::from_be_bytes(self.field(RECORD_COUNT)))
    }

    /// When its last entry came, in milliseconds since the Unix epoch. It never goes back.
    pub fn timestamp_ms(&self) -> u64 {
        u64::from_be_bytes(self.field(TIMESTAMP))
    }

    pub(super) fn is(&self, kind: Kind) -> bool {
        self.stored()[KIND] == kind as u8
    }

    #[inline]
    pub(super) fn stored(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.buffer.capacity() + ENTRIES
    }

    pub(super) fn filter(&self) -> &[u8] {
        self.trailer().short_bytes().unwrap_or_default()
    }

    pub(super) fn tracking(&self) -> Option<Tracking> {
        let mut trailer = self.trailer();
        trailer.short_bytes().ok()?;
        postcard::from_bytes(trailer.0).ok()
    }

    fn trailer(&self) -> Reader<'_> {
        Reader(&self.stored()[self.trailer_at()..])
    }

    #[inline]
    fn trailer_at(&self) -> usize {
        ENTRIES + u32::from_be_bytes(self.field(ENTRIES_LEN)) as usize
    }

    #[inline]
    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        field(self.stored(), at)
    }
}

/// A chunk that is still being filled.
pub(super) struct Draft {
    bytes: Vec<u8>,
    first_offset: u64,
    entries: u16,
    records: u32,
    filter: FilterBuilder,
    pub(super) timestamp_ms: u64,
    pub(super) tracking: Tracking,
}

impl Draft {
    pub(super) fn new(first_offset: u64, timestamp_ms: u64, likely_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(2 * ENTRIES + likely_bytes.min(TARGET_BYTES));
        bytes.resize(ENTRIES, 0);
        let (filter, tracking) = Default::default();
        Self { bytes, first_offset, entries: 0, records: 0, filter, timestamp_ms, tracking }
    }

    #[inline]
    pub(super) fn has_room_for(&self, entry: Entry<'_>) -> bool {
        let len = self.bytes.len() + BATCH_HEADER_LEN + entry.payload().len();
        self.entries == 0 || (self.entries < MAX_ENTRIES && len <= TARGET_BYTES)
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry<'_>, filter_value: Option<&[u8]>, filter_bytes: u8) {
        entry.write(&mut self.bytes);
        self.entries += 1;
        self.records += u32::from(entry.record_count());
        self.filter.add(filter_value, filter_bytes);
    }

    pub(super) fn kind(&self) -> Kind {
        if self.entries == 0 { Kind::Changes } else { Kind::Records }
    }

    pub(super) fn finish(self, kind: Kind) -> Chunk {
        let Self { mut bytes, .. } = self;
        let (trailer_at, checksum) = (bytes.len(), crc32fast::hash(&bytes[ENTRIES..]));
        let filter = self.filter.finish();
        bytes.push(filter.len() as u8);
        bytes.extend_from_slice(&filter);
        let mut bytes = postcard::to_extend(&self.tracking, bytes).expect("a vector has room");
        let trailer_len = (bytes.len() - trailer_at) as u32;
        let mut put = |at: usize, field: &[u8]| bytes[at..at + field.len()].copy_from_slice(field);
        put(TRAILER_LEN, &trailer_len.to_be_bytes());
        put(HEADER, &[MAGIC_AND_VERSION, kind as u8]);
        put(ENTRY_COUNT, &self.entries.to_be_bytes());
        put(RECORD_COUNT, &self.records.to_be_bytes());
        put(TIMESTAMP, &self.timestamp_ms.to_be_bytes());
        put(EPOCH, &1u64.to_be_bytes());
        put(FIRST_OFFSET, &self.first_offset.to_be_bytes());
        put(ENTRIES_CHECKSUM, &checksum.to_be_bytes());
        put(ENTRIES_LEN, &((trailer_at - ENTRIES) as u32).to_be_bytes());
        let outer = outer_checksum(&bytes, trailer_at);
        bytes[..TRAILER_LEN].copy_from_slice(&outer.to_be_bytes());
        Chunk { range: 0..bytes.len(), buffer: Arc::new(bytes) }
    }
}

#[inline]
fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

fn outer_checksum(stored: &[u8], trailer_at: usize) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&stored[TRAILER_LEN..ENTRIES]);
    hasher.update(&stored[trailer_at..]);
    hasher.finalize()
}
