//! Batches that a publisher has compressed.

use std::io::Read;

use warren_message::wire::Reader;

/// What unpacks to more is delivered as it is stored. Each reader holds one batch unpacked.
const MAX_UNPACKED_BYTES: u32 = 8 << 20;

/// The batch's records, each behind its length, or `None` if it does not hold what it says.
pub(super) fn unpack(compression: u8, packed: &[u8], unpacked_len: u32) -> Option<Vec<u8>> {
    let decoder: Box<dyn Read> = match compression {
        0 => return Some(packed.to_vec()),
        _ if unpacked_len > MAX_UNPACKED_BYTES => return None,
        1 => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        2 => Box::new(snap::read::FrameDecoder::new(packed)),
        3 => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
        4 => Box::new(ruzstd::decoding::StreamingDecoder::new(packed).ok()?),
        _ => return None,
    };
    // Clients disagree on whether the declared length counts the lengths of the records.
    let mut records = Vec::new();
    decoder.take(u64::from(MAX_UNPACKED_BYTES) + 1).read_to_end(&mut records).ok()?;
    (records.len() <= MAX_UNPACKED_BYTES as usize).then_some(records)
}

/// Whether an unpacked batch is exactly `count` records.
pub(super) fn holds_records(batch: &[u8], count: u64) -> bool {
    let mut rest = Reader(batch);
    (0..count).all(|_| rest.long_bytes().is_ok()) && rest.0.is_empty()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_batch_that_is_not_what_it_says_is_not_taken_apart() {
        let two = b"\0\0\0\x01a\0\0\0\x01b";
        assert_eq!(
            [0, 1, 2, 3].map(|count| holds_records(two, count)),
            [false, false, true, false]
        );
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        lz4.write_all(&vec![0; MAX_UNPACKED_BYTES as usize + 1]).unwrap();
        assert_eq!(unpack(3, &lz4.finish().unwrap(), 4), None);
    }

    #[test]
    fn every_codec_unpacks_and_none_takes_rubbish() {
        let plain = b"\0\0\0\x05hello".repeat(50);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut snappy = snap::write::FrameEncoder::new(Vec::new());
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        for encoder in [&mut gzip as &mut dyn Write, &mut snappy, &mut lz4] {
            encoder.write_all(&plain).unwrap();
        }
        let level = ruzstd::encoding::CompressionLevel::Fastest;
        let zstd = ruzstd::encoding::compress_to_vec(&plain[..], level);
        let all =
            [gzip.finish().unwrap(), snappy.into_inner().unwrap(), lz4.finish().unwrap(), zstd];
        for (code, packed) in (1..).zip(all) {
            assert_eq!(unpack(code, &packed, 450).as_ref(), Some(&plain));
            assert_eq!(unpack(code, b"this is not compressed", 450), None);
        }
    }
}
