//! What a stream remembers beside its records. Changes travel in the chunk that causes them, so a
//! crash keeps both or neither.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Past this many names of one kind, the half that was used longest ago is forgotten.
const MAX_NAMES: usize = 1 << 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tracking {
    /// Each named publisher's highest publishing id.
    pub(super) sequences: Names,
    /// The offsets that consumers have stored.
    pub(super) offsets: Names,
    /// The first offset of the last chunk with records. Only snapshots store it.
    pub(super) last_chunk: Option<u64>,
}

/// Each name's value, and when it was set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Names(BTreeMap<Arc<str>, (u64, u64)>);

impl Tracking {
    pub(super) fn apply(&mut self, changes: &Self) {
        self.sequences.apply(&changes.sequences);
        self.offsets.apply(&changes.offsets);
    }
}

impl Names {
    pub(super) fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).map(|(value, _)| *value)
    }

    pub(super) fn set(&mut self, name: &Arc<str>, value: u64, now_ms: u64) {
        self.0.insert(name.clone(), (value, now_ms));
        if self.0.len() > MAX_NAMES {
            let mut by_age: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
            by_age.sort_by_key(|(_, (_, set_at_ms))| *set_at_ms);
            self.0.extend(by_age.drain(MAX_NAMES / 2..));
        }
    }

    fn apply(&mut self, changes: &Self) {
        changes.0.iter().for_each(|(name, (value, at_ms))| self.set(name, *value, *at_ms));
    }
}
