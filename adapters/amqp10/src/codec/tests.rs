use fe2o3_amqp_types::definitions::Role;
use fe2o3_amqp_types::messaging::{DeliveryState, Modified};
use fe2o3_amqp_types::performatives as library;

use super::*;
use crate::fault::FRAMING_ERROR;

fn fields(mut encoded: &[u8]) -> Items<'_> {
    performative(&mut encoded).unwrap().1
}

#[test]
fn a_frame_is_taken_only_once_all_of_it_has_arrived() {
    let bytes = b"\0\0\0\x0e\x03\0\0\x07....ab";
    for len in 0..bytes.len() {
        assert_eq!(Frame::take(&mut &bytes[..len], Kind::Amqp, 512), Ok(None));
    }
    let frame = Frame::take(&mut &bytes[..], Kind::Amqp, 512);
    assert_eq!(frame, Ok(Some(Frame { channel: 7, body: b"ab" })));
}

#[test]
fn a_frame_is_refused_by_its_head() {
    for head in [b"\xff\xff\xff\xff\x02\0\0\0", b"\0\0\0\x08\x01\0\0\0", b"\0\0\0\x08\x03\0\0\0"] {
        let fault = Frame::take(&mut &head[..], Kind::Amqp, 512).unwrap_err();
        assert_eq!(fault.condition(), FRAMING_ERROR);
    }
}

#[test]
fn the_library_never_sees_deep_nesting_or_a_false_length() {
    let nested = [&b"\0\x53\x10"[..], &[0; 20_000], &[0x40; 20_001]].concat();
    for hostile in [&nested[..], b"\0\x53\x10\xc0\x07\x01\xb1\xff\xff\xff\xffa"] {
        assert_eq!(decode::<library::Open>(hostile).unwrap_err().condition(), DECODE_ERROR);
    }
}

#[test]
fn the_library_reads_our_transfer_and_we_read_the_librarys() {
    let mut ours = Vec::new();
    Transfer::put(&mut ours, 3, 70_000, true, true);
    let theirs: library::Transfer = decode(&ours).unwrap();
    assert_eq!((theirs.handle.0, theirs.delivery_id, theirs.more), (3, Some(70_000), true));
    let theirs = serde_amqp::to_vec(&library::Transfer { aborted: true, ..theirs }).unwrap();
    let expected = Transfer { handle: 3, delivery_id: Some(70_000), ..Transfer::default() };
    let expected = Transfer { settled: true, more: true, aborted: true, ..expected };
    assert_eq!(Transfer::read(fields(&theirs)), Ok(expected));
}

#[test]
fn a_disposition_gives_its_outcome_and_annotations() {
    let modified = Modified {
        delivery_failed: Some(true),
        undeliverable_here: None,
        message_annotations: Some([("x-why".into(), "busy".into())].into_iter().collect()),
    };
    let encoded = serde_amqp::to_vec(&library::Disposition {
        role: Role::Receiver,
        first: 4,
        last: None,
        settled: true,
        state: Some(DeliveryState::Modified(modified)),
        batchable: false,
    });
    let encoded = encoded.unwrap();
    let Disposition { first, last, state, .. } = Disposition::read(fields(&encoded)).unwrap();
    assert_eq!((first, last), (4, 4));
    assert_eq!(state.outcome, Some(Outcome::Modified { failed: true, undeliverable: false }));
    assert_eq!(state.annotations.get("x-why"), Some("busy".into()));
}

#[test]
fn a_descriptor_may_be_a_name() {
    assert_eq!(performative(&mut &b"\0\xa3\x0famqp:close:list\x45"[..]).unwrap().0, code::CLOSE);
}
