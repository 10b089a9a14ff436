//! The disk as a trait, so that a test can lose power at any write.

mod aligned;
mod os;
#[cfg(any(test, feature = "simulation"))]
mod simulated;

use std::fmt::Debug;
use std::io;
use std::path::Path;

pub(crate) use aligned::AlignedBuf;
pub use os::OsDisk;
#[cfg(any(test, feature = "simulation"))]
pub use simulated::SimulatedDisk;

/// The alignment of memory, offset and length in [`Access::Direct`].
pub const PAGE: usize = 4096;

/// How a file's bytes travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Through the page cache.
    Cached,
    /// In whole pages, around the page cache where the filesystem can. This saves a copy, and is
    /// no substitute for [`File::sync`].
    Direct,
}

/// A filesystem.
pub trait Disk: Debug + Send + Sync + 'static {
    /// Opens a file that exists.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;
    /// Creates an empty file for its owner only, in place of any other.
    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Renames a file within its directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Creates a directory unless it exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// The space left for files in a directory.
    fn free_bytes(&self, dir: &Path) -> io::Result<u64>;
}

/// An open file.
pub trait File: Debug + Send + Sync {
    /// Fills `buffer` or reads to the end of the file, and returns the count.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes what was written durable.
    fn sync(&self) -> io::Result<()>;
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Cuts the file, or extends it with zeros.
    fn resize(&self, len: u64) -> io::Result<()>;
}
