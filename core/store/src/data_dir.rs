//! The claim on a data directory.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::error::AtPath;

/// Entries that only a RabbitMQ node's directory has.
const RABBITMQ_ENTRIES: [&str; 6] = [
    "msg_stores",
    "coordination",
    "schema.DAT",
    "cluster_nodes.config",
    "nodes_running_at_shutdown",
    "node-type.txt",
];

/// A node's directory may be given itself, or as `mnesia/NODE` under RabbitMQ's home.
const RABBITMQ_DEPTH: usize = 2;

/// A data directory that no other broker can use while this value lives.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Creates the directory if need be, and locks it.
    pub fn claim(path: &Path) -> Result<Self, StoreError> {
        if let Some(found) = find_rabbitmq_data(path, RABBITMQ_DEPTH) {
            return Err(StoreError::HoldsRabbitMq { path: path.to_owned(), found });
        }
        DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)?;
        let lock_path = path.join("lock");
        let lock = File::options().create(true).append(true).mode(0o600).open(&lock_path);
        let lock = lock.at(&lock_path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse { path: path.to_owned() }),
            Err(TryLockError::Error(error)) => Err(error).at(&lock_path),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn find_rabbitmq_data(dir: &Path, depth: usize) -> Option<PathBuf> {
    fs::read_dir(dir).ok()?.flatten().find_map(|entry| {
        if RABBITMQ_ENTRIES.iter().any(|name| entry.file_name() == *name) {
            return Some(entry.path());
        }
        entry.file_type().ok().filter(|kind| !kind.is_file())?;
        find_rabbitmq_data(&entry.path(), depth.checked_sub(1)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_one_owner_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let first = DataDir::claim(dir.path()).unwrap();
        assert!(matches!(DataDir::claim(dir.path()), Err(StoreError::InUse { .. })));
        drop(first);
        DataDir::claim(dir.path()).unwrap();
    }

    #[test]
    fn rabbitmqs_data_is_refused_untouched_at_each_level() {
        let home = tempfile::tempdir().unwrap();
        let node = home.path().join("mnesia/rabbit@host");
        fs::create_dir_all(node.join("msg_stores")).unwrap();
        for dir in node.ancestors().take(3) {
            assert!(matches!(DataDir::claim(dir), Err(StoreError::HoldsRabbitMq { .. })));
            assert!(!dir.join("lock").exists());
        }
    }
}
