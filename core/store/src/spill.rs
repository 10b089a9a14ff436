//! Messages that were never logged, written out to free memory. They do not outlive the process.

use std::ops::Range;
use std::sync::Arc;

use warren_message::Message;

use crate::block::{Block, Extent, Places};
use crate::disk::File;
use crate::error::AtPath;
use crate::files::{CONTENTS_START, DataFile, Files, Kind, worth_compacting};
use crate::index::Index;
use crate::payload::{MAX_PLACES, PayloadBuf};
use crate::{Lane, StoreError};

pub(crate) struct Spill {
    pub(crate) index: Index,
    files: Files,
    file_bytes: u64,
    full: Vec<Arc<DataFile>>,
    current: Option<SpillFile>,
    next_number: u64,
}

struct SpillFile {
    file: Box<dyn File>,
    data: Arc<DataFile>,
    end: u64,
}

impl Spill {
    pub(crate) fn new(files: Files, file_bytes: u64) -> Self {
        let index = Index::overlapping();
        Self { index, files, file_bytes, full: Vec::new(), current: None, next_number: 0 }
    }

    /// Writes `messages`, which ascend, and removes from it those that were written.
    pub(crate) fn write(
        &mut self,
        lane: Lane,
        messages: &mut Vec<(u64, Message)>,
    ) -> Result<(), StoreError> {
        let mut written = 0;
        let mut result = Ok(());
        while let (Some(&(base, _)), Ok(())) = (messages.get(written), &result) {
            let (mut payload, mut live) = (PayloadBuf::default(), Places::default());
            for (seq, message) in &messages[written..] {
                if seq - base >= MAX_PLACES || payload.summary.is_full() {
                    break;
                }
                payload.push((seq - base) as u16, message.as_bytes());
                live.insert((seq - base) as u16);
            }
            result = self.append(&payload).map(|extent| {
                written += usize::from(payload.summary.messages);
                self.index.blocks.insert((lane, base), Block { extent, live });
            });
        }
        messages.drain(..written);
        result
    }

    pub(crate) fn settle(&mut self, lane: Lane, ranges: &[Range<u64>]) {
        ranges.iter().for_each(|seqs| self.index.settle(lane, seqs));
    }

    /// Deletes the files that are no longer needed, and empties the emptiest.
    pub(crate) fn reclaim(&mut self) -> Result<(), StoreError> {
        self.files.remove_unused(&mut self.full);
        let Some(&emptiest) = worth_compacting(&self.full, self.file_bytes).first() else {
            return Ok(());
        };
        let inside =
            self.index.blocks.iter().filter(|(_, block)| block.extent.file.number == emptiest);
        let inside: Vec<_> = inside.map(|(key, block)| (*key, block.clone())).collect();
        for (key, Block { extent, live }) in inside {
            let mut payload = PayloadBuf { bytes: Vec::new(), summary: extent.summary };
            self.files.read(&[&extent], |_, bytes| {
                payload.bytes.extend_from_slice(bytes);
                Some(())
            })?;
            let extent = self.append(&payload)?;
            self.index.blocks.insert(key, Block { extent, live });
        }
        Ok(())
    }

    /// Ends the current file, so that it too can be deleted.
    pub(crate) fn close_file(&mut self) {
        self.full.extend(self.current.take().map(|current| current.data));
    }

    fn append(&mut self, payload: &PayloadBuf) -> Result<Arc<Extent>, StoreError> {
        if self.current.as_ref().is_some_and(|current| current.end >= self.file_bytes) {
            self.close_file();
        }
        let current = match &mut self.current {
            Some(current) => current,
            none => {
                let path = self.files.path(Kind::Spill, self.next_number);
                let file = self.files.create(Kind::Spill, &path)?;
                let data = DataFile::new(Kind::Spill, self.next_number);
                self.next_number += 1;
                none.insert(SpillFile { file, data, end: CONTENTS_START })
            }
        };
        let path = self.files.path(Kind::Spill, current.data.number);
        current.file.write_at(current.end, &payload.bytes).at(&path)?;
        let checksum = crc32fast::hash(&payload.bytes);
        let extent = Extent::new(&current.data, current.end, checksum, payload.summary);
        current.end = extent.end();
        Ok(extent)
    }
}
