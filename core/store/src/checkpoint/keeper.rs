//! The thread that checkpoints full logs, keeps a spare log ready, and gives back disk space.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::Checkpoint;
use crate::StoreError;
use crate::disk::{AlignedBuf, PAGE};
use crate::error::AtPath;
use crate::files::{DataFile, Kind};
use crate::log::record::Carryover;
use crate::log::writer::LogFile;
use crate::store::Shared;

const TICK: Duration = Duration::from_secs(1);
const FILL_STEP_BYTES: usize = 256 << 10;

/// What the writer tells the keeper.
pub(crate) enum Report {
    Sealed(Arc<DataFile>, Carryover),
    HalfFull,
    OutOfLogs,
}

pub(crate) struct Keeper {
    pub(crate) shared: Arc<Shared>,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) reports: Receiver<Report>,
    pub(crate) spares: Sender<LogFile>,
    /// Log files that the checkpoint has replaced.
    pub(crate) reusable: Vec<u64>,
    pub(crate) next_generation: u64,
}

impl Keeper {
    pub(crate) fn run(mut self) {
        if let Err(error) = self.keep_until_closed() {
            self.shared.fail(error);
        }
    }

    fn keep_until_closed(&mut self) -> Result<(), StoreError> {
        self.supply_log()?;
        self.supply_log()?;
        let mut sealed = None;
        loop {
            let report = self.reports.recv_timeout(TICK);
            let closed = matches!(report, Err(RecvTimeoutError::Disconnected));
            // A sealed log waits for the next report. By then the messages that were in flight
            // are settled, and a queue that keeps up has nothing to copy.
            if let Some((log, carryover)) = sealed.take() {
                self.retire(log, &carryover)?;
                self.supply_log()?;
            } else if !self.checkpoint.segments_to_compact(&self.shared).is_empty() {
                self.take_checkpoint(self.checkpoint.generation, &Carryover::default())?;
            }
            self.tidy()?;
            match report {
                Ok(Report::Sealed(log, carryover)) => sealed = Some((log, carryover)),
                _ if closed => return Ok(()),
                _ => {}
            }
        }
    }

    fn retire(&mut self, log: Arc<DataFile>, carryover: &Carryover) -> Result<(), StoreError> {
        self.take_checkpoint(log.number, carryover)?;
        // A read that began before the checkpoint may still be in the file.
        while !log.is_unused() {
            thread::sleep(Duration::from_millis(1));
        }
        self.reusable.push(log.number);
        Ok(())
    }

    fn take_checkpoint(
        &mut self,
        generation: u64,
        carryover: &Carryover,
    ) -> Result<(), StoreError> {
        let copied = self.until_there_is_space(|keeper| {
            keeper.checkpoint.copy(&keeper.shared, generation, carryover)
        })?;
        self.checkpoint.commit(&self.shared, generation, carryover, copied)
    }

    fn supply_log(&mut self) -> Result<(), StoreError> {
        let log = self.until_there_is_space(Self::prepare_log)?;
        self.next_generation += 1;
        self.spares.send(log).ok();
        Ok(())
    }

    /// A sync is much cheaper when it overwrites allocated blocks, so logs are filled and reused.
    fn prepare_log(&mut self) -> Result<LogFile, StoreError> {
        let Shared { files, options, .. } = &*self.shared;
        let (file, old_path) = match self.reusable.last() {
            Some(old) => (files.open(Kind::Log, *old)?, files.path(Kind::Log, *old)),
            None => {
                let path = files.dir(Kind::Log).join("new");
                (files.create(Kind::Log, &path)?, path)
            }
        };
        let wanted = options.log_file_bytes.next_multiple_of(PAGE as u64);
        let size = file.size().at(&old_path)? / PAGE as u64 * PAGE as u64;
        if size != wanted {
            let mut zeros = AlignedBuf::default();
            zeros.resize(FILL_STEP_BYTES);
            for offset in (size..wanted).step_by(FILL_STEP_BYTES) {
                let len = FILL_STEP_BYTES.min((wanted - offset) as usize);
                file.write_at(offset, &zeros[..len]).at(&old_path)?;
            }
            file.resize(wanted).and_then(|()| file.sync()).at(&old_path)?;
        }
        let path = files.path(Kind::Log, self.next_generation);
        files.disk.rename(&old_path, &path).at(&path)?;
        self.reusable.pop();
        files.sync_dir(Kind::Log)?;
        Ok(LogFile { file, path, data: DataFile::new(Kind::Log, self.next_generation) })
    }

    /// Waits out a full disk, with publishers paused. Any other fault ends the store.
    fn until_there_is_space<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        loop {
            match attempt(self) {
                Err(error)
                    if error.is_disk_full() && !self.shared.closing.load(Ordering::Relaxed) =>
                {
                    tracing::error!("waiting for disk space: {error}");
                    self.tidy()?;
                    self.shared.low_disk.store(true, Ordering::Relaxed);
                    thread::sleep(TICK);
                }
                result => return result,
            }
        }
    }

    fn tidy(&mut self) -> Result<(), StoreError> {
        self.checkpoint.remove_unused_segments(&self.shared)?;
        let Shared { files, options, low_disk, .. } = &*self.shared;
        // Both logs may be full of live messages, and each needs a segment.
        low_disk.store(files.free_bytes()? < 2 * options.log_file_bytes, Ordering::Relaxed);
        Ok(())
    }
}
