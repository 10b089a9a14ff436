//! Attaching links. One that is refused is attached without its terminus, and detached at once.

use fe2o3_amqp_types::definitions::{ReceiverSettleMode, Role as Side, SenderSettleMode};
use fe2o3_amqp_types::messaging::{self, DistributionMode, Released, Source, TargetArchetype};
use fe2o3_amqp_types::performatives::Attach;
use fe2o3_amqp_types::primitives::{Array, Symbol};
use fe2o3_amqp_types::transaction::TxnCapability;
use warren_broker::{ChannelId, ConsumerSpec, Credit, DIRECT_REPLY_TO};
use warren_message::amqp10::address::of_queue;
use warren_net::Connection;

use crate::address::{MANAGEMENT, MAX_NAME_BYTES};
use crate::codec::{self, Kind, Outcome};
use crate::connection::{Client, core};
use crate::fault::{
    FRAMING_ERROR, Failure, Fault, HANDLE_IN_USE, INVALID_FIELD, LIMIT_EXCEEDED, NOT_IMPLEMENTED,
};
use crate::link::{Inbound, Link, Node, Outbound, Role};
use crate::{filter, terminus};

const OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];
const FILTERS: [&str; 2] = ["AMQP_FILTEX_PROP_V1_0", "AMQP_FILTEX_SQL_V1_0"];

impl Client {
    pub(crate) async fn attach(
        &mut self,
        channel: u16,
        body: &[u8],
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        // The client's attach is turned into the answer, field by field.
        let mut attach: Attach = codec::decode(body)?;
        let id = self.add_link(channel, &attach)?;
        let (link, is_inbound) = (&mut self.links[id.into()], attach.role == Side::Sender);
        let is_recovering = attach.unsettled.take().is_some_and(|it| !it.is_empty());
        (attach.offered_capabilities, attach.desired_capabilities) = (None, None);
        let role = if is_recovering || std::mem::take(&mut attach.incomplete_unsettled) {
            Err(NOT_IMPLEMENTED.because("link recovery is not supported"))
        } else if is_inbound {
            attach_inbound(&mut attach, link, connection).await.map(Role::Inbound)
        } else {
            attach_outbound(&mut attach, body, (id, link), connection).await.map(Role::Outbound)
        };
        (attach.role, attach.initial_delivery_count) =
            if is_inbound { (Side::Receiver, None) } else { (Side::Sender, Some(0)) };
        attach.target.take_if(|_| role.is_err() && is_inbound);
        attach.source.take_if(|_| role.is_err() && !is_inbound);
        codec::put_performative(connection.output.bytes(), Kind::Amqp, channel, &attach);
        match role {
            Ok(role) => link.role = role,
            Err(fault) => {
                connection.log_fault(format_args!("link '{}' is refused: {fault}", link.name));
                self.put_detach(id, true, Some(&fault), connection);
                return Ok(());
            }
        }
        if let Role::Inbound(inbound) = &mut link.role {
            let flow = inbound.renew_credit(link.handle);
            self.sessions.known(channel).put_flow(Some(flow), &mut connection.output);
        }
        Ok(())
    }

    fn add_link(&mut self, channel: u16, attach: &Attach) -> Result<ChannelId, Failure> {
        let (session, handle) = (self.sessions.known(channel), attach.handle.0);
        if handle > session.handle_max {
            let max = session.handle_max;
            let text =
                format!("link handle value ({handle}) exceeds maximum link handle value ({max})");
            return Err(FRAMING_ERROR.because(text).into());
        } else if session.links.contains_key(&handle) {
            let fault = HANDLE_IN_USE.because(format_args!("the handle {handle} is in use"));
            return Err(Failure::Session(channel, fault));
        }
        let id = ChannelId::try_from(self.links.vacant_key()).map_err(|_| {
            Failure::Session(channel, LIMIT_EXCEEDED.because("the connection has too many links"))
        })?;
        let name = attach.name.as_str().into();
        self.links.insert(Link { channel, handle, name, own_queue: None, role: Role::Detached });
        session.links.insert(handle, id);
        Ok(id)
    }
}

