//! STOMP 1.2 through a `/queue` destination.

use anyhow::Result;

use super::{Readings, SMALL, Trial};
use crate::client::stomp::{Connection, send};
use crate::flow::{Cycle, Flow};

pub fn over_tcp(trial: &mut Trial) -> Readings {
    one_to_one(trial, || Connection::over_tcp(trial.node().listeners.stomp()?))
}

/// Each STOMP frame is a WebSocket message of its own, as a browser would send it.
pub fn over_websocket(trial: &mut Trial) -> Readings {
    one_to_one(trial, || Connection::over_websocket(trial.node().listeners.web_stomp()?))
}

fn one_to_one(trial: &Trial, connect: impl Fn() -> Result<Connection>) -> Readings {
    // STOMP would declare this durable queue by itself, but has no way to delete it.
    let mut topology = trial.topology()?;
    let destination = format!("/queue/{}", topology.queue(true)?);
    let mut flow = Flow::new(SMALL)?;
    let publisher = connect()?.into_client();
    flow.add_publisher(publisher, Cycle::UNIFORM, |_, body| send(&destination, body))?;
    flow.add_consumer(connect()?.subscribe(&destination)?.into_client())?;
    trial.throughput(flow)
}
