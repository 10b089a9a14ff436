//! What can go wrong on disk.

use std::io;
use std::path::{Path, PathBuf};

use crate::FORMAT_VERSION;

/// A fault of the disk or of the data directory.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} is damaged at offset {offset}: {what}", path.display())]
    Corrupt { path: PathBuf, offset: u64, what: &'static str },
    #[error("{} is missing, though other files of the data directory need it", path.display())]
    Missing { path: PathBuf },
    #[error(
        "{} has format version {found}, and this warren reads version {FORMAT_VERSION}: \
         run a newer warren",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("the checkpoint database failed: {0}")]
    Database(String),
    #[error("the data directory {} is in use by another broker", path.display())]
    InUse { path: PathBuf },
    #[error(
        "the data directory {} holds RabbitMQ's data ({}), which warren cannot read: \
         give warren a directory of its own",
        path.display(),
        found.display()
    )]
    HoldsRabbitMq { path: PathBuf, found: PathBuf },
    #[error("the store has stopped")]
    Stopped,
}

impl StoreError {
    pub(crate) fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|source| StoreError::Io { path: path.to_owned(), source })
    }
}
