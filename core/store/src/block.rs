//! The unit of the index: where a run of one lane's messages lies, and which of them are alive.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use crate::files::{DataFile, Kind};
use crate::payload::Summary;

/// A payload on disk. Blocks share it by reference count.
#[derive(Debug)]
pub(crate) struct Extent {
    pub(crate) file: Arc<DataFile>,
    pub(crate) offset: u64,
    pub(crate) checksum: u32,
    pub(crate) summary: Summary,
}

impl Extent {
    pub(crate) fn new(
        file: &Arc<DataFile>,
        offset: u64,
        checksum: u32,
        summary: Summary,
    ) -> Arc<Self> {
        let extent = Self { file: file.clone(), offset, checksum, summary };
        file.live_bytes.fetch_add(summary.len.into(), Ordering::Relaxed);
        file.written_bytes.fetch_max(extent.end(), Ordering::Relaxed);
        Arc::new(extent)
    }

    pub(crate) fn file_id(&self) -> (Kind, u64) {
        (self.file.kind, self.file.number)
    }

    pub(crate) fn len(&self) -> usize {
        self.summary.len as usize
    }

    pub(crate) fn end(&self) -> u64 {
        self.offset + u64::from(self.summary.len)
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.file.live_bytes.fetch_sub(self.summary.len.into(), Ordering::Relaxed);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) extent: Arc<Extent>,
    pub(crate) live: Places,
}

impl Block {
    pub(crate) fn kind(&self) -> Kind {
        self.extent.file.kind
    }

    /// Whether another block refers to the same payload. A read in progress also counts.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.extent) > 1
    }
}

/// A set of places in a block, as a bitmap with no empty word at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Places(Vec<u64>);

impl Places {
    /// The places from zero up to `count`.
    pub(crate) fn first(count: u16) -> Self {
        let count = u64::from(count);
        Self((0..count.div_ceil(64)).map(|word| mask(word, &(0..count))).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// One past the highest place.
    pub(crate) fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| self.0.len() as u64 * 64 - u64::from(last.leading_zeros()))
    }

    pub(crate) fn contains(&self, place: u16) -> bool {
        self.0.get(usize::from(place / 64)).is_some_and(|word| word >> (place % 64) & 1 == 1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u16> {
        (0..self.end() as u16).filter(|place| self.contains(*place))
    }

    pub(crate) fn insert(&mut self, place: u16) {
        let word = usize::from(place / 64);
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (place % 64);
    }

    /// Removes a range of places, and tells whether any was there.
    pub(crate) fn remove(&mut self, places: &Range<u64>) -> bool {
        let mut removed = 0;
        for word in self.words(places) {
            removed |= self.0[word] & mask(word as u64, places);
            self.0[word] &= !mask(word as u64, places);
        }
        self.trim();
        removed != 0
    }

    /// Those of the places that lie in any of `ranges`.
    pub(crate) fn within(&self, ranges: impl Iterator<Item = Range<u64>>) -> Self {
        let mut kept = Self(vec![0; self.0.len()]);
        for places in ranges {
            for word in self.words(&places) {
                kept.0[word] |= self.0[word] & mask(word as u64, &places);
            }
        }
        kept.trim();
        kept
    }

    fn words(&self, places: &Range<u64>) -> Range<usize> {
        let clamp = |word: u64| word.min(self.0.len() as u64) as usize;
        clamp(places.start / 64)..clamp(places.end.div_ceil(64))
    }

    fn trim(&mut self) {
        while self.0.pop_if(|word| *word == 0).is_some() {}
    }
}

/// The bits of one word that lie in `places`.
fn mask(word: u64, places: &Range<u64>) -> u64 {
    let below = |place: u64| match place.saturating_sub(word * 64) {
        64.. => u64::MAX,
        bits => (1 << bits) - 1,
    };
    below(places.end) & !below(places.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_across_words_are_removed_and_selected_exactly() {
        let mut places = Places::first(200);
        assert!(places.remove(&(60..130)));
        assert!(!places.remove(&(64..128)));
        assert!(places.remove(&(190..u64::MAX)));
        assert_eq!((places.count(), places.end()), (120, 190));
        let selected = places.within([58..62, 129..132].into_iter());
        assert_eq!(selected.iter().collect::<Vec<_>>(), [58, 59, 130, 131]);
        places.remove(&(0..190));
        assert!(places.is_empty());
    }
}
