//! Writes the server's frames.

use warren_message::Message;
use warren_net::Output;

/// A frame whose headers are being written.
#[must_use]
pub(crate) struct FrameWriter<'a>(&'a mut Output);

impl<'a> FrameWriter<'a> {
    #[inline]
    pub(crate) fn start(output: &'a mut Output, command: &str) -> Self {
        let bytes = output.bytes();
        bytes.extend_from_slice(command.as_bytes());
        bytes.push(b'\n');
        Self(output)
    }

    #[inline]
    pub(crate) fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        put_header(self.0.bytes(), name.as_bytes(), value.as_ref());
        self
    }

    pub(crate) fn header_if(self, name: &str, value: Option<impl AsRef<[u8]>>) -> Self {
        value.into_iter().fold(self, |frame, value| frame.header(name, value))
    }

    /// Lets `put` append whole header lines.
    #[inline]
    pub(crate) fn lines(self, put: impl FnOnce(&mut Vec<u8>)) -> Self {
        put(self.0.bytes());
        self
    }

    /// Ends a frame that has no body.
    #[inline]
    pub(crate) fn finish(self) {
        self.finish_with(0, |_| {});
    }

    pub(crate) fn finish_with_text(self, text: &str) {
        self.finish_with(text.len(), |output| output.bytes().extend_from_slice(text.as_bytes()));
    }

    #[inline]
    pub(crate) fn finish_with_body_of(self, message: &Message) {
        let len = message.body().len();
        self.finish_with(len, |output| output.put_body(message, 0..len));
    }

    #[inline]
    fn finish_with(self, body_len: usize, put_body: impl FnOnce(&mut Output)) {
        let bytes = self.0.bytes();
        if body_len > 0 {
            bytes.extend_from_slice(b"content-length:");
            put_number(bytes, body_len as u64);
            bytes.push(b'\n');
        }
        bytes.push(b'\n');
        put_body(self.0);
        // Clients that read by lines wait for the line end, which RabbitMQ sends too.
        self.0.bytes().extend_from_slice(b"\0\n");
        self.0.end_frame();
    }
}

pub(crate) fn put_heartbeat(output: &mut Output) {
    output.bytes().push(b'\n');
    output.end_frame();
}

#[inline]
pub(crate) fn put_header(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    put_escaped(out, name);
    out.push(b':');
    put_escaped(out, value);
    out.push(b'\n');
}

#[inline]
pub(crate) fn put_number(out: &mut Vec<u8>, number: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends a header's name or value. NUL has no escape, and would end the frame for many clients,
/// so it is replaced.
#[inline]
pub(crate) fn put_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    let is_special = |byte: &u8| matches!(byte, b'\n' | b'\r' | b':' | b'\\' | 0);
    while let Some(at) = text.iter().position(is_special) {
        let escape = match text[at] {
            b'\n' => r"\n",
            b'\r' => r"\r",
            b':' => r"\c",
            b'\\' => r"\\",
            _ => "\u{fffd}",
        };
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(escape.as_bytes());
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}
