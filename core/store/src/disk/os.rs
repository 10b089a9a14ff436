//! The operating system's filesystem. The store's Linux-only calls are all here.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;

use super::{Access, Disk, File};

/// The real disk.
#[derive(Clone, Copy, Debug)]
pub struct OsDisk;

impl Disk for OsDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        open(&mut OpenOptions::new(), path, access)
    }

    fn create(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        open(OpenOptions::new().create(true).truncate(true).mode(0o600), path, access)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn free_bytes(&self, dir: &Path) -> io::Result<u64> {
        let space = rustix::fs::statvfs(dir)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }
}

fn open(options: &mut OpenOptions, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
    let file = options.read(true).write(true).open(path)?;
    if access == Access::Direct {
        bypass_page_cache(&file);
    }
    Ok(Box::new(file))
}

/// A filesystem without direct I/O refuses, and the file then works as well through the cache.
#[cfg(target_os = "linux")]
fn bypass_page_cache(file: &fs::File) {
    rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::DIRECT).ok();
}

#[cfg(not(target_os = "linux"))]
fn bypass_page_cache(_: &fs::File) {}

impl File for fs::File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match FileExt::read_at(self, &mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn resize(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }
}
