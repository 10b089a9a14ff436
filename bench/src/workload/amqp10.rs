//! AMQP 1.0 through a classic queue.

use super::{Readings, SMALL, Trial};
use crate::client::Link;
use crate::client::amqp10::{NUMBERS_BEFORE_BODY, consumer, publisher, transfer};
use crate::flow::{Cycle, Flow, Load};

pub fn unsettled(trial: &mut Trial) -> Readings {
    let (broker, mut topology) = (trial.node().listeners.amqp()?, trial.topology()?);
    let address = format!("/queues/{}", topology.transient_queue()?);
    let load = Load { batch: 100, undelivered: 1_000, unconfirmed: Some(1_000), ..SMALL };
    let mut flow = Flow::new(load)?;
    flow.add_publisher(publisher(Link::tcp(broker)?, &address)?, Cycle::UNIFORM, |_, body| {
        transfer(body)
    })?;
    flow.number_and_await_credit(NUMBERS_BEFORE_BODY);
    flow.add_consumer(consumer(Link::tcp(broker)?, &address)?)?;
    trial.throughput(flow)
}
