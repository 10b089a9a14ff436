//! A growable buffer that starts on a page boundary, as direct I/O needs.

use std::ops::{Deref, DerefMut};

use super::PAGE;

#[derive(Debug, Default)]
pub(crate) struct AlignedBuf {
    /// Never grows by itself, since a move would break the alignment.
    storage: Vec<u8>,
    start: usize,
}

impl AlignedBuf {
    #[inline]
    pub(crate) fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.storage.extend_from_slice(bytes);
    }

    /// Cuts the contents, or extends them with zeros.
    pub(crate) fn resize(&mut self, len: usize) {
        self.reserve(len.saturating_sub(self.len()));
        self.storage.resize(self.start + len, 0);
    }

    pub(crate) fn pad_to_page(&mut self) {
        self.resize(self.len().next_multiple_of(PAGE));
    }

    /// Discards the first `len` bytes.
    pub(crate) fn advance(&mut self, len: usize) {
        self.storage.drain(self.start..self.start + len);
    }

    pub(crate) fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    #[inline]
    fn reserve(&mut self, additional: usize) {
        if additional > self.storage.capacity() - self.storage.len() {
            self.grow(additional);
        }
    }

    #[cold]
    fn grow(&mut self, additional: usize) {
        let wanted = (self.len() + additional).max(self.len() * 2);
        let mut storage = Vec::<u8>::with_capacity(wanted.next_multiple_of(PAGE) + PAGE);
        let start = storage.as_ptr().addr().wrapping_neg() % PAGE;
        storage.resize(start, 0);
        storage.extend_from_slice(self);
        *self = Self { storage, start };
    }
}

impl Deref for AlignedBuf {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.storage[self.start..]
    }
}

impl DerefMut for AlignedBuf {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}
