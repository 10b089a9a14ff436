//! Checks that a text message is UTF-8, part by part.

#[derive(Default)]
pub(super) struct TextCheck {
    /// The start of a character that the last part cut.
    cut: [u8; 4],
    cut_len: usize,
}

impl TextCheck {
    #[inline]
    pub(super) fn accepts(&mut self, part: &[u8], is_last: bool) -> bool {
        (self.cut_len == 0 && part.is_ascii())
            || (self.takes(part) && (self.cut_len == 0 || !is_last))
    }

    fn takes(&mut self, mut part: &[u8]) -> bool {
        while let (1.., [next, rest @ ..]) = (self.cut_len, part) {
            (self.cut[self.cut_len], part) = (*next, rest);
            self.cut_len += 1;
            match str::from_utf8(&self.cut[..self.cut_len]) {
                Ok(_) => self.cut_len = 0,
                Err(error) if error.error_len().is_some() => return false,
                Err(_) => {}
            }
        }
        match str::from_utf8(part) {
            Ok(_) => {}
            Err(error) if error.error_len().is_some() => return false,
            Err(error) => {
                self.cut_len = part.len() - error.valid_up_to();
                self.cut[..self.cut_len].copy_from_slice(&part[error.valid_up_to()..]);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_the_same_wherever_the_text_is_cut() {
        let texts = ["aé☃🐇z".as_bytes(), b"a\xf0\x9f\x90", b"\xe2\x98a", b"\xed\xa0\x80", b"\x80"];
        for (text, step) in texts.into_iter().flat_map(|text| (1..12).map(move |n| (text, n))) {
            let mut check = TextCheck::default();
            let is_valid = text.chunks(step).all(|part| check.accepts(part, false))
                && check.accepts(b"", true);
            assert_eq!(is_valid, str::from_utf8(text).is_ok(), "{text:?}, {step} at a time");
        }
    }
}
