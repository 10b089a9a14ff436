//! What ends a connection. MQTT 3.1.1 cannot tell the client why, so the cause goes to the log.

use crate::codec::Violation;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error(transparent)]
    Refused(#[from] warren_broker::Error),
    #[error("the broker could not take responsibility for a published message")]
    NotConfirmed,
    #[error("the queue of its subscriptions was deleted")]
    QueueDeleted,
}
