//! The stream protocol, from one publisher to one consumer.

use std::time::Instant;

use anyhow::Result;

use super::{Readings, Trial};
use crate::client::Link;
use crate::client::amqp::Argument;
use crate::client::stream::{Connection, publish};
use crate::flow::{Cycle, Flow, Load};
use crate::measure::{Cost, Figure, Reading};

const LOAD: Load =
    Load { body_size: 100, batch: 500, undelivered: 100_000, unconfirmed: Some(10_000) };

pub fn one_to_one(trial: &mut Trial) -> Readings {
    let mut topology = trial.topology()?;
    let stream = topology.queue_with(true, &[("x-queue-type", Argument::Text("stream"))])?;
    let mut flow = Flow::new(LOAD)?;
    let frame = Cycle { variants: LOAD.batch, lanes: 1 };
    let publisher = connect(trial)?.into_publisher(&stream)?;
    flow.add_publisher(publisher, frame, |place, body| publish(place, LOAD.batch, body))?;
    flow.add_consumer(connect(trial)?.into_consumer(&stream)?)?;
    let Some(bytes) = trial.settings.stream_bytes else { return trial.throughput(flow) };

    let count = bytes.div_ceil(LOAD.body_size as u64).next_multiple_of(LOAD.batch as u64);
    let ((), cost) = Cost::of(trial.node().process, || flow.run_to(count))?;
    flow.disconnect()?;
    let mut reading = Reading::per_cpu_second(count, cost).note(Figure::Bytes(bytes));
    if trial.settings.restart && trial.broker.restart()? {
        topology.connection = trial.amqp()?;
        let start_time = Figure::Time(trial.node().start_time.unwrap_or_default());
        reading = reading.note(format!("restart {start_time}"));
    }
    let (seeker, started) = (connect(trial)?, Instant::now());
    seeker.seek(&stream, count * 4 / 7)?;
    let seek_time = Figure::Time(started.elapsed());
    let peak = Figure::Bytes(trial.node().process.lifetime_peak_bytes()?);
    Ok(vec![reading.note(format!("seek {seek_time}")).note(format!("peak memory {peak}"))])
}

fn connect(trial: &Trial) -> Result<Connection> {
    Connection::open(Link::tcp(trial.node().listeners.stream()?)?)
}
