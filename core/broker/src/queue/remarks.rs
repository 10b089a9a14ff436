//! Annotations that consumers add to the messages that they give back. A stored message never
//! changes, so they are kept beside it, and put on whenever it leaves its lane.

use std::collections::BTreeMap;
use std::ops::Range;

use warren_message::Message;
use warren_message::table::TableBuf;

use super::Stored;
use crate::journal::{Journal, Note};

/// Past this, a message's earlier remarks make way for its latest.
const MAX_BYTES: usize = 128 << 10;

/// What a consumer adds to one message.
#[derive(Debug)]
pub(crate) struct Remark {
    pub(crate) seq: u64,
    pub(crate) stored: Stored,
    pub(crate) annotations: TableBuf,
}

#[derive(Default)]
pub(super) struct Remarks(BTreeMap<u64, TableBuf>);

impl Remarks {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, Remark { seq, stored, annotations }: Remark, journal: &Journal) {
        let earlier = self.0.remove(&seq).unwrap_or_default();
        let all = earlier.as_table().overlaid(annotations.as_table());
        let annotations =
            if all.as_table().as_bytes().len() > MAX_BYTES { annotations } else { all };
        if stored == Stored::Logged {
            journal.remember(&Note::Remarks { seq, annotations: annotations.clone() });
        }
        self.restore(seq, annotations);
    }

    pub(super) fn restore(&mut self, seq: u64, annotations: TableBuf) {
        self.0.insert(seq, annotations);
    }

    #[inline]
    pub(super) fn apply(&self, seq: u64, message: &mut Message) {
        if let Some(annotations) = self.0.get(&seq) {
            *message = message.annotated(annotations.as_table());
        }
    }

    pub(super) fn forget(&mut self, seqs: Range<u64>, journal: &Journal) {
        for (seq, annotations) in self.0.extract_if(seqs, |_, _| true) {
            journal.forget(&Note::Remarks { seq, annotations });
        }
    }
}
