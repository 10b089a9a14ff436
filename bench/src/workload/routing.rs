//! AMQP 0-9-1 through exchanges with many bindings, and to many queues.

use anyhow::Result;

use super::amqp::publishing;
use super::{Readings, SMALL, Trial};
use crate::client::Encoded;
use crate::client::amqp::{Acks, Publish};
use crate::flow::{Cycle, Flow, Load};

/// A connection for each queue.
pub fn fanout(trial: &mut Trial) -> Readings {
    const QUEUES: usize = 100;
    let mut topology = trial.topology()?;
    let exchange = &topology.exchange("fanout")?;
    let load = Load { batch: 100, undelivered: 1_000, ..SMALL };
    let mut flow = publishing(trial, load, Publish { exchange, ..Publish::default() })?;
    for _ in 0..QUEUES {
        let queue = topology.bound_queue(exchange, "")?;
        flow.add_consumer(trial.amqp()?.into_consumer(&[queue], Acks::Automatic)?)?;
    }
    trial.throughput(flow)
}

/// Every binding leads to the same queue, and every key matches one of them.
pub fn topic(trial: &mut Trial) -> Readings {
    const BINDINGS: usize = 10_000;
    const KEYS: usize = 100_000;
    /// Coprime with `KEYS`, so it visits them all, in an order that is no help to a cache.
    const STRIDE: usize = 7_919;
    let device = |number| format!("site{}.device{}", number / 100, number % 100);

    let mut topology = trial.topology()?;
    let (exchange, queue) = (&topology.exchange("topic")?, topology.transient_queue()?);
    for (number, wildcard) in (0..BINDINGS).zip(["*", "#"].iter().cycle()) {
        let pattern = format!("{}.{wildcard}", device(number));
        topology.connection.bind(&queue, exchange, &pattern, &[])?;
    }
    routed(trial, &[queue], Cycle { variants: KEYS, lanes: 1 }, |variant, body| {
        let key = variant * STRIDE % KEYS;
        let routing_key = &format!("{}.metric{}", device(key % BINDINGS), key / BINDINGS);
        Publish { exchange, routing_key, ..Publish::default() }.encode(body)
    })
}

/// Each queue is bound on two headers, one of which they all share.
pub fn headers(trial: &mut Trial) -> Readings {
    const QUEUES: usize = 20;
    fn selecting(queue: &str) -> [(&str, &str); 2] {
        [("kind", "reading"), ("region", queue)]
    }

    let mut topology = trial.topology()?;
    let exchange = &topology.exchange("headers")?;
    let queues = (0..QUEUES).map(|_| topology.transient_queue()).collect::<Result<Vec<_>>>()?;
    for queue in &queues {
        let arguments = [&[("x-match", "all")], &selecting(queue)[..]].concat();
        topology.connection.bind(queue, exchange, "", &arguments)?;
    }
    routed(trial, &queues, Cycle { variants: QUEUES, lanes: QUEUES }, |variant, body| {
        let headers = &selecting(&queues[variant]);
        Publish { exchange, headers, ..Publish::default() }.encode(body)
    })
}

/// No two messages of a write go to the same queue.
pub fn many_queues(trial: &mut Trial) -> Readings {
    const QUEUES: usize = 10_000;
    let mut topology = trial.topology()?;
    let queues = (0..QUEUES).map(|_| topology.transient_queue()).collect::<Result<Vec<_>>>()?;
    routed(trial, &queues, Cycle { variants: QUEUES, lanes: QUEUES }, |variant, body| {
        Publish::to_queue(&queues[variant]).encode(body)
    })
}

/// One publisher of small messages, and one connection that consumes from all of `queues`.
fn routed(
    trial: &Trial,
    queues: &[String],
    cycle: Cycle,
    encode: impl Fn(usize, &[u8]) -> Encoded,
) -> Readings {
    let mut flow = Flow::new(SMALL)?;
    flow.add_publisher(trial.amqp()?.into_publisher(false)?, cycle, encode)?;
    flow.add_consumer(trial.amqp()?.into_consumer(queues, Acks::Automatic)?)?;
    trial.throughput(flow)
}
