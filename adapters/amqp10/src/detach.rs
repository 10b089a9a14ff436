//! Ending links and sessions. What the broker ends keeps its handle or channel until the client
//! has agreed.

use std::task::Waker;

use warren_broker::ChannelId;
use warren_message::amqp10::Value;
use warren_net::Connection;

use crate::codec::{code, put_ending};
use crate::connection::{Client, core};
use crate::fault::Fault;
use crate::link::Role;

impl Client {
    /// Answers the client's detach, unless that is the answer.
    pub(crate) async fn detach(
        &mut self,
        id: ChannelId,
        closed: bool,
        connection: &mut Connection,
    ) {
        self.finish_confirms(connection).await;
        if self.release(id, connection) {
            self.put_detach(id, closed, None, connection);
        }
        self.remove(id, connection).await;
    }

    /// Answers the client's end, unless that is the answer.
    pub(crate) async fn end(&mut self, channel: u16, connection: &mut Connection) {
        self.finish_confirms(connection).await;
        for id in self.wind_up(channel, None, connection) {
            self.remove(id, connection).await;
        }
        self.sessions.set(channel, None);
    }

    pub(crate) fn force_detach(
        &mut self,
        id: ChannelId,
        fault: &Fault,
        connection: &mut Connection,
    ) {
        connection.log_fault(format_args!("link '{}': {fault}", self.links[id.into()].name));
        if self.release(id, connection) {
            self.put_detach(id, true, Some(fault), connection);
        }
    }

    pub(crate) fn force_end(&mut self, channel: u16, fault: &Fault, connection: &mut Connection) {
        connection.log_fault(format_args!("session {channel}: {fault}"));
        self.wind_up(channel, Some(fault), connection);
    }

    /// A publisher that leaves in good order is told the outcome of all that it sent.
    pub(crate) async fn finish_confirms(&mut self, connection: &mut Connection) {
        core(connection).await_confirms().await;
        while let Some(confirm) = core(connection).poll_confirm(Waker::noop()) {
            self.put_confirm(&confirm, connection);
        }
    }

    pub(crate) fn put_detach(
        &self,
        id: ChannelId,
        closed: bool,
        fault: Option<&Fault>,
        connection: &mut Connection,
    ) {
        let link = &self.links[id.into()];
        let fields = [Value::U32(link.handle), Value::Bool(closed)];
        put_ending(connection.output.bytes(), link.channel, (code::DETACH, &fields), fault);
    }

    /// Sends the end if it has not been sent, and returns the session's links.
    fn wind_up(
        &mut self,
        channel: u16,
        fault: Option<&Fault>,
        connection: &mut Connection,
    ) -> Vec<ChannelId> {
        let session = self.sessions.known(channel);
        let links: Vec<_> = session.links.values().copied().collect();
        if !std::mem::replace(&mut session.is_ending, true) {
            for &id in &links {
                self.release(id, connection);
            }
            put_ending(connection.output.bytes(), channel, (code::END, &[]), fault);
        }
        links
    }

    /// Gives back all that a link holds, and tells whether it was attached.
    fn release(&mut self, id: ChannelId, connection: &mut Connection) -> bool {
        let link = &mut self.links[id.into()];
        if matches!(std::mem::replace(&mut link.role, Role::Detached), Role::Detached) {
            return false;
        }
        let (channel, session) = (link.channel, self.sessions.known(link.channel));
        let was_stalled = session.is_stalled();
        session.forget(link.handle, id, &mut connection.output);
        core(connection).close_channel(id);
        self.abandon_transactions(id, connection);
        if was_stalled {
            self.resume(channel, connection);
        }
        true
    }

    async fn remove(&mut self, id: ChannelId, connection: &mut Connection) {
        let link = self.links.remove(id.into());
        self.sessions.known(link.channel).links.remove(&link.handle);
        if let Some(queue) = link.own_queue {
            // If the user has lost the right to delete it, it goes with the connection.
            core(connection).delete_queue(&queue, false, false).await.ok();
        }
    }
}
