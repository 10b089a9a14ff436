//! The workloads, and what they have in common.

mod amqp;
mod amqp10;
mod catalogue;
mod features;
mod fleet;
mod footprint;
mod matrix;
mod mqtt;
mod routing;
mod stomp;
mod stream;
mod topology;

use std::time::Duration;

use anyhow::Result;

use crate::broker::{Broker, Node};
use crate::client::amqp::Connection;
use crate::client::{Link, Trust};
use crate::flow::{Flow, Load};
use crate::measure::{Cost, Figure, Reading};
pub use catalogue::WORKLOADS;
use topology::Topology;

/// Small messages in large writes, with no acknowledgements. Other loads differ from this one.
const SMALL: Load = Load { body_size: 16, batch: 500, undelivered: 10_000, unconfirmed: None };

pub struct Workload {
    pub name: &'static str,
    pub rows: &'static [Row],
    pub run: fn(&mut Trial) -> Readings,
}

/// A reading for each of a workload's rows, as far as the broker allows them to be measured.
type Readings = Result<Vec<Reading>>;

pub struct Row {
    pub title: &'static str,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times better than RabbitMQ.
    Times(f64),
    AtMost(Figure),
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub duration: Duration,
    pub backlog: u64,
    pub connections: u64,
    /// How much to write to a stream, in place of writing for `duration`.
    pub stream_bytes: Option<u64>,
    /// Whether to restart a broker, if it is ours to restart, while it holds a backlog or a stream.
    pub restart: bool,
}

/// One run of a workload on one broker.
pub struct Trial {
    pub broker: Broker,
    pub settings: Settings,
    /// Present once AMQP and MQTT connections are to use TLS.
    pub trust: Option<Trust>,
}

impl Trial {
    pub fn node(&self) -> Node {
        self.broker.node()
    }

    fn amqp(&self) -> Result<Connection> {
        let listeners = self.node().listeners;
        Connection::open(match &self.trust {
            None => Link::tcp(listeners.amqp()?)?,
            Some(trust) => Link::tls(listeners.amqps()?, trust)?,
        })
    }

    fn mqtt_link(&self) -> Result<Link> {
        let listeners = self.node().listeners;
        match &self.trust {
            None => Link::tcp(listeners.mqtt()?),
            Some(trust) => Link::tls(listeners.mqtts()?, trust),
        }
    }

    fn over_tls(&mut self) -> Result<&mut Self> {
        self.trust = Some(Trust::load(&self.broker.enable_tls()?)?);
        Ok(self)
    }

    fn topology(&self) -> Result<Topology> {
        self.amqp().map(Topology::new)
    }

    /// Lets the set-up die down, warms up with `work`, then runs it again and measures that.
    fn measure<T>(&self, mut work: impl FnMut(Duration) -> Result<T>) -> Result<(T, Cost)> {
        const LONGEST_WARM_UP: Duration = Duration::from_secs(1);
        let (process, duration) = (self.node().process, self.settings.duration);
        process.wait_until_quiet()?;
        work(LONGEST_WARM_UP.min(duration / 3))?;
        Cost::of(process, || work(duration))
    }

    /// Deliveries per CPU-second of the broker.
    fn throughput(&self, mut flow: Flow) -> Readings {
        let (deliveries, cost) = self.measure(|duration| flow.run_for(duration))?;
        Ok(vec![Reading::per_cpu_second(deliveries, cost)])
    }
}
