//! A Bloom filter of the filter values in a chunk, which lets a reader skip most of the chunks
//! that it has no use for. Bit zero says that some entry has no value. A chunk in which none has
//! a value has an empty filter.

use super::Chunk;

/// Which chunks a reader wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    hashes: Vec<u64>,
    match_unfiltered: bool,
}

impl Selector {
    /// Chunks with any of these filter values and, if `match_unfiltered`, those with an entry that
    /// has none. With no values, every chunk.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>, match_unfiltered: bool) -> Self {
        Self { hashes: values.into_iter().map(hash).collect(), match_unfiltered }
    }

    pub(super) fn may_match(&self, chunk: &Chunk) -> bool {
        let filter = chunk.filter();
        let is_set = |bit: usize| filter[bit / 8] & (1 << (bit % 8)) != 0;
        if self.hashes.is_empty() || (self.match_unfiltered && (filter.is_empty() || is_set(0))) {
            return true;
        }
        !filter.is_empty()
            && self.hashes.iter().any(|hash| bits(*hash, filter.len()).into_iter().all(is_set))
    }
}

#[derive(Default)]
pub(super) struct FilterBuilder {
    filter: Vec<u8>,
    has_unfiltered: bool,
}

impl FilterBuilder {
    #[inline]
    pub(super) fn add(&mut self, value: Option<&[u8]>, size: u8) {
        let Some(value) = value else { return self.has_unfiltered = true };
        if self.filter.is_empty() {
            self.filter.resize(size.max(1).into(), 0);
        }
        for bit in bits(hash(value), self.filter.len()) {
            self.filter[bit / 8] |= 1 << (bit % 8);
        }
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        if let Some(first) = self.filter.first_mut() {
            *first |= u8::from(self.has_unfiltered);
        }
        self.filter
    }
}

/// Part of the file format, so it cannot be a seeded hash.
fn hash(value: &[u8]) -> u64 {
    u64::from(crc32fast::hash(value)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn bits(hash: u64, filter_len: usize) -> [usize; 2] {
    [hash >> 40, (hash >> 16) & 0xFF_FFFF].map(|part| 1 + part as usize % (filter_len * 8 - 1))
}
