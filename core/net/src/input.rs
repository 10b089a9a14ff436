//! Bytes that were read and not yet parsed. Reads go into the thread's scratch buffer and are
//! parsed there; a connection keeps only what was left over.

use std::cell::RefCell;
use std::io;
use std::mem::MaybeUninit;
use std::task::{Poll, ready};

use tokio::io::ReadBuf;

const SCRATCH_BYTES: usize = 256 << 10;

/// A leftover this small is copied in front of the next read. A larger one is added to.
const CARRY_FORWARD_BYTES: usize = 16 << 10;

thread_local! {
    static SCRATCH: RefCell<Box<[MaybeUninit<u8>]>> = RefCell::new(Box::new_uninit_slice(SCRATCH_BYTES));
}

#[derive(Default)]
pub(crate) struct Input {
    leftover: Vec<u8>,
    parsed: usize,
}

impl Input {
    pub(crate) fn is_empty(&self) -> bool {
        self.leftover.is_empty()
    }

    /// Lets `parse` take from the leftover alone.
    pub(crate) fn parse_leftover<T>(&mut self, parse: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut rest = &self.leftover[self.parsed..];
        let result = parse(&mut rest);
        self.parsed = self.leftover.len() - rest.len();
        if self.parsed == self.leftover.len() {
            *self = Self::default();
        }
        result
    }

    /// Lets `read` fill the scratch buffer, and `parse` take from the leftover and the new bytes.
    #[inline]
    pub(crate) fn poll_read<R, T>(
        &mut self,
        read: impl FnOnce(&mut ReadBuf<'_>) -> Poll<io::Result<R>>,
        parse: impl FnOnce(&mut &[u8]) -> T,
    ) -> Poll<io::Result<(R, T)>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::uninit(scratch);
            let is_small = self.leftover.len() - self.parsed <= CARRY_FORWARD_BYTES;
            if is_small {
                buffer.put_slice(&self.leftover[self.parsed..]);
            }
            let outcome = ready!(read(&mut buffer))?;
            if !is_small {
                self.leftover.drain(..std::mem::take(&mut self.parsed));
                self.leftover.extend_from_slice(buffer.filled());
                return Poll::Ready(Ok((outcome, self.parse_leftover(parse))));
            }
            let mut rest = buffer.filled();
            let result = parse(&mut rest);
            *self = Self { leftover: rest.to_vec(), parsed: 0 };
            Poll::Ready(Ok((outcome, result)))
        })
    }
}
