//! The check that comes before any decoder which recurses, or which trusts a length or a count.

use super::value::DESCRIBED;
use super::{Invalid, Items, Value};
use crate::wire::{Malformed, Reader};

/// How deep lists, maps, arrays and descriptors may nest. It leaves room for a section around the
/// deepest field table.
pub const MAX_DEPTH: usize = crate::table::MAX_DEPTH + 8;

/// An array of nulls takes no room for its items, so their number needs a limit of its own.
const MAX_WEIGHTLESS_ITEMS: u32 = 4096;

/// Takes one value off the front, having checked all its types, lengths and counts, and its depth.
/// It neither recurses nor allocates.
pub fn check<'a>(reader: &mut Reader<'a>) -> Result<Value<'a>, Invalid> {
    let start = reader.0;
    let value = Value::read(reader)?;
    check_inside(value, &start[..start.len() - reader.0.len()]).map(|()| value)
}

fn check_inside(value: Value<'_>, encoded: &[u8]) -> Result<(), Invalid> {
    let mut weightless = MAX_WEIGHTLESS_ITEMS;
    let Some(mut open) = items(value, encoded, &mut weightless)? else { return Ok(()) };
    let (mut outer, mut depth) = ([Items::default(); MAX_DEPTH - 1], 0);
    loop {
        if open.count > 0 {
            let before = open.bytes;
            let item = open.field()?;
            let encoded = &before[..before.len() - open.bytes.len()];
            if let Some(inner) = items(item, encoded, &mut weightless)? {
                *outer.get_mut(depth).ok_or(Invalid::TooDeep)? = open;
                (open, depth) = (inner, depth + 1);
            }
        } else if !open.bytes.is_empty() {
            return Err(Malformed::TrailingBytes.into());
        } else if depth == 0 {
            return Ok(());
        } else {
            depth -= 1;
            open = outer[depth];
        }
    }
}

/// What a value holds, if it can hold anything. A descriptor and its value count as two items.
#[inline]
fn items<'a>(
    value: Value<'a>,
    encoded: &'a [u8],
    weightless: &mut u32,
) -> Result<Option<Items<'a>>, Invalid> {
    match (value, encoded) {
        (Value::Map(items), _) if items.count % 2 == 1 => Err(Invalid::Count),
        (Value::Array(items @ Items { shared: Some(0x40..=0x4f), .. }), _) => {
            *weightless = weightless.checked_sub(items.count).ok_or(Invalid::Count)?;
            Ok(Some(items))
        }
        (Value::List(items) | Value::Map(items) | Value::Array(items), _) => Ok(Some(items)),
        (Value::Described(_), [DESCRIBED, bytes @ ..]) => {
            Ok(Some(Items { bytes, count: 2, shared: None }))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::amqp10::Encoder;

    fn checked(bytes: &[u8]) -> Result<(), Invalid> {
        check(&mut Reader(bytes)).map(drop)
    }

    #[test]
    fn nesting_past_the_limit_is_refused() {
        let nest = |depth| {
            (0..depth).fold(vec![0x40], |inner, _| {
                let mut outer = Vec::new();
                Encoder::new(&mut outer).list(|list| list.encoded(&inner));
                outer
            })
        };
        assert_eq!(checked(&nest(MAX_DEPTH)), Ok(()));
        assert_eq!(checked(&nest(MAX_DEPTH + 1)), Err(Invalid::TooDeep));
        let descriptors = [vec![DESCRIBED; 100_000], vec![0x40; 100_001]].concat();
        assert_eq!(checked(&descriptors), Err(Invalid::TooDeep));
    }

    #[test]
    fn a_length_or_count_must_be_borne_out_by_bytes() {
        assert_eq!(checked(b"\xb1\xff\xff\xff\xffa"), Err(Malformed::Truncated.into()));
        assert_eq!(
            checked(b"\xd0\0\0\0\x05\xff\xff\xff\xff\x40"),
            Err(Malformed::Truncated.into())
        );
        assert_eq!(checked(b"\xf0\0\0\0\x05\xff\xff\xff\xff\x40"), Err(Invalid::Count));
        assert_eq!(checked(b"\xc1\x02\x01\x40"), Err(Invalid::Count));
        assert_eq!(checked(b"\xc0\x03\x01\x40\x40"), Err(Malformed::TrailingBytes.into()));
        assert_eq!(checked(b"\xc0\x02\x01\x46"), Err(Invalid::UnknownType(0x46)));
    }

    #[test]
    fn an_array_of_described_values_gives_its_items() {
        let array = check(&mut Reader(b"\xe0\x07\x02\x00\x53\x01\x50\x07\x08")).unwrap();
        assert_eq!(array.elements().collect::<Vec<_>>(), [Value::U8(7), Value::U8(8)]);
    }
}
