//! A batch: the records that one sync commits, all or none.
//!
//! ```text
//! checksum: u32 | length: u64 | synced generation: u64 | synced offset: u64 | records | padding
//! ```
//!
//! A batch fills whole pages, so writing one never touches a page that is already synced.

use std::mem;

use foldhash::HashMap;
use warren_message::Message;

use super::record::Record;
use crate::Lane;
use crate::disk::{AlignedBuf, PAGE};
use crate::payload::{self, Summary, WORTH_SHARING_BYTES};

pub(crate) const HEADER_LEN: usize = 28;

/// A place in the sequence of logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) generation: u64,
    pub(crate) offset: u64,
}

/// Records that wait to be written.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    bytes: AlignedBuf,
    payloads: u32,
    /// Payloads that other queues may want too, by the identity of their first message. Holding
    /// the messages keeps those identities unique.
    shareable: HashMap<usize, (Vec<Message>, u32)>,
    encoded: Vec<u8>,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(crate) fn push(&mut self, record: &Record<'_>) {
        if self.is_empty() {
            self.bytes.resize(HEADER_LEN);
        }
        self.encoded.clear();
        self.encoded = postcard::to_extend(record, mem::take(&mut self.encoded))
            .expect("records have no part that postcard refuses");
        self.bytes.extend_from_slice(&self.encoded);
    }

    /// Appends consecutive messages of a lane. Those that are `fanned_out` are written once for
    /// all the lanes that append them to this batch.
    pub(crate) fn enqueue(
        &mut self,
        lane: Lane,
        mut first_seq: u64,
        mut messages: &[Message],
        fanned_out: bool,
    ) {
        while !messages.is_empty() {
            let summary = next_payload(messages, fanned_out);
            let run;
            (run, messages) = messages.split_at(summary.messages.into());
            let payload = self.find_payload(run).unwrap_or_else(|| {
                if fanned_out {
                    self.shareable.insert(run[0].identity(), (run.to_vec(), self.payloads));
                }
                self.push_payload(run, summary)
            });
            self.push(&Record::Enqueue { lane, first_seq, payload });
            first_seq += run.len() as u64;
        }
    }

    /// The pages that [`Self::seal`] will return, in bytes.
    pub(crate) fn sealed_len(&self) -> u64 {
        self.len().next_multiple_of(PAGE) as u64
    }

    /// Completes the header for writing `at`, when all before `synced` is known to be on disk.
    /// Returns the pages to write and the records in them.
    pub(crate) fn seal(&mut self, salt: u64, at: Address, synced: Address) -> (&[u8], &[u8]) {
        let len = self.len();
        let fields = [(len - HEADER_LEN) as u64, synced.generation, synced.offset];
        self.bytes[4..HEADER_LEN].copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        let checksum = checksum(salt, at, &self.bytes[4..]);
        self.bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        self.bytes.pad_to_page();
        (&self.bytes, &self.bytes[HEADER_LEN..len])
    }

    /// Empties the batch, and gives back its memory if that has grown past `keep_bytes`.
    pub(crate) fn clear(&mut self, keep_bytes: usize) {
        if self.bytes.capacity() > keep_bytes {
            *self = Self::default();
        }
        self.bytes.resize(0);
        self.payloads = 0;
        self.shareable.clear();
    }

    fn find_payload(&self, run: &[Message]) -> Option<u32> {
        let (held, payload) = self.shareable.get(&run[0].identity())?;
        let same = held.iter().map(Message::identity).eq(run.iter().map(Message::identity));
        same.then_some(*payload)
    }

    fn push_payload(&mut self, run: &[Message], summary: Summary) -> u32 {
        self.push(&Record::Payload(summary));
        for (place, message) in (0..).zip(run) {
            self.bytes.extend_from_slice(&payload::entry_header(place, message.as_bytes()));
            self.bytes.extend_from_slice(message.as_bytes());
        }
        self.payloads += 1;
        self.payloads - 1
    }
}

/// How many of `messages` go into the next payload. A large message that other queues get too
/// stands alone, since they may not get its neighbours.
fn next_payload(messages: &[Message], fanned_out: bool) -> Summary {
    let mut summary = Summary::default();
    for message in messages {
        let alone = fanned_out && message.as_bytes().len() >= WORTH_SHARING_BYTES;
        if alone && summary.messages > 0 {
            break;
        }
        summary.count(message.as_bytes());
        if alone || summary.is_full() {
            break;
        }
    }
    summary
}

/// A batch that was read back whole.
pub(crate) struct StoredBatch<'a> {
    pub(crate) records: &'a [u8],
    pub(crate) synced: Address,
}

impl<'a> StoredBatch<'a> {
    /// The batch at the start of `bytes`, if one was written `at` that address.
    pub(crate) fn read(salt: u64, at: Address, bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<HEADER_LEN>()?;
        let (stored_checksum, fields) = header.split_first_chunk()?;
        let [len, generation, offset] = <[_; 3]>::try_from(fields.as_chunks().0).ok()?;
        let [len, generation, offset] = [len, generation, offset].map(u64::from_le_bytes);
        let synced = Address { generation, offset };
        // Cheap tests first: recovery tries every page of the unused part of a log.
        if len == 0 || synced > at || generation + 1 < at.generation {
            return None;
        }
        let records = rest.get(..usize::try_from(len).ok()?)?;
        let whole = checksum(salt, at, &bytes[4..HEADER_LEN + records.len()]);
        (whole == u32::from_le_bytes(*stored_checksum)).then_some(Self { records, synced })
    }

    pub(crate) fn len_on_disk(&self) -> u64 {
        (HEADER_LEN + self.records.len()).next_multiple_of(PAGE) as u64
    }
}

/// The address keeps a recycled log's old batches from replaying, and the store's secret salt
/// keeps a message body from posing as a batch.
fn checksum(salt: u64, at: Address, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update([salt, at.generation, at.offset].map(u64::to_le_bytes).as_flattened());
    hasher.update(bytes);
    hasher.finalize()
}
