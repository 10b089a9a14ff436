//! Deliveries to the client, and the credit that pays for them.
//!
//! The client sets a link's credit to a number, while the core's only ever grows or is recalled
//! whole. So the core is granted the difference when the number rises. When it falls, or the client
//! asks for a drain or an echo, all is recalled; the answer follows the last delivery, and what
//! is still due is granted anew.

use std::cmp::Ordering;

use warren_broker::{ChannelId, CreditRecall, Delivery};
use warren_message::convert::amqp10::{History, write_up_to_body};
use warren_net::{Connection, Output};

use crate::codec::{Flow, LinkFlow};
use crate::connection::{Chore, Client, core};
use crate::fault::{Failure, MESSAGE_TOO_LARGE};
use crate::link::Role;
use crate::session::TooLarge;
use crate::settle;
use crate::unsettled::Sent;

impl Client {
    #[inline]
    pub(crate) fn send_delivery(&mut self, delivery: &Delivery<'_>, output: &mut Output) {
        let &Delivery { channel: id, tag, redelivered, message, .. } = delivery;
        let link = &mut self.links[id.into()];
        let Role::Outbound(outbound) = &mut link.role else { return };
        let (session, failures) = (self.sessions.known(link.channel), settle::failures(message));
        let sent =
            (!outbound.sends_settled).then_some(Sent { link: id, tag, failures, enlisted: None });
        let max = outbound.max_message_bytes;
        outbound.count_delivery();
        let sending = session.send((link.handle, sent, max), output, |out| {
            write_up_to_body(message, History { redelivered, failures }, out).then_some(message)
        });
        if let Err(TooLarge(bytes)) = sending {
            let text =
                format_args!("message size ({bytes} bytes) > maximum message size ({max} bytes)");
            self.chores.push(Chore::Detach(id, MESSAGE_TOO_LARGE.because(text)));
        } else if session.is_stalled() {
            self.chores.push(Chore::Pause(id));
        }
    }

    #[inline]
    pub(crate) fn take_flow(
        &mut self,
        channel: u16,
        flow: &Flow,
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        let (session, output) = (self.sessions.known(channel), &mut connection.output);
        let was_stalled = session.is_stalled();
        session.update_window(flow, output);
        match flow.link {
            None if flow.echo => session.put_flow(None, output),
            None => {}
            Some(LinkFlow { handle, delivery_count, credit, drain, .. }) => {
                let id = session.link(handle)?;
                match &mut self.links[id.into()].role {
                    Role::Inbound(inbound) if flow.echo => {
                        session.put_flow(Some(inbound.renew_credit(handle)), output);
                    }
                    Role::Outbound(outbound) => {
                        let on_the_way = outbound.delivery_count.wrapping_sub(delivery_count);
                        outbound.credit =
                            credit.map_or(outbound.credit, |it| it.saturating_sub(on_the_way));
                        outbound.wants_drain = drain;
                        outbound.wants_echo |= flow.echo;
                        self.align_credit(id, connection);
                    }
                    Role::Inbound(_) | Role::Detached => {}
                }
            }
        }
        if was_stalled {
            self.resume(channel, connection);
        }
        Ok(())
    }

    /// Restarts the links of a session that was stalled, if it is no more.
    pub(crate) fn resume(&mut self, channel: u16, connection: &mut Connection) {
        let session = self.sessions.known(channel);
        if !session.is_stalled() && !session.is_ending {
            let links: Vec<_> = session.links.values().copied().collect();
            links.into_iter().for_each(|id| self.align_credit(id, connection));
        }
    }

    /// Brings the core's credit in line with what the client allows.
    #[inline]
    pub(crate) fn align_credit(&mut self, id: ChannelId, connection: &mut Connection) {
        let link = &mut self.links[id.into()];
        let Role::Outbound(outbound) = &mut link.role else { return };
        let is_stalled = self.sessions.known(link.channel).is_stalled();
        let Some(tag) = &outbound.consumer_tag else {
            if outbound.wants_drain || outbound.wants_echo {
                outbound.recall = Some(CreditRecall::Drained);
                self.finish_recall(id, 0, connection);
            }
            return;
        };
        let (core, due) = (core(connection), if is_stalled { 0 } else { outbound.credit });
        let wanted = match (outbound.recall, due.cmp(&outbound.granted)) {
            // A drain lasts as long as there are messages, so it may have to be cut short.
            (Some(CreditRecall::Drained), Ordering::Less) => Some(CreditRecall::CutShort),
            (Some(_), _) => return,
            (None, Ordering::Less) => Some(CreditRecall::Now),
            (None, _) if outbound.wants_drain && !is_stalled => Some(CreditRecall::Drained),
            (None, _) => outbound.wants_echo.then_some(CreditRecall::Now),
        };
        if due > outbound.granted {
            core.grant_credit(id, tag, due - outbound.granted);
            outbound.granted = due;
        }
        if let Some(when) = wanted {
            core.recall_credit(id, tag, when);
            outbound.recall = wanted;
        }
    }

    /// The core has no credit left for the link, and has delivered all that it will.
    pub(crate) fn finish_recall(
        &mut self,
        id: ChannelId,
        available: u64,
        connection: &mut Connection,
    ) {
        let link = &mut self.links[id.into()];
        let Role::Outbound(outbound) = &mut link.role else { return };
        let has_run_dry = outbound.recall.take() == Some(CreditRecall::Drained) && available == 0;
        let drain = outbound.wants_drain && (has_run_dry || outbound.credit == 0);
        outbound.granted = 0;
        if drain {
            outbound.delivery_count = outbound.delivery_count.wrapping_add(outbound.credit);
            (outbound.credit, outbound.wants_drain) = (0, false);
        }
        if std::mem::take(&mut outbound.wants_echo) || drain {
            let flow = LinkFlow {
                handle: link.handle,
                delivery_count: outbound.delivery_count,
                credit: Some(outbound.credit),
                available: Some(available.try_into().unwrap_or(u32::MAX)),
                drain,
            };
            self.sessions.known(link.channel).send_flow(flow, &mut connection.output);
        }
        self.align_credit(id, connection);
    }
}
