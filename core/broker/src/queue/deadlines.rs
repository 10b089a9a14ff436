//! When a lane's messages fall due, without an entry for each. A span of neighbours has one entry,
//! for the earliest of them. When that time comes the span is searched, and the others get a new one.

use std::collections::BTreeSet;
use std::ops::Range;

/// Limits on a span, so that searching one is quick, also on disk.
const SPAN_SEQS: u64 = 1024;
const SPAN_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) due_ms: u64,
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Span {
    pub(super) fn seqs(self) -> Range<u64> {
        self.start..self.end
    }
}

/// Spans may overlap, and may cover messages that are gone.
#[derive(Debug, Default)]
pub(super) struct Deadlines {
    spans: BTreeSet<Span>,
    /// The span that was last added to, which may still grow, and its size.
    open: Option<(Span, usize)>,
    prune_at: usize,
}

impl Deadlines {
    #[inline]
    pub(super) fn note(&mut self, seq: u64, bytes: usize, due_ms: u64) {
        match &mut self.open {
            Some((span, size))
                if (span.end..span.start + SPAN_SEQS).contains(&seq) && *size < SPAN_BYTES =>
            {
                (span.due_ms, span.end, *size) = (span.due_ms.min(due_ms), seq + 1, *size + bytes);
            }
            open => {
                let full = open.replace((Span { due_ms, start: seq, end: seq + 1 }, bytes));
                self.spans.extend(full.map(|(span, _)| span));
            }
        }
    }

    /// Adds the spans of a search, and leaves the open span to grow.
    pub(super) fn absorb(&mut self, other: Self) {
        self.spans.extend(other.spans.into_iter().chain(other.open.map(|(span, _)| span)));
    }

    pub(super) fn insert(&mut self, span: Span) {
        if span.start < span.end {
            self.spans.insert(span);
        }
    }

    pub(super) fn earliest(&self) -> Option<Span> {
        self.spans.first().copied().into_iter().chain(self.open.map(|(span, _)| span)).min()
    }

    pub(super) fn take_due(&mut self, now_ms: u64) -> Option<Span> {
        let due = self.earliest().filter(|span| span.due_ms <= now_ms)?;
        self.spans.remove(&due);
        self.open.take_if(|(open, _)| *open == due);
        Some(due)
    }

    /// Now and then, forgets the spans that consumers have passed.
    pub(super) fn prune(&mut self, first_waiting: u64) {
        if self.spans.len() > self.prune_at {
            self.spans.retain(|span| span.end > first_waiting);
            self.prune_at = 2 * self.spans.len() + 16;
        }
    }
}
