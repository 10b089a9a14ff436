//! The thread that writes, syncs and indexes the log's batches.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use super::Enlisted;
use super::batch::{Address, Batch, HEADER_LEN};
use super::record::Carryover;
use crate::StoreError;
use crate::checkpoint::keeper::Report;
use crate::disk::File;
use crate::error::AtPath;
use crate::files::{CONTENTS_START, DataFile};
use crate::store::Shared;
use crate::stream::commit_all;

/// Tiny blocks would fill memory with index entries long before they fill the log.
const MAX_BLOCKS_PER_LOG: usize = 64 << 10;

/// An allocated and filled file, ready to be one generation of the log.
pub(crate) struct LogFile {
    pub(crate) file: Box<dyn File>,
    pub(crate) path: PathBuf,
    pub(crate) data: Arc<DataFile>,
}

pub(crate) struct Writer {
    pub(crate) shared: Arc<Shared>,
    pub(crate) salt: u64,
    pub(crate) spares: Receiver<LogFile>,
    pub(crate) keeper: Sender<Report>,
}

struct CurrentLog {
    log: LogFile,
    next: Address,
    carryover: Carryover,
}

impl Writer {
    pub(crate) fn run(self) {
        // After a failed write or sync nobody knows what the disk holds, so there is no retry.
        if let Err(error) = self.write_until_closed() {
            self.shared.fail(error);
        }
        self.shared.log.mark_stopped();
    }

    fn write_until_closed(&self) -> Result<(), StoreError> {
        let Shared { log, index, options, .. } = &*self.shared;
        let half = options.log_file_bytes / 2;
        let mut current = self.next_log()?;
        let mut synced = current.next;
        let mut batch = Batch::default();
        let mut streams = Enlisted::default();
        while log.take(&mut batch, &mut streams) {
            commit_all(&mem::take(&mut streams.logs), options.sync, &mut streams.pages)?;
            if batch.is_empty() {
                log.mark_committed();
                log.mark_indexed();
                continue;
            }
            let overflows = current.next.offset + batch.sealed_len() > options.log_file_bytes;
            if (overflows && current.next.offset > CONTENTS_START)
                || current.carryover.blocks > MAX_BLOCKS_PER_LOG
            {
                synced = self.seal(current)?;
                current = self.next_log()?;
            }
            let CurrentLog { log: LogFile { file, path, data }, next, carryover } = &mut current;
            let offset = next.offset;
            let (pages, records) = batch.seal(self.salt, *next, synced);
            file.write_at(offset, pages).at(path)?;
            next.offset += pages.len() as u64;
            if options.sync {
                file.sync().at(path)?;
                synced = *next;
            }
            log.mark_committed();

            let records_at = offset + HEADER_LEN as u64;
            let applied = carryover.apply(records, data, records_at, &mut index.lock());
            applied.expect("the batch was encoded by this process");
            log.mark_indexed();
            if (offset..next.offset).contains(&half) {
                self.keeper.send(Report::HalfFull).ok();
            }
        }
        self.seal(current).map(drop)
    }

    fn next_log(&self) -> Result<CurrentLog, StoreError> {
        let log = self.spares.try_recv().or_else(|_| {
            self.keeper.send(Report::OutOfLogs).ok();
            self.spares.recv().map_err(|_| StoreError::Stopped)
        })?;
        let next = Address { generation: log.data.number, offset: CONTENTS_START };
        Ok(CurrentLog { log, next, carryover: Carryover::default() })
    }

    /// Hands a log to the keeper, and returns where it ends.
    fn seal(&self, current: CurrentLog) -> Result<Address, StoreError> {
        let CurrentLog { log, next, carryover } = current;
        if !self.shared.options.sync {
            log.file.sync().at(&log.path)?;
        }
        self.keeper.send(Report::Sealed(log.data, carryover)).ok();
        Ok(next)
    }
}
