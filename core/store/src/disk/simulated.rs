//! A disk in memory that loses power on request.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Access, Disk, File, PAGE};

const SECTOR: usize = 512;

/// Keeps what was synced apart from what was only written. Clones share one disk.
#[derive(Clone, Debug, Default)]
pub struct SimulatedDisk(Arc<(Mutex<State>, Condvar)>);

#[derive(Debug, Default)]
struct State {
    contents: Vec<Contents>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    changes_until_power_loss: Option<u64>,
    syncs_held: bool,
    syncs_ignored: bool,
    free_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default)]
struct Contents {
    written: Vec<u8>,
    synced: Vec<u8>,
}

impl SimulatedDisk {
    /// Lets `changes` more writes, syncs and renames through, and fails all that follow.
    pub fn lose_power_after(&self, changes: u64) {
        self.state().changes_until_power_loss = Some(changes);
    }

    /// While held, a sync of a file does not return.
    pub fn hold_syncs(&self, held: bool) {
        self.state().syncs_held = held;
        self.0.1.notify_all();
    }

    /// Sets the free space that it reports. Writes succeed all the same.
    pub fn set_free_bytes(&self, bytes: u64) {
        self.state().free_bytes = Some(bytes);
    }

    /// Makes syncs of files do nothing, to show that a check of durability can fail.
    pub fn ignore_syncs(&self) {
        self.state().syncs_ignored = true;
    }

    /// Cuts the power, and returns the disk as it is found afterwards: of what was not synced,
    /// each sector may or may not have arrived.
    #[must_use]
    pub fn after_power_loss(&self, seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut state = self.state();
        state.changes_until_power_loss = Some(0);
        let names = if random.random() { &state.names } else { &state.synced_names };
        let mut found = State::default();
        for (path, number) in names {
            let Contents { written, synced } = &state.contents[*number];
            let mut bytes = synced.clone();
            if random.random() {
                bytes.resize(written.len(), 0);
            }
            for (sector, newer) in bytes.chunks_mut(SECTOR).zip(written.chunks(SECTOR)) {
                if sector.len() == newer.len() && random.random() {
                    sector.copy_from_slice(newer);
                }
            }
            found.names.insert(path.clone(), found.contents.len());
            found.contents.push(Contents { written: bytes.clone(), synced: bytes });
        }
        found.synced_names = found.names.clone();
        Self(Arc::new((Mutex::new(found), Condvar::new())))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock()
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if let Some(left) = &mut state.changes_until_power_loss {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the power is off"))?;
        }
        Ok(state)
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let number = *self.state().names.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(SimulatedFile { disk: self.clone(), number, access }))
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let mut state = self.change()?;
        let number = state.contents.len();
        state.contents.push(Contents::default());
        state.names.insert(path.to_owned(), number);
        Ok(Box::new(SimulatedFile { disk: self.clone(), number, access }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change()?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.change()?;
        let number = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), number);
        Ok(())
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.state();
        let inside = state.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.synced_names.retain(|path, _| path.parent() != Some(dir));
        let inside = state.names.iter().filter(|(path, _)| path.parent() == Some(dir));
        state.synced_names.extend(inside.map(|(path, number)| (path.clone(), *number)));
        Ok(())
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(self.state().free_bytes.unwrap_or(u64::MAX))
    }
}

#[derive(Debug)]
struct SimulatedFile {
    disk: SimulatedDisk,
    number: usize,
    access: Access,
}

impl SimulatedFile {
    fn check_alignment(&self, offset: u64, bytes: &[u8]) {
        let aligned = (offset as usize | bytes.len() | bytes.as_ptr().addr()).is_multiple_of(PAGE);
        assert!(aligned || self.access == Access::Cached, "direct I/O must be in whole pages");
    }
}

impl File for SimulatedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.check_alignment(offset, buffer);
        let state = self.disk.state();
        let rest = state.contents[self.number].written.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.check_alignment(offset, bytes);
        let written = &mut self.disk.change()?.contents[self.number].written;
        let range = offset as usize..offset as usize + bytes.len();
        written.resize(written.len().max(range.end), 0);
        written[range].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.0.1.wait_while(&mut self.disk.state(), |state| state.syncs_held);
        let state = &mut *self.disk.change()?;
        if !state.syncs_ignored {
            let contents = &mut state.contents[self.number];
            contents.synced.clone_from(&contents.written);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().contents[self.number].written.len() as u64)
    }

    fn resize(&self, len: u64) -> io::Result<()> {
        self.disk.change()?.contents[self.number].written.resize(len as usize, 0);
        Ok(())
    }
}
