//! AMQP 0-9-1 through queues that have features turned on.

use super::amqp::{ACK_EACH, PERSISTENT, publishing};
use super::{Readings, SMALL, Trial};
use crate::client::amqp::{Acks, Argument, Publish};
use crate::flow::{Cycle, Flow, Load};

pub fn quorum(trial: &mut Trial) -> Readings {
    let mut topology = trial.topology()?;
    let queue = topology.queue_with(true, &[("x-queue-type", Argument::Text("quorum"))])?;
    let message = Publish { persistent: true, ..Publish::to_queue(&queue) };
    let mut flow = publishing(trial, PERSISTENT, message)?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], ACK_EACH)?)?;
    trial.throughput(flow)
}

/// No two messages in a row have the same priority.
pub fn priorities(trial: &mut Trial) -> Readings {
    const LEVELS: usize = 10;
    let mut topology = trial.topology()?;
    let queue =
        topology.queue_with(false, &[("x-max-priority", Argument::Number(LEVELS as i32))])?;
    let mut flow = Flow::new(SMALL)?;
    let cycle = Cycle { variants: LEVELS, lanes: LEVELS };
    flow.add_publisher(trial.amqp()?.into_publisher(false)?, cycle, |level, body| {
        Publish { priority: Some(level as u8), ..Publish::to_queue(&queue) }.encode(body)
    })?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], ACK_EACH)?)?;
    trial.throughput(flow)
}

/// The queue and each message have a time to live, which none reaches.
pub fn time_to_live(trial: &mut Trial) -> Readings {
    let mut topology = trial.topology()?;
    let queue = topology.queue_with(false, &[("x-message-ttl", Argument::Number(600_000))])?;
    let message = Publish { expiration: Some("300000"), ..Publish::to_queue(&queue) };
    let mut flow = publishing(trial, SMALL, message)?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], ACK_EACH)?)?;
    trial.throughput(flow)
}

/// Every message expires in one queue, and is consumed from another.
pub fn dead_letters(trial: &mut Trial) -> Readings {
    let mut topology = trial.topology()?;
    let target = topology.transient_queue()?;
    let arguments = [
        ("x-message-ttl", Argument::Number(1)),
        ("x-dead-letter-exchange", Argument::Text("")),
        ("x-dead-letter-routing-key", Argument::Text(&target)),
    ];
    let source = topology.queue_with(false, &arguments)?;
    let mut flow = publishing(trial, SMALL, Publish::to_queue(&source))?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[target], Acks::Automatic)?)?;
    trial.throughput(flow)
}

/// One commit at a time, of persistent messages.
pub fn transactions(trial: &mut Trial) -> Readings {
    const MESSAGES: usize = 10;
    let mut topology = trial.topology()?;
    let queue = topology.queue(true)?;
    let mut flow =
        Flow::new(Load { batch: MESSAGES, unconfirmed: Some(MESSAGES as u64), ..PERSISTENT })?;
    let publisher = trial.amqp()?.into_committer(MESSAGES as u64)?;
    flow.add_publisher(publisher, Cycle { variants: MESSAGES, lanes: 1 }, |place, body| {
        let then_commit = place + 1 == MESSAGES;
        Publish { persistent: true, then_commit, ..Publish::to_queue(&queue) }.encode(body)
    })?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], ACK_EACH)?)?;
    trial.throughput(flow)
}
