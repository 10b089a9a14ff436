//! MQTT 3.1.1, with clean sessions.

use std::ops::Range;

use anyhow::Result;

use super::topology::unique_name;
use super::{Readings, SMALL, Trial};
use crate::client::amqp::Acks;
use crate::client::mqtt::{Connection, QoS, publish};
use crate::flow::{Cycle, Flow, Load};
use crate::measure::{Cost, Figure, Reading};
use crate::message::{Stamp, stamped_body};
use crate::report;

const QOS_0: Load = Load { undelivered: 4_000, ..SMALL };
const CROWD: usize = 1_000;

pub fn qos_0(trial: &mut Trial) -> Readings {
    one_to_many(trial, QOS_0, 1)
}

pub fn qos_1(trial: &mut Trial) -> Readings {
    let load = Load { batch: 100, undelivered: 1_000, unconfirmed: Some(1_000), ..SMALL };
    one_to_many(trial, load, 1)
}

pub fn fan_out(trial: &mut Trial) -> Readings {
    one_to_many(trial, Load { batch: 50, undelivered: 100, ..SMALL }, CROWD)
}

/// The publishers take turns, each on a topic of its own.
pub fn fan_in(trial: &mut Trial) -> Readings {
    let load = Load { batch: 1, undelivered: CROWD as u64, ..SMALL };
    let root = unique_name();
    let flow = publishing(trial, load, (0..CROWD).map(|number| format!("{root}/{number}")))?;
    deliver(trial, flow, &format!("{root}/+"), qos(load), 1)
}

pub fn to_amqp(trial: &mut Trial) -> Readings {
    let root = unique_name();
    let mut topology = trial.topology()?;
    let queue = topology.bound_queue("amq.topic", &format!("{root}.t"))?;
    let mut flow = publishing(trial, QOS_0, [format!("{root}/t")])?;
    flow.add_consumer(trial.amqp()?.into_consumer(&[queue], Acks::Automatic)?)?;
    trial.throughput(flow)
}

/// Clients connect one after another, subscribe to a topic each, and stay.
pub fn connections(trial: &mut Trial) -> Readings {
    const WARM_UP: u64 = 50;
    let (process, count, root) = (trial.node().process, trial.settings.connections, unique_name());
    let topic = |number| format!("{root}/{number}");
    let subscribe_all = |numbers: Range<u64>| -> Result<Vec<Connection>> {
        numbers.map(|number| connect(trial)?.subscribe(&topic(number), QoS::AtMostOnce)).collect()
    };
    let resting_memory = || process.wait_until_quiet().and_then(|()| process.resident_bytes());

    let _warm = subscribe_all(count..count + WARM_UP)?;
    let before = resting_memory()?;
    let (mut clients, cost) = Cost::of(process, || subscribe_all(0..count))?;
    let growth = resting_memory()?.saturating_sub(before);

    // Every subscription has to work, or the figures mean nothing.
    for (number, client) in (0..).zip(&mut clients) {
        client.echo(&topic(number), &stamped_body(SMALL.body_size, Stamp::new(0, number)))?;
    }
    let size = format!("{} clients", report::count(count as f64));
    Ok(vec![
        Reading::per_cpu_second(count, cost).note(&size),
        Reading::new(Figure::Bytes(growth / count)).note(&size),
    ])
}

fn one_to_many(trial: &Trial, load: Load, subscribers: usize) -> Readings {
    let topic = format!("{}/t", unique_name());
    let flow = publishing(trial, load, [topic.clone()])?;
    deliver(trial, flow, &topic, qos(load), subscribers)
}

/// A flow with a publisher for each of `topics`.
fn publishing(trial: &Trial, load: Load, topics: impl IntoIterator<Item = String>) -> Result<Flow> {
    // Each variant has its own packet id, so none comes round again while it is in flight.
    let packet_ids = load.unconfirmed.map_or(1, |window| 2 * window as usize);
    let mut flow = Flow::new(load)?;
    for topic in topics {
        let cycle = Cycle { variants: packet_ids, lanes: 1 };
        flow.add_publisher(connect(trial)?.into_client(), cycle, |variant, body| {
            publish(&topic, qos(load), variant as u16 + 1, body)
        })?;
    }
    Ok(flow)
}

fn deliver(trial: &Trial, mut flow: Flow, filter: &str, qos: QoS, subscribers: usize) -> Readings {
    for _ in 0..subscribers {
        flow.add_consumer(connect(trial)?.subscribe(filter, qos)?.into_client())?;
    }
    trial.throughput(flow)
}

fn connect(trial: &Trial) -> Result<Connection> {
    Connection::open(trial.mqtt_link()?, &unique_name())
}

fn qos(load: Load) -> QoS {
    if load.unconfirmed.is_some() { QoS::AtLeastOnce } else { QoS::AtMostOnce }
}
