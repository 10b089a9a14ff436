//! The files that hold messages: their names, their first page, and reading from them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::block::Extent;
use crate::disk::{Access, AlignedBuf, Disk, File, PAGE};
use crate::error::AtPath;
use crate::{FORMAT_VERSION, StoreError};

/// Where a file's contents start: its first page holds only the format version.
pub(crate) const CONTENTS_START: u64 = PAGE as u64;

const MAGIC: &[u8; 8] = b"warren\0\0";

/// Reading through a gap this small costs less than a second read.
const MAX_GAP_BYTES: u64 = 32 << 10;
const MAX_JOINED_READ_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Log,
    Segment,
    Spill,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Log, Self::Segment, Self::Spill];

    /// Spill files are never synced, and often read and deleted before they reach the disk.
    fn access(self) -> Access {
        if self == Self::Spill { Access::Cached } else { Access::Direct }
    }
}

/// A file that extents point into. It may be deleted or reused once nothing else refers to it.
#[derive(Debug)]
pub(crate) struct DataFile {
    pub(crate) kind: Kind,
    /// For a log, its generation.
    pub(crate) number: u64,
    pub(crate) written_bytes: AtomicU64,
    pub(crate) live_bytes: AtomicU64,
}

impl DataFile {
    pub(crate) fn new(kind: Kind, number: u64) -> Arc<Self> {
        Arc::new(Self { kind, number, written_bytes: 0.into(), live_bytes: 0.into() })
    }

    pub(crate) fn is_unused(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }

    fn live(&self) -> u64 {
        self.live_bytes.load(Ordering::Relaxed)
    }

    fn dead(&self) -> u64 {
        self.written_bytes.load(Ordering::Relaxed).saturating_sub(self.live())
    }
}

/// The emptiest files, holding about `budget_bytes` of live data, once the dead space in all of
/// `files` passes their live data by that budget.
pub(crate) fn worth_compacting(files: &[Arc<DataFile>], budget_bytes: u64) -> Vec<u64> {
    let total = |bytes: fn(&DataFile) -> u64| files.iter().map(|file| bytes(file)).sum::<u64>();
    if total(DataFile::dead) <= total(DataFile::live) + budget_bytes {
        return Vec::new();
    }
    let sparse = files.iter().filter(|file| file.dead() > file.live());
    let mut sparse: Vec<_> = sparse.map(|file| (file.live(), file.number)).collect();
    sparse.sort_unstable();
    let mut taken = 0;
    let within_budget = |(live, _): &(u64, u64)| {
        taken += live;
        taken - live < budget_bytes
    };
    sparse.into_iter().take_while(within_budget).map(|(_, number)| number).collect()
}

/// The data directory on its disk.
#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) root: PathBuf,
}

impl Files {
    pub(crate) fn free_bytes(&self) -> Result<u64, StoreError> {
        self.disk.free_bytes(&self.root).at(&self.root)
    }

    pub(crate) fn dir(&self, kind: Kind) -> PathBuf {
        self.root.join(match kind {
            Kind::Log => "log",
            Kind::Segment => "segments",
            Kind::Spill => "spill",
        })
    }

    pub(crate) fn path(&self, kind: Kind, number: u64) -> PathBuf {
        self.dir(kind).join(format!("{number:012}"))
    }

    /// The numbers of the files of one kind, in order.
    pub(crate) fn list(&self, kind: Kind) -> Result<Vec<u64>, StoreError> {
        let dir = self.dir(kind);
        let names = self.disk.list(&dir).at(&dir)?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(crate) fn open(&self, kind: Kind, number: u64) -> Result<Box<dyn File>, StoreError> {
        let path = self.path(kind, number);
        self.disk.open(&path, kind.access()).at(&path)
    }

    /// Creates a file and writes its first page.
    pub(crate) fn create(&self, kind: Kind, path: &Path) -> Result<Box<dyn File>, StoreError> {
        let mut page = AlignedBuf::default();
        page.extend_from_slice(&format_mark());
        page.pad_to_page();
        let file = self.disk.create(path, kind.access()).at(path)?;
        file.write_at(0, &page).at(path)?;
        Ok(file)
    }

    pub(crate) fn remove(&self, kind: Kind, number: u64) -> Result<(), StoreError> {
        let path = self.path(kind, number);
        self.disk.remove(&path).at(&path)
    }

    /// Deletes the files that nothing refers to any more, and takes them off the list.
    pub(crate) fn remove_unused(&self, files: &mut Vec<Arc<DataFile>>) {
        for file in files.extract_if(.., |file| file.is_unused()) {
            if let Err(error) = self.remove(file.kind, file.number) {
                tracing::warn!("could not delete a file that is no longer needed: {error}");
            }
        }
    }

    pub(crate) fn sync_dir(&self, kind: Kind) -> Result<(), StoreError> {
        let dir = self.dir(kind);
        self.disk.sync_dir(&dir).at(&dir)
    }

    /// Reads and verifies extents, joining neighbours into one read. `visit` gets each one's
    /// place in `extents` and its bytes, in the order of the disk.
    pub(crate) fn read(
        &self,
        extents: &[&Extent],
        mut visit: impl FnMut(usize, &[u8]) -> Option<()>,
    ) -> Result<(), StoreError> {
        let mut order: Vec<usize> = (0..extents.len()).collect();
        order.sort_by_key(|at| (extents[*at].file_id(), extents[*at].offset));
        let mut buffer = AlignedBuf::default();
        for same_file in order.chunk_by(|a, b| extents[*a].file_id() == extents[*b].file_id()) {
            let (kind, number) = extents[same_file[0]].file_id();
            let (file, path) = (self.open(kind, number)?, self.path(kind, number));
            let mut rest = same_file;
            while let Some(first) = rest.first() {
                let start = extents[*first].offset / PAGE as u64 * PAGE as u64;
                let mut end = extents[*first].end();
                let joins = |at: &&usize| {
                    let next = extents[**at];
                    let near = next.offset <= end + MAX_GAP_BYTES
                        && next.end() <= end.max(start + MAX_JOINED_READ_BYTES);
                    end = if near { end.max(next.end()) } else { end };
                    near
                };
                let joined;
                (joined, rest) = rest.split_at(rest.iter().take_while(joins).count());

                let len = ((end - start) as usize).next_multiple_of(PAGE);
                buffer.resize(len.max(buffer.len()));
                let filled = file.read_at(start, &mut buffer[..len]).at(&path)?;
                for at in joined {
                    let Extent { offset, checksum, .. } = *extents[*at];
                    let range = (offset - start) as usize..(extents[*at].end() - start) as usize;
                    let bytes = buffer[..filled].get(range);
                    let bytes = bytes.filter(|bytes| crc32fast::hash(bytes) == checksum);
                    bytes.and_then(|bytes| visit(*at, bytes)).ok_or_else(|| {
                        let what = "the messages there do not match their checksum";
                        StoreError::Corrupt { path: path.clone(), offset, what }
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// What every file starts with.
pub(crate) fn format_mark() -> Vec<u8> {
    [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat()
}

/// Checks the start of a file.
pub(crate) fn check_format(path: &Path, contents: &[u8]) -> Result<(), StoreError> {
    let version = contents.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk());
    match version.map(|version| u32::from_le_bytes(*version)) {
        Some(FORMAT_VERSION) => Ok(()),
        Some(found @ 1..) => Err(StoreError::NewerFormat { path: path.to_owned(), found }),
        _ => {
            let what = "it does not start as warren's files do";
            Err(StoreError::Corrupt { path: path.to_owned(), offset: 0, what })
        }
    }
}
