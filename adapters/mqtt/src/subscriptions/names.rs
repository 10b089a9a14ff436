//! The names of queues.

use std::sync::Arc;

use sha2::{Digest, Sha256};

const PREFIX: &str = "mqtt-subscription-";

/// The queue of a client for one QoS, as RabbitMQ names it.
pub(super) fn own_queue(client_id: &str, qos: u8) -> Arc<str> {
    queue(client_id, ["qos0", "qos1"][usize::from(qos.min(1))])
}

/// The queue of a `$share/…` filter. Its ending keeps it apart from any client's.
pub(super) fn group_queue(shared_filter: &str) -> Arc<str> {
    queue(shared_filter, "-all")
}

/// A name that a queue's could not hold appears as its hash.
fn queue(name: &str, ending: &str) -> Arc<str> {
    if PREFIX.len() + name.len() + ending.len() <= u8::MAX.into() && !name.contains(['\r', '\n']) {
        return [PREFIX, name, ending].concat().into();
    }
    let hash: String = Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).collect();
    [PREFIX, &hash, ending].concat().into()
}
