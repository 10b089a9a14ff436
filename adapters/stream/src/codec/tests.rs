use warren_broker::stream::{Entry, Start};

use super::*;

fn subscribe() -> Vec<u8> {
    let mut out = Vec::new();
    let mut frame = FrameWriter::new(&mut out, key::SUBSCRIBE);
    frame.u32(9).u8(1).text("s").u16(4).u64(77).u16(10).pairs(&[("name", "é")]);
    drop(frame);
    out
}

fn publish() -> Vec<u8> {
    let mut out = Vec::new();
    let mut frame = FrameWriter::versioned(&mut out, key::PUBLISH, 2);
    frame.u8(1).u32(2).u64(5).text("red").u32(2).bytes(b"hi");
    frame.u64(6).u16(u16::MAX).u8(0x90).u16(3).u32(40).u32(1).bytes(b"z");
    drop(frame);
    out
}

#[test]
fn a_frame_is_taken_only_when_it_is_whole() {
    let bytes = subscribe();
    assert!((0..bytes.len()).all(|len| split_frame(&bytes[..len], 99) == Ok(None)));
    let (frame, rest) = split_frame(&bytes, 99).unwrap().unwrap();
    let Ok(Command::Query(_, Query::Subscribe(it))) = Command::read(frame) else { panic!() };
    assert_eq!((it.start, it.properties, rest), (Start::Offset(77), vec![("name", "é")], &[][..]));
    assert_eq!(split_frame(&bytes[..4], 9).unwrap_err().0, Code::FrameTooLarge);
}

#[test]
fn a_publish_holds_records_and_batches_with_or_without_a_filter_value() {
    let (bytes, mut seen) = (publish(), Vec::new());
    let Ok(Command::Publish(publish)) = Command::read(&bytes[4..]) else { panic!() };
    publish.for_each(|it| seen.push((it.id, it.filter_value, it.entry))).unwrap();
    let batch = Entry::Batch { compression: 1, count: 3, unpacked_len: 40, packed: b"z" };
    assert_eq!(seen, [(5, Some(&b"red"[..]), Entry::Record(b"hi")), (6, None, batch)]);
}

#[test]
fn cut_and_damaged_frames_are_refused_without_a_panic() {
    let read = |frame: &[u8]| match Command::read(frame) {
        Ok(Command::Publish(publish)) => publish.for_each(drop).is_ok(),
        other => other.is_ok(),
    };
    let mut refused = 0;
    for frame in [subscribe().split_off(4), publish().split_off(4)] {
        for (at, byte) in (0..frame.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut damaged = frame.clone();
            damaged[at] = byte;
            refused += usize::from(!read(&damaged)) + usize::from(!read(&damaged[..=at]));
        }
        assert!(read(&frame));
    }
    assert!(refused > 10_000);
}
