//! AMQP 0-9-1 through a single classic queue.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::topology::{Topology, unique_name};
use super::{Readings, SMALL, Trial};
use crate::client::amqp::{Acks, Publish};
use crate::flow::{Cycle, Flow, Load};
use crate::measure::{Cost, Figure, Reading, percentile};
use crate::report;

pub const PERSISTENT: Load =
    Load { body_size: 1024, batch: 50, undelivered: 2_000, unconfirmed: Some(1_000) };
const BACKLOG: Load =
    Load { body_size: 256, batch: 200, undelivered: u64::MAX, unconfirmed: Some(10_000) };
/// For a consumer that takes a round trip for each message, and would be slow to drain more.
const SHALLOW: Load = Load { batch: 100, undelivered: 1_000, ..SMALL };
pub const ACK_EACH: Acks = Acks::Each { prefetch: 1_000 };

pub fn transient(trial: &mut Trial) -> Readings {
    throughput(trial, SMALL, Acks::Automatic)
}

pub fn persistent(trial: &mut Trial) -> Readings {
    throughput(trial, PERSISTENT, ACK_EACH)
}

pub fn bodies_of_64_kib(trial: &mut Trial) -> Readings {
    let load = Load { body_size: 64 << 10, batch: 4, undelivered: 64, unconfirmed: None };
    throughput(trial, load, Acks::Automatic)
}

pub fn bodies_of_1_mib(trial: &mut Trial) -> Readings {
    let load = Load { body_size: 1 << 20, batch: 1, undelivered: 8, unconfirmed: None };
    throughput(trial, load, Acks::Automatic)
}

pub fn unbatched(trial: &mut Trial) -> Readings {
    throughput(trial, Load { batch: 1, ..SHALLOW }, Acks::Automatic)
}

pub fn prefetch_1(trial: &mut Trial) -> Readings {
    throughput(trial, SHALLOW, Acks::Each { prefetch: 1 })
}

pub fn one_confirm(trial: &mut Trial) -> Readings {
    let load = Load { batch: 1, unconfirmed: Some(1), ..PERSISTENT };
    let (_topology, mut flow) = one_to_one(trial, load, ACK_EACH)?;
    let (deliveries, cost) = trial.measure(|duration| flow.run_for(duration))?;
    Ok(vec![Reading::per_wall_second(deliveries, cost)])
}

pub fn latency(trial: &mut Trial) -> Readings {
    const INTERVAL: Duration = Duration::from_micros(100);
    let load = Load { batch: 1, undelivered: u64::MAX, ..SMALL };
    let (_topology, mut flow) = one_to_one(trial, load, Acks::Automatic)?;
    let (mut latencies, cost) = trial.measure(|duration| flow.run_paced(INTERVAL, duration))?;
    latencies.sort_unstable();
    let at = |percent| {
        percentile(&latencies, percent).copied().map(Figure::Time).context("nothing was sent")
    };
    Ok(vec![Reading::new(at(99)?).note(format!("median {}", at(50)?)).costing(cost)])
}

pub fn ten_headers(trial: &mut Trial) -> Readings {
    let names = Vec::from_iter((0..10).map(|number| format!("header-{number}")));
    let headers = Vec::from_iter(names.iter().map(|name| (name.as_str(), "a typical value")));
    let mut topology = trial.topology()?;
    let queue = topology.transient_queue()?;
    let mut flow =
        publishing(trial, SMALL, Publish { headers: &headers, ..Publish::to_queue(&queue) })?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], Acks::Automatic)?)?;
    trial.throughput(flow)
}

pub fn get(trial: &mut Trial) -> Readings {
    let mut topology = trial.topology()?;
    let (queue, mut flow) = feeding_a_queue(trial, &mut topology, SHALLOW)?;
    flow.add_consumer(trial.amqp()?.into_getter(&queue)?)?;
    trial.throughput(flow)
}

/// Fills a queue and then drains it. There is no warm-up, which would blur the memory figure.
pub fn backlog(trial: &mut Trial) -> Readings {
    let count = trial.settings.backlog;
    let mut topology = trial.topology()?;
    let (queue, mut flow) = feeding_a_queue(trial, &mut topology, BACKLOG)?;

    let (filling, mut peak) = cost_and_peak_memory(trial, || flow.run_to(count))?;
    flow.disconnect()?;

    let mut size = format!("{} messages", report::count(count as f64));
    if trial.settings.restart && trial.broker.restart()? {
        topology.connection = trial.amqp()?;
        peak = peak.max(trial.node().process.lifetime_peak_bytes()?);
        size += ", restarted";
    }

    let consumer = trial.amqp()?;
    let (draining, peak_while_draining) = cost_and_peak_memory(trial, || {
        flow.add_consumer(consumer.into_consumer(&[queue], ACK_EACH)?)?;
        flow.run_to(count)
    })?;
    Ok(vec![
        Reading::per_cpu_second(count, filling + draining).note(&size),
        Reading::new(Figure::Bytes(peak.max(peak_while_draining))).note(&size),
    ])
}

/// Declares, binds and deletes a durable queue, waiting for each reply.
pub fn queue_churn(trial: &mut Trial) -> Readings {
    let (mut connection, prefix) = (trial.amqp()?, unique_name());
    let mut total = 0;
    let (queues, cost) = trial.measure(|duration| {
        let (started, before) = (Instant::now(), total);
        while started.elapsed() < duration {
            let queue = format!("{prefix}-{total}");
            connection.declare_queue(&queue, true, &[])?;
            connection.bind(&queue, "amq.direct", &queue, &[])?;
            connection.delete_queue(&queue)?;
            total += 1;
        }
        Ok(total - before)
    })?;
    Ok(vec![Reading::per_cpu_second(queues, cost)])
}

/// A flow with one publisher, which sends the same `message` throughout.
pub fn publishing(trial: &Trial, load: Load, message: Publish) -> Result<Flow> {
    let mut flow = Flow::new(load)?;
    let publisher = trial.amqp()?.into_publisher(load.unconfirmed.is_some())?;
    flow.add_publisher(publisher, Cycle::UNIFORM, |_, body| message.encode(body))?;
    Ok(flow)
}

/// A new queue and a flow into it. Under a load with confirms, the messages go to disk.
fn feeding_a_queue(trial: &Trial, topology: &mut Topology, load: Load) -> Result<(String, Flow)> {
    let persistent = load.unconfirmed.is_some();
    let queue = topology.queue(persistent)?;
    let flow = publishing(trial, load, Publish { persistent, ..Publish::to_queue(&queue) })?;
    Ok((queue, flow))
}

fn one_to_one(trial: &Trial, load: Load, acks: Acks) -> Result<(Topology, Flow)> {
    let mut topology = trial.topology()?;
    let (queue, mut flow) = feeding_a_queue(trial, &mut topology, load)?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], acks)?)?;
    Ok((topology, flow))
}

fn throughput(trial: &Trial, load: Load, acks: Acks) -> Readings {
    let (_topology, flow) = one_to_one(trial, load, acks)?;
    trial.throughput(flow)
}

fn cost_and_peak_memory(trial: &Trial, work: impl FnOnce() -> Result<()>) -> Result<(Cost, u64)> {
    let process = trial.node().process;
    let (((), cost), peak) = process.watch_memory(|| Cost::of(process, work))?;
    Ok((cost, peak))
}
