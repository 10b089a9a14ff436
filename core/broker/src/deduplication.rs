//! The messages that a queue or exchange has seen lately, by a digest of their keys.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use warren_message::table::{Table, Value};
use warren_message::{Message, convert};
use warren_store::Position;

use crate::arguments::{CACHE_SIZE, CACHE_TTL, KEY_PROPERTY};
use crate::dead_letter;
use crate::journal::{Journal, Note};

const KEY_HEADER: &str = "x-deduplication-header";

const DEFAULT_SIZE: usize = 1_000_000;

/// Stands for no expiry, and still lets the oldest key go first.
const CENTURY_MS: u64 = 100 * 365 * 86_400_000;

pub(crate) type Fingerprint = u128;

/// For how long a key is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Hold {
    UntilMs(u64),
    /// Until the message with that sequence number leaves its queue.
    While(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deduplication {
    size: usize,
    pub(crate) ttl_ms: Option<u64>,
    by_message_id: bool,
}

impl Deduplication {
    pub(crate) fn read(settings: Table<'_>) -> Self {
        Self {
            size: settings.get(CACHE_SIZE).and_then(positive).map_or(DEFAULT_SIZE, |n| n as usize),
            ttl_ms: settings.get(CACHE_TTL).and_then(positive),
            by_message_id: settings.get(KEY_PROPERTY).is_some(),
        }
    }

    /// `None` if the message has no key. A dead letter has none, since it may be its own earlier
    /// self on the way back.
    pub(crate) fn fingerprint(self, message: &Message) -> Option<Fingerprint> {
        let id = self.by_message_id.then(|| convert::message_id(message)).flatten();
        let key = match self.by_message_id {
            true => Value::Text(id.as_deref()?),
            false => convert::header(message, KEY_HEADER)?,
        };
        let digest = match key {
            _ if dead_letter::has_died(message) => return None,
            Value::Void => return None,
            Value::Text(bytes) | Value::Bytes(bytes) => {
                Sha256::new_with_prefix([0]).chain_update(bytes)
            }
            other => Sha256::new_with_prefix([1]).chain_update(other.to_string()),
        };
        digest.finalize().first_chunk().copied().map(u128::from_be_bytes)
    }

    /// A message may set its own window.
    pub(crate) fn hold(self, message: &Message, now_ms: u64) -> Hold {
        let own = convert::header(message, CACHE_TTL).and_then(positive);
        Hold::UntilMs(now_ms.saturating_add(own.or(self.ttl_ms).unwrap_or(CENTURY_MS)))
    }
}

/// The plugin whose names these are takes numbers as text too.
pub(crate) fn positive(value: Value<'_>) -> Option<u64> {
    let number = value.as_integer().or_else(|| value.as_str()?.parse().ok())?;
    number.try_into().ok().filter(|number| *number > 0)
}

#[derive(Default)]
pub(crate) struct Window {
    /// With each hold, whether it is in the journal.
    holds: HashMap<Fingerprint, (Hold, bool)>,
    order: BTreeSet<(Hold, Fingerprint)>,
    /// A duplicate's confirm waits for this, since its original may not be on disk yet.
    pub(crate) logged_at: Position,
}

impl Window {
    pub(crate) fn restore(&mut self, fingerprint: Fingerprint, hold: Hold) {
        self.holds.insert(fingerprint, (hold, true));
        self.order.insert((hold, fingerprint));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.holds.is_empty()
    }

    pub(crate) fn has_seen(&mut self, key: Fingerprint, now_ms: u64, journal: &Journal) -> bool {
        self.release_all(..(Hold::UntilMs(now_ms + 1), 0), journal);
        self.holds.contains_key(&key)
    }

    /// Holds a key. The caller makes this one atomic change with the storing of its message.
    pub(crate) fn hold(
        &mut self,
        fingerprint: Fingerprint,
        hold: Hold,
        is_stored: bool,
        rules: Deduplication,
        journal: &Journal,
    ) {
        self.release(fingerprint, journal);
        while self.holds.len() >= rules.size
            && let Some(&(_, oldest)) = self.order.first()
        {
            self.release(oldest, journal);
        }
        self.holds.insert(fingerprint, (hold, is_stored));
        self.order.insert((hold, fingerprint));
        if is_stored {
            self.logged_at = journal.remember(&Note::Seen { fingerprint, hold });
        }
    }

    pub(crate) fn release(&mut self, fingerprint: Fingerprint, journal: &Journal) {
        if let Some((hold, is_stored)) = self.holds.remove(&fingerprint) {
            self.order.remove(&(hold, fingerprint));
            if is_stored {
                journal.forget(&Note::Seen { fingerprint, hold });
            }
        }
    }

    pub(crate) fn release_departed(&mut self, seqs: &Range<u64>, journal: &Journal) {
        self.release_all((Hold::While(seqs.start), 0)..(Hold::While(seqs.end), 0), journal);
    }

    fn release_all(
        &mut self,
        holds: impl std::ops::RangeBounds<(Hold, Fingerprint)> + Clone,
        journal: &Journal,
    ) {
        while let Some(&(_, fingerprint)) = self.order.range(holds.clone()).next() {
            self.release(fingerprint, journal);
        }
    }
}
