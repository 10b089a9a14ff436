//! The patterns of LIKE.

/// A match that takes longer is given up, and is neither true nor false.
const MAX_STEPS: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Pattern(Vec<Part>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Byte(u8),
    OneCharacter,
    Anything,
}

impl Pattern {
    pub(super) fn parse(text: &str, escape: Option<char>) -> Result<Self, String> {
        let (mut characters, mut parts) = (text.chars(), Vec::new());
        while let Some(character) = characters.next() {
            let plain = match character {
                _ if Some(character) == escape => {
                    characters.next().ok_or("a pattern ends with its escape character")?
                }
                '_' | '%' => {
                    parts.push(if character == '_' { Part::OneCharacter } else { Part::Anything });
                    continue;
                }
                _ => character,
            };
            parts.extend(literal(plain.encode_utf8(&mut [0; 4]).as_bytes()));
        }
        Ok(Self(parts))
    }

    pub(super) fn prefix(prefix: &[u8]) -> Self {
        Self(literal(prefix).chain([Part::Anything]).collect())
    }

    pub(super) fn suffix(suffix: &[u8]) -> Self {
        Self([Part::Anything].into_iter().chain(literal(suffix)).collect())
    }

    /// At a mismatch only the last `%` takes more, so nothing is exponential.
    pub(super) fn matches(&self, mut subject: &[u8]) -> Option<bool> {
        let (mut parts, mut retry) = (&self.0[..], None::<(&[Part], &[u8])>);
        for _ in 0..MAX_STEPS {
            (parts, subject) = match (parts, subject, retry) {
                ([], [], _) | ([Part::Anything], _, _) => return Some(true),
                ([Part::Anything, rest @ ..], _, _) => *retry.insert((rest, subject)),
                ([Part::OneCharacter, rest @ ..], [_, ..], _) => (rest, after_character(subject)),
                ([Part::Byte(wanted), rest @ ..], [byte, tail @ ..], _) if wanted == byte => {
                    (rest, tail)
                }
                (_, _, Some((rest, from @ [_, ..]))) => {
                    *retry.insert((rest, after_character(from)))
                }
                _ => return Some(false),
            };
        }
        None
    }
}

fn literal(bytes: &[u8]) -> impl Iterator<Item = Part> {
    bytes.iter().copied().map(Part::Byte)
}

fn after_character(text: &[u8]) -> &[u8] {
    let continuations = text[1..].iter().take(3).take_while(|byte| **byte & 0xC0 == 0x80).count();
    &text[1 + continuations..]
}
