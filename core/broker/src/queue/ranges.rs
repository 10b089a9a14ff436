//! Sets of sequence numbers, kept as ranges: a backlog of any length is usually one.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges that do not touch, as start and end.
#[derive(Debug, Default)]
pub(super) struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    #[inline]
    pub(super) fn first(&self) -> Option<u64> {
        self.0.first_key_value().map(|(start, _)| *start)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }

    /// The parts that lie in `seqs`.
    pub(super) fn within(&self, seqs: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let from = self.0.range(..=seqs.start).next_back().map_or(seqs.start, |(start, _)| *start);
        let parts = self.0.range(from..seqs.end.max(from));
        let parts = parts.map(move |(start, end)| seqs.start.max(*start)..seqs.end.min(*end));
        parts.filter(|part| !part.is_empty())
    }

    pub(super) fn insert(&mut self, mut seqs: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..=seqs.end).next_back()
            && end >= seqs.start
        {
            self.0.remove(&start);
            seqs = seqs.start.min(start)..seqs.end.max(end);
        }
        if !seqs.is_empty() {
            self.0.insert(seqs.start, seqs.end);
        }
    }

    pub(super) fn remove(&mut self, seqs: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..seqs.end).next_back()
            && end > seqs.start
            && !seqs.is_empty()
        {
            self.0.remove(&start);
            let remnants = [(start, seqs.start), (seqs.end, end)];
            self.0.extend(remnants.into_iter().filter(|(start, end)| start < end));
        }
    }
}

/// Appends `seq`, extending the last range if it follows on.
#[inline]
pub(crate) fn push_seq(ranges: &mut Vec<Range<u64>>, seq: u64) {
    match ranges.last_mut() {
        Some(last) if last.end == seq => last.end += 1,
        _ => ranges.push(seq..seq + 1),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn ranges_hold_what_a_plain_set_holds_and_never_touch() {
        let mut random = StdRng::seed_from_u64(1);
        let (mut ranges, mut plain) = (Ranges::default(), BTreeSet::new());
        for _ in 0..2000 {
            let start = random.random_range(0..100);
            let seqs = start..start + random.random_range(0..10);
            if random.random() {
                plain.extend(seqs.clone());
                ranges.insert(seqs);
            } else {
                plain.retain(|seq| !seqs.contains(seq));
                ranges.remove(seqs);
            }
            assert!(ranges.iter().flatten().eq(plain.iter().copied()));
            assert!(ranges.iter().zip(ranges.iter().skip(1)).all(|(a, b)| a.end < b.start));
        }
    }
}
