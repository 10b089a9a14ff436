//! What an adapter writes: the translation between its bytes and a session.

use std::time::Duration;

use std::task::Waker;

use warren_broker::{ChannelId, Confirm, Delivery, Eviction, Overdue};
use warren_config::Config;

use crate::{Connection, Output};

/// One connection's protocol state. It does no I/O: the driver calls it with bytes and events, and
/// it appends its answers to the output.
pub trait Protocol: Send + 'static {
    /// Work that needs the session's control plane.
    type Request: Send;

    /// How long a client has to log in.
    fn login_limit(config: &Config) -> Duration {
        config.handshake_timeout
    }

    /// Takes whole frames off the front of `input`, and acts on those of the data plane. Stops at
    /// a frame that is incomplete, after [`Connection::close`], or with a request for
    /// [`Self::handle`]. What is left comes again, with more behind it, so an incomplete frame
    /// must be held to a limit here.
    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Self::Request>;

    /// Carries out a request. Nothing else happens on the connection meanwhile.
    fn handle(
        &mut self,
        request: Self::Request,
        connection: &mut Connection,
    ) -> impl Future<Output = ()> + Send;

    /// Writes a message for a consumer.
    fn deliver(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover;

    /// Follows each batch of deliveries, for a protocol that holds some back or needs the session
    /// for them. Tells whether it has asked for a confirm.
    #[inline]
    fn after_deliveries(&mut self, _connection: &mut Connection) -> bool {
        false
    }

    /// Writes what the protocol reads for itself, until the output holds `up_to_bytes`, and tells
    /// whether more is waiting. If not, `waker` must be woken when there is.
    #[inline]
    fn produce(&mut self, _waker: &Waker, _up_to_bytes: usize, _: &mut Connection) -> bool {
        false
    }

    /// Writes the answer to publishes.
    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection);

    /// Tells the client that a consumer has lost its queue.
    fn cancelled(&mut self, channel: ChannelId, consumer_tag: &str, connection: &mut Connection);

    /// Takes the answer to [`warren_broker::Session::recall_credit`].
    fn credit_recalled(&mut self, _channel: ChannelId, _available: u64, _: &mut Connection) {}

    /// Tells the client why an alarm blocks its connection, or that none does any more.
    fn blocked(&mut self, _reason: Option<&str>, _output: &mut Output) {}

    /// Closes a channel that has passed the consumer timeout, if the session enforces it.
    fn overdue(&mut self, _overdue: Overdue, connection: &mut Connection) {
        connection.close();
    }

    /// Writes a heartbeat, as [`crate::Heartbeat::send_after`] asked.
    fn heartbeat(&mut self, _output: &mut Output) {}

    /// Says goodbye, before the driver closes the connection. The session is still there.
    fn closing(&mut self, reason: CloseReason, connection: &mut Connection);
}

/// What a delivery needs from the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// Whatever its consumer was started with.
    AsSubscribed,
    /// Nothing: the client will not acknowledge this one, so it counts as accepted.
    Settled,
}

/// Why the driver ends a connection that the protocol has not closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    /// The client hung up, or the transport failed.
    Disconnected,
    /// The client did not log in, or answer a close, in time.
    DeadlinePassed,
    /// The client was silent for too long.
    MissedHeartbeats,
    /// The broker or the plugin is stopping.
    Shutdown,
    /// The broker ended the session.
    Evicted(Eviction),
}
