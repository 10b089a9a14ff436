//! The durable state of a queue, exchange or residence, as a list of changes.
//!
//! Whoever leads a queue decides what expires, dies or is returned. Only the outcomes go into the
//! journal, so applying it reads no clock and no policy, and two replays give one state.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_message::Message;
use warren_message::table::TableBuf;
use warren_store::{Lane, Position, Store};

use crate::deduplication::{Fingerprint, Hold};
use crate::queue::Recall;

/// Sorts notes behind the metadata's facts, whose keys start with a small number.
const NOTE_MARK: u8 = 0xFF;

/// The replicas that hold a journal. A node on its own is a group of one.
pub(crate) trait ReplicaGroup: Send + Sync {
    /// Appends a change, without waiting. It is committed once a majority has synced it.
    fn propose(&self, change: Change<'_>) -> Position;
}

pub(crate) enum Change<'a> {
    Enqueue { lane: Lane, first_seq: u64, messages: &'a [Message], fanned_out: bool },
    Settle { lane: Lane, seqs: &'a [Range<u64>] },
    Remember { owner: u64, note: &'a Note },
    Forget { owner: u64, note: &'a Note },
    ForgetAll { owner: u64 },
    DropLanes { owner: u64 },
}

/// What is stored beside the messages. Encoded by postcard, so variants are only ever added.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    /// How often consumers have given a message back.
    Returns {
        seq: u64,
        count: u32,
    },
    /// Some message has had a time to live of its own.
    HasDeadlines,
    /// The queue's time to live for messages that came before `until_ms`.
    EarlierTtl {
        until_ms: u64,
        ttl_ms: Option<u64>,
    },
    Seen {
        fingerprint: Fingerprint,
        hold: Hold,
    },
    /// A message is settled, and stays in its lane only until it has been read back.
    Recall {
        seq: u64,
        recall: Recall,
    },
    /// A message in an exchange's history, as it is stored.
    Recent {
        seq: u64,
        message: Vec<u8>,
    },
    /// How long a residence outlasts its session, and when the last one left.
    Stay {
        expiry_ms: Option<u64>,
        left_at_ms: Option<u64>,
    },
    Will {
        due_at_ms: u64,
        message: Vec<u8>,
    },
    /// A publish that must not be taken again.
    Received {
        number: u16,
    },
    /// A delivery in a ledger. The message is empty once the client has it.
    Kept {
        number: u16,
        place: u64,
        consumer_tag: Arc<str>,
        message: Vec<u8>,
    },
    /// What consumers have added to a message that they gave back.
    Remarks {
        seq: u64,
        annotations: TableBuf,
    },
}

impl Note {
    /// The owner and note in a stored fact, unless the fact is no note.
    pub(crate) fn decode(key: &[u8], value: &[u8]) -> Option<postcard::Result<(u64, Self)>> {
        let owner = key.strip_prefix(&[NOTE_MARK])?.first_chunk()?;
        Some(postcard::from_bytes(value).map(|note| (u64::from_be_bytes(*owner), note)))
    }

    fn key(&self, owner: u64) -> Vec<u8> {
        let (kind, subject) = match *self {
            Self::Returns { seq, .. } => (0, seq.into()),
            Self::HasDeadlines => (1, 0),
            Self::EarlierTtl { until_ms, .. } => (2, until_ms.into()),
            Self::Seen { fingerprint, .. } => (3, fingerprint),
            Self::Recall { seq, .. } => (4, seq.into()),
            Self::Recent { seq, .. } => (4, seq.into()),
            Self::Stay { .. } => (5, 0),
            Self::Will { .. } => (6, 0),
            Self::Received { number } => (7, number.into()),
            Self::Kept { number, .. } => (8, number.into()),
            Self::Remarks { seq, .. } => (9, seq.into()),
        };
        [&key_prefix(owner)[..], &[kind], &u128::to_be_bytes(subject)].concat()
    }
}

fn key_prefix(owner: u64) -> [u8; 9] {
    let mut prefix = [NOTE_MARK; 9];
    prefix[1..].copy_from_slice(&owner.to_be_bytes());
    prefix
}

impl ReplicaGroup for Store {
    fn propose(&self, change: Change<'_>) -> Position {
        match change {
            Change::Enqueue { lane, first_seq, messages, fanned_out } => {
                self.enqueue(lane, first_seq, messages, fanned_out)
            }
            Change::Settle { lane, seqs } => self.settle(lane, seqs.iter().cloned()),
            Change::Remember { owner, note } => {
                let value = postcard::to_stdvec(note).expect("notes are plain data");
                self.put_fact(&note.key(owner), &value)
            }
            Change::Forget { owner, note } => self.remove_fact(&note.key(owner)),
            Change::ForgetAll { owner } => self.remove_facts(&key_prefix(owner)),
            Change::DropLanes { owner } => self.drop_queue(owner),
        }
    }
}

/// One owner's way to its group. What does not survive a restart has none, and records nothing.
#[derive(Clone)]
pub(crate) struct Journal {
    /// The incarnation of the queue or exchange.
    pub(crate) owner: u64,
    pub(crate) group: Option<Arc<dyn ReplicaGroup>>,
}

impl Journal {
    #[inline]
    pub(crate) fn is_kept(&self) -> bool {
        self.group.is_some()
    }

    #[inline]
    pub(crate) fn record(&self, change: Change<'_>) -> Position {
        self.group.as_ref().map(|group| group.propose(change)).unwrap_or_default()
    }

    pub(crate) fn remember(&self, note: &Note) -> Position {
        self.record(Change::Remember { owner: self.owner, note })
    }

    pub(crate) fn forget(&self, note: &Note) -> Position {
        self.record(Change::Forget { owner: self.owner, note })
    }

    pub(crate) fn forget_all(&self) {
        self.record(Change::ForgetAll { owner: self.owner });
    }
}
