//! The node's limits and alarms.

use std::task::Waker;

use warren_config::Threshold;

use super::node::{Node, block_on, connect, eventually};
use crate::{ErrorKind, ExchangeSpec};

#[test]
fn a_connection_past_the_limit_is_refused_until_another_closes() {
    let node = Node::start(|config| config.limits.connections = Some(2));
    let second = connect(&node.broker).unwrap();
    assert_eq!(connect(&node.broker).err().unwrap().kind, ErrorKind::NotAllowed);
    drop(second);
    assert!(connect(&node.broker).is_ok());
}

#[test]
fn a_vhost_past_the_limit_is_refused_and_the_others_can_still_be_changed() {
    let node = Node::start(|config| config.limits.vhosts = Some(2));
    let put = |name| block_on(node.broker.admin().put_vhost(name, Default::default())).is_ok();
    assert_eq!(["second", "third", "second"].map(put), [true, false, true]);
    assert_eq!(node.broker.admin().list_vhosts(), ["/", "second"]);
}

#[test]
fn an_exchange_past_the_limit_is_refused_until_another_is_deleted() {
    // Those of every vhost, and the log and event exchanges.
    let built_in = 7 + 2;
    let mut node = Node::start(|config| config.limits.exchanges = Some(built_in + 1));
    let declare = |node: &mut Node, name: &str| {
        let spec = ExchangeSpec { name: name.into(), kind: "direct".into(), ..Default::default() };
        block_on(node.session.declare_exchange(spec)).map_err(|error| error.kind)
    };
    let outcomes = ["first", "second", "first"].map(|name| declare(&mut node, name));
    assert_eq!(outcomes, [Ok(()), Err(ErrorKind::PreconditionFailed), Ok(())]);
    block_on(node.session.delete_exchange("first", false)).unwrap();
    assert_eq!(declare(&mut node, "second"), Ok(()));
}

#[test]
fn the_disk_alarm_blocks_publishers_and_clears_by_itself() {
    let mut node = Node::start(|config| config.alarms.disk_free_limit = Threshold::Bytes(1 << 30));
    node.broker.start_housekeeping().unwrap();
    for (free_bytes, blocked_by) in [(1 << 29, Some("low on disk")), (1 << 31, None)] {
        node.disk.set_free_bytes(free_bytes);
        let reached = eventually(|| {
            node.clock.advance(1000);
            node.session.must_wait_to_publish();
            let may_publish = node.session.poll_may_publish(Waker::noop()).is_ready();
            (may_publish == blocked_by.is_none()).then_some(())
        });
        assert_eq!((reached, node.session.blocked_by()), (Some(()), blocked_by));
    }
    node.broker.close().unwrap();
}
