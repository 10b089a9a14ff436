//! A reference-counted byte string in one allocation, behind a pointer of one word.
//!
//! `Arc<[u8]>` cannot grow in place while a body arrives, and its pointer takes two words.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

/// Starts the allocation. `capacity` bytes follow it, of which the first `len` are initialised.
#[repr(C)]
struct Head {
    references: AtomicUsize,
    len: u32,
    capacity: u32,
}

fn layout(capacity: u32) -> Layout {
    Layout::from_size_align(size_of::<Head>() + capacity as usize, align_of::<Head>())
        .expect("a 32-bit size fits a layout")
}

fn checked_capacity(bytes: usize) -> u32 {
    u32::try_from(bytes).expect("adapters cap messages far below 4 GiB")
}

/// Immutable and cheap to clone.
pub(crate) struct SharedBytes(NonNull<Head>);

// SAFETY: the bytes change only through `UniqueBytes`, which is the sole owner, and the count is
// atomic.
unsafe impl Send for SharedBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedBytes {}

impl SharedBytes {
    #[inline]
    pub(crate) fn as_slice(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes follow the head, and live as long as `self`.
        unsafe { std::slice::from_raw_parts(self.data(), self.head().len as usize) }
    }

    #[inline]
    fn head(&self) -> &Head {
        // SAFETY: the allocation lives while any reference to it does.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn data(&self) -> *mut u8 {
        // SAFETY: the allocation is at least one head long.
        unsafe { self.0.add(1).cast().as_ptr() }
    }
}

impl Clone for SharedBytes {
    #[inline]
    fn clone(&self) -> Self {
        self.head().references.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl Drop for SharedBytes {
    #[inline]
    fn drop(&mut self) {
        let references = &self.head().references;
        // A sole owner cannot race with anyone, so it skips the locked instruction.
        if references.load(Ordering::Acquire) != 1
            && references.fetch_sub(1, Ordering::Release) != 1
        {
            return;
        }
        fence(Ordering::Acquire);
        let layout = layout(self.head().capacity);
        // SAFETY: this was the last reference, and `layout` is the one it was allocated with.
        unsafe { alloc::dealloc(self.0.as_ptr().cast(), layout) }
    }
}

/// Bytes that are still being written. Never cloned, so its count is one.
pub(crate) struct UniqueBytes(SharedBytes);

impl UniqueBytes {
    #[inline]
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let capacity = checked_capacity(capacity);
        let layout = layout(capacity);
        // SAFETY: the layout includes the head, so its size is not zero.
        let head = NonNull::new(unsafe { alloc::alloc(layout) }.cast::<Head>())
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: the allocation is fresh, and sized and aligned for a head.
        unsafe { head.write(Head { references: AtomicUsize::new(1), len: 0, capacity }) };
        Self(SharedBytes(head))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.head().len as usize
    }

    #[inline]
    pub(crate) fn spare(&self) -> usize {
        self.0.head().capacity as usize - self.len()
    }

    /// Makes room for exactly `additional` more bytes.
    pub(crate) fn reserve(&mut self, additional: usize) {
        if additional <= self.spare() {
            return;
        }
        let capacity = checked_capacity(self.len().saturating_add(additional));
        let (old, new) = (layout(self.0.head().capacity), layout(capacity));
        // SAFETY: this is the only pointer to the allocation, which was made with `old`.
        let moved = unsafe { alloc::realloc(self.0.0.as_ptr().cast(), old, new.size()) };
        self.0.0 = NonNull::new(moved.cast()).unwrap_or_else(|| alloc::handle_alloc_error(new));
        // SAFETY: the head was moved with the allocation, and nothing else refers to it.
        unsafe { self.0.0.as_mut().capacity = capacity };
    }

    #[inline]
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        if bytes.len() > self.spare() {
            self.reserve(bytes.len());
        }
        let len = self.len();
        // SAFETY: the bytes fit the capacity, which fits 32 bits. `bytes` cannot overlap an
        // allocation that is borrowed mutably.
        unsafe {
            self.0.data().add(len).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.0.0.as_mut().len = (len + bytes.len()) as u32;
        }
    }

    #[inline]
    pub(crate) fn freeze(self) -> SharedBytes {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_keeps_the_bytes_and_a_clone_outlives_its_original() {
        let mut bytes = UniqueBytes::with_capacity(0);
        let expected: Vec<u8> = (0..100_000u32).map(|n| n as u8).collect();
        expected.chunks(777).for_each(|chunk| bytes.extend(chunk));
        let original = bytes.freeze();
        let clone = original.clone();
        drop(original);
        assert_eq!(clone.as_slice(), expected);
    }
}
