//! Writing frames.

use super::{Code, key};

/// Appends one frame, whose length is filled in when this is dropped.
pub(crate) struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

/// Which request a response belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reply {
    pub(crate) key: u16,
    pub(crate) correlation: u32,
}

impl Reply {
    pub(crate) fn start(self, out: &mut Vec<u8>) -> FrameWriter<'_> {
        let mut frame = FrameWriter::new(out, self.key | key::RESPONSE);
        frame.u32(self.correlation);
        frame
    }

    pub(crate) fn ok(self, out: &mut Vec<u8>) -> FrameWriter<'_> {
        let mut frame = self.start(out);
        frame.code(Code::Ok);
        frame
    }

    /// Clients expect the fields of a success, so those follow as zeros.
    pub(crate) fn refuse(self, code: Code, out: &mut Vec<u8>) {
        let zeros = match self.key {
            key::QUERY_SEQUENCE | key::QUERY_OFFSET => size_of::<u64>(),
            key::STATS | key::ROUTE | key::PARTITIONS => size_of::<u32>(),
            _ => 0,
        };
        self.start(out).code(code).bytes(&[0; 8][..zeros]);
    }
}

impl<'a> FrameWriter<'a> {
    #[inline]
    pub(crate) fn new(out: &'a mut Vec<u8>, key: u16) -> Self {
        Self::versioned(out, key, 1)
    }

    #[inline]
    pub(crate) fn versioned(out: &'a mut Vec<u8>, key: u16, version: u16) -> Self {
        let mut frame = Self { start: out.len(), out };
        frame.u32(0).u16(key).u16(version);
        frame
    }

    #[inline]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    pub(crate) fn u8(&mut self, number: u8) -> &mut Self {
        self.bytes(&[number])
    }

    pub(crate) fn u16(&mut self, number: u16) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    pub(crate) fn u32(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    pub(crate) fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    pub(crate) fn code(&mut self, code: Code) -> &mut Self {
        self.u16(code as u16)
    }

    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        let text = &text[..text.floor_char_boundary(i16::MAX as usize)];
        self.u16(text.len() as u16).bytes(text.as_bytes())
    }

    pub(crate) fn list<T>(
        &mut self,
        items: &[T],
        put: impl for<'f> Fn(&'f mut Self, &T) -> &'f mut Self,
    ) -> &mut Self {
        items.iter().fold(self.u32(items.len() as u32), put)
    }

    pub(crate) fn pairs(&mut self, pairs: &[(&str, &str)]) -> &mut Self {
        self.list(pairs, |frame, (key, value)| frame.text(key).text(value))
    }
}

impl Drop for FrameWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        let len = (self.out.len() - self.start - size_of::<u32>()) as u32;
        self.out[self.start..][..size_of::<u32>()].copy_from_slice(&len.to_be_bytes());
    }
}
