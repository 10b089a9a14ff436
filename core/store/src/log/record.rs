//! The records of the log, and what each does to the index. The writer and recovery both apply
//! them here, so a replay gives the state that the running store had.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::Lane;
use crate::block::{Block, Extent, Places};
use crate::files::DataFile;
use crate::index::Index;
use crate::payload::Summary;

/// Encoded by postcard, so variants are only ever added, at the end.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    /// The payload's bytes follow the record.
    Payload(Summary),
    /// Gives a lane the messages of the `payload`th payload of this batch.
    Enqueue {
        lane: Lane,
        first_seq: u64,
        payload: u32,
    },
    Settle {
        lane: Lane,
        seqs: Range<u64>,
    },
    DropQueue(u64),
    #[serde(borrow)]
    Fact(FactChange<'a>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FactChange<'a> {
    Put { key: &'a [u8], value: &'a [u8] },
    Remove { key: &'a [u8] },
    RemovePrefix { prefix: &'a [u8] },
}

/// What the next checkpoint must take over from one or more logs.
#[derive(Debug, Default)]
pub(crate) struct Carryover {
    pub(crate) lanes: HashSet<Lane>,
    pub(crate) blocks: usize,
    /// The `Fact` records, as they were encoded.
    facts: Vec<u8>,
}

impl Carryover {
    /// Applies the `records` that lie at `offset` in `file`. `None` if they are malformed.
    pub(crate) fn apply(
        &mut self,
        records: &[u8],
        file: &Arc<DataFile>,
        offset: u64,
        index: &mut Index,
    ) -> Option<()> {
        let mut payloads = Vec::new();
        let mut rest = records;
        while !rest.is_empty() {
            let (record, mut after) = postcard::take_from_bytes(rest).ok()?;
            match record {
                Record::Payload(summary) => {
                    let at = offset + (records.len() - after.len()) as u64;
                    let checksum = crc32fast::hash(after.split_off(..summary.len as usize)?);
                    payloads.push(Extent::new(file, at, checksum, summary));
                }
                Record::Enqueue { lane, first_seq, payload } => {
                    let extent = payloads.get(payload as usize)?.clone();
                    let live = Places::first(extent.summary.messages);
                    index.blocks.insert((lane, first_seq), Block { extent, live });
                    self.lanes.insert(lane);
                    self.blocks += 1;
                }
                Record::Settle { lane, seqs } => index.settle(lane, &seqs),
                Record::DropQueue(queue) => index.drop_queue(queue),
                Record::Fact(_) => self.facts.extend_from_slice(&rest[..rest.len() - after.len()]),
            }
            rest = after;
        }
        Some(())
    }

    /// The changes to facts, in order.
    pub(crate) fn facts(&self) -> impl Iterator<Item = FactChange<'_>> {
        let mut rest = &self.facts[..];
        std::iter::from_fn(move || {
            let record;
            (record, rest) = postcard::take_from_bytes(rest).ok()?;
            if let Record::Fact(change) = record { Some(change) } else { None }
        })
    }
}