async fn attach_inbound(
    attach: &mut Attach,
    link: &mut Link,
    connection: &mut Connection,
) -> Result<Inbound, Fault> {
    attach.rcv_settle_mode = ReceiverSettleMode::First;
    attach.max_message_size = Some(connection.broker.config().max_message_size as u64);
    let node = match attach.target.as_deref_mut() {
        None => return Err(INVALID_FIELD.because("a sender's attach needs a target")),
        Some(TargetArchetype::Coordinator(coordinator)) => {
            use TxnCapability::{LocalTransactions, MultiSsnsPerTxn, MultiTxnsPerSsn};
            let offered = vec![LocalTransactions, MultiTxnsPerSsn, MultiSsnsPerTxn];
            coordinator.capabilities = Some(Array(offered));
            Node::Coordinator
        }
        Some(TargetArchetype::Target(target)) => {
            terminus::open_target(target, &mut link.own_queue, core(connection)).await?
        }
    };
    attach.properties.take_if(|_| !matches!(node, Node::Management));
    Ok(Inbound::new(node, attach.initial_delivery_count.unwrap_or(0)))
}

async fn attach_outbound(
    attach: &mut Attach,
    encoded: &[u8],
    (id, link): (ChannelId, &mut Link),
    connection: &mut Connection,
) -> Result<Outbound, Fault> {
    let Some(source) = attach.source.as_deref_mut() else {
        return Err(INVALID_FIELD.because("a receiver's attach needs a source"));
    };
    if source.address.as_deref() == Some(MANAGEMENT) {
        attach.snd_settle_mode = SenderSettleMode::Settled;
        return Ok(Outbound::new(true, attach.max_message_size));
    }
    let settles_itself = attach.snd_settle_mode == SenderSettleMode::Settled;
    if !settles_itself {
        attach.snd_settle_mode = SenderSettleMode::Unsettled;
    }
    attach.properties = None;
    let mut outbound = Outbound::new(settles_itself, attach.max_message_size);
    outbound.default_outcome = agree_on_outcomes(source);
    let core = core(connection);
    let queue = terminus::open_source(source, &mut link.own_queue, core).await?;
    let is_stream = core.has_stream(&queue);
    if !is_stream && source.distribution_mode == Some(DistributionMode::Copy) {
        return Err(NOT_IMPLEMENTED.because("only a stream can be read without consuming it"));
    }
    let (arguments, filters) = filter::read(encoded, source, is_stream)?;
    attach.offered_capabilities = is_stream.then(|| Array(FILTERS.map(Symbol::from).into()));
    let spec = ConsumerSpec {
        channel: id,
        tag: &link.name[..link.name.floor_char_boundary(MAX_NAME_BYTES)],
        queue: &queue,
        settles_itself,
        credit: Credit::Granted,
        exclusive: false,
        arguments: arguments.as_table(),
    };
    outbound.consumer_tag = Some(core.consume_filtered(spec, filters).await?);
    if *queue == *DIRECT_REPLY_TO {
        let name = core.reply_address(id)?;
        source.address = Some(of_queue(name.as_bytes()));
    }
    Ok(outbound)
}

/// Returns the outcome of a delivery that is settled without one.
fn agree_on_outcomes(source: &mut Source) -> Outcome {
    let outcomes = source.outcomes.get_or_insert_with(|| Array(OUTCOMES.map(Symbol::from).into()));
    outcomes.0.retain(|outcome| OUTCOMES.contains(&outcome.as_str()));
    // The default also stands for what is unsettled when a link ends, which is always requeued.
    match &source.default_outcome {
        Some(messaging::Outcome::Modified(it)) if it.undeliverable_here != Some(true) => {
            Outcome::Modified { failed: it.delivery_failed == Some(true), undeliverable: false }
        }
        _ => {
            source.default_outcome = Some(messaging::Outcome::Released(Released {}));
            Outcome::Released
        }
    }
}
