//! From one protocol to each of the others, through `amq.topic` or a stream.

use anyhow::{Context, Result};

use super::topology::{Topology, unique_name};
use super::{Readings, SMALL, Trial};
use crate::client::amqp::{Acks, Argument, Publish};
use crate::client::mqtt::QoS;
use crate::client::{Client, Link, amqp10, mqtt, mqtt5, stomp, stream};
use crate::flow::{Cycle, Flow, Load};
use Protocol::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Amqp,
    Amqp10,
    WebAmqp,
    Stomp,
    WebStomp,
    Stream,
    Mqtt,
    Mqtt5,
    WebMqtt,
}

/// In the order of the rows. MQTT is last, because a stream's rows end before it.
const CONSUMERS: [Protocol; 9] =
    [Amqp, Amqp10, WebAmqp, Stomp, WebStomp, Stream, Mqtt, Mqtt5, WebMqtt];

/// The workload of one publisher, with a row for each of [`CONSUMERS`].
macro_rules! workload {
    ($name:literal, $title:literal, $publisher:ident) => {
        matrix::workload!($name, $title, $publisher, "0-9-1" "AMQP 1.0" "web AMQP" "STOMP"
            "web STOMP" "stream" "MQTT 3.1.1" "MQTT 5" "web MQTT")
    };
    ($name:literal, $title:literal, $publisher:ident, $($consumer:literal)+) => {
        Workload {
            name: $name,
            rows: &[$(times(concat!($title, " to ", $consumer), UNTUNED)),+],
            run: |trial| matrix::from(trial, matrix::Protocol::$publisher),
        }
    };
}
pub(super) use workload;

impl Protocol {
    fn is_mqtt(self) -> bool {
        matches!(self, Mqtt | Mqtt5 | WebMqtt)
    }
}

pub fn from(trial: &Trial, publisher: Protocol) -> Readings {
    let mut readings = Vec::new();
    // MQTT has no address for a stream.
    for consumer in CONSUMERS.into_iter().filter(|it| !(publisher == Stream && it.is_mqtt())) {
        let cell = cell(trial, publisher, consumer);
        readings.extend(cell.with_context(|| format!("to {consumer:?}"))?);
    }
    Ok(readings)
}

fn cell(trial: &Trial, publisher: Protocol, consumer: Protocol) -> Readings {
    let (mut topology, ends) = (trial.topology()?, [publisher, consumer]);
    let is_stream = ends.contains(&Stream);
    let place = if consumer.is_mqtt() { unique_name() } else { bound(&mut topology, is_stream)? };
    let mut flow = publishing(trial, publisher, &place)?;
    flow.add_consumer(consuming(trial, consumer, &place, is_stream)?)?;
    let mut readings = trial.throughput(flow)?;
    if ends.contains(&WebAmqp) && trial.node().listeners.web_amqp.is_none() {
        readings[0].notes.push("AMQP 1.0 over TCP".into());
    }
    Ok(readings)
}

/// A queue or stream whose name is also the key that binds it.
fn bound(topology: &mut Topology, is_stream: bool) -> Result<String> {
    let kind = if is_stream { "stream" } else { "classic" };
    let name = topology.queue_with(is_stream, &[("x-queue-type", Argument::Text(kind))])?;
    topology.connection.bind(&name, "amq.topic", &name, &[])?;
    Ok(name)
}

fn publishing(trial: &Trial, protocol: Protocol, place: &str) -> Result<Flow> {
    let unconfirmed = matches!(protocol, Amqp10 | WebAmqp | Stream).then_some(1_000);
    let load = Load { batch: 100, undelivered: 1_000, unconfirmed, ..SMALL };
    let (mut flow, link) = (Flow::new(load)?, || link(trial, protocol));
    match protocol {
        Amqp => {
            let publish = Publish { exchange: "amq.topic", ..Publish::to_queue(place) };
            let client = trial.amqp()?.into_publisher(false)?;
            flow.add_publisher(client, Cycle::UNIFORM, |_, body| publish.encode(body))?;
        }
        Amqp10 | WebAmqp => {
            let client = amqp10::publisher(link()?, &format!("/exchanges/amq.topic/{place}"))?;
            flow.add_publisher(client, Cycle::UNIFORM, |_, body| amqp10::transfer(body))?;
            flow.number_and_await_credit(amqp10::NUMBERS_BEFORE_BODY);
        }
        Stomp | WebStomp => {
            let (client, topic) = (stomp::Connection::log_in(link()?)?, format!("/topic/{place}"));
            let send = |_, body: &[u8]| stomp::send(&topic, body);
            flow.add_publisher(client.into_client(), Cycle::UNIFORM, send)?;
        }
        Stream => {
            let client = stream::Connection::open(link()?)?.into_publisher(place)?;
            let publish = |at, body: &[u8]| stream::publish_as_amqp10(at, load.batch, body);
            flow.add_publisher(client, Cycle { variants: load.batch, lanes: 1 }, publish)?;
        }
        Mqtt | WebMqtt => {
            let client = mqtt::Connection::open(link()?, &unique_name())?.into_client();
            let publish = |_, body: &[u8]| mqtt::publish(place, QoS::AtMostOnce, 0, body);
            flow.add_publisher(client, Cycle::UNIFORM, publish)?;
        }
        Mqtt5 => {
            let publish = |_, body: &[u8]| mqtt5::publish(place, body);
            flow.add_publisher(mqtt5::connect(link()?, &unique_name())?, Cycle::UNIFORM, publish)?;
        }
    }
    Ok(flow)
}

/// A consumer acknowledges only where it must: over AMQP 1.0, and from a stream.
fn consuming(trial: &Trial, protocol: Protocol, place: &str, is_stream: bool) -> Result<Client> {
    const PREFETCH: u16 = 1_000;
    let (link, destination) = (|| link(trial, protocol), format!("/amq/queue/{place}"));
    let stomp = || stomp::Connection::log_in(link()?);
    match protocol {
        Amqp if is_stream => {
            trial.amqp()?.into_consumer(&[place], Acks::Each { prefetch: PREFETCH })
        }
        Amqp => trial.amqp()?.into_consumer(&[place], Acks::Automatic),
        Amqp10 | WebAmqp => amqp10::consumer(link()?, &format!("/queues/{place}")),
        Stomp | WebStomp if is_stream => stomp()?.into_acking_consumer(&destination, PREFETCH),
        Stomp | WebStomp => Ok(stomp()?.subscribe(&destination)?.into_client()),
        Stream => stream::Connection::open(link()?)?.into_amqp10_consumer(place),
        Mqtt | WebMqtt => {
            let connection = mqtt::Connection::open(link()?, &unique_name())?;
            Ok(connection.subscribe(place, QoS::AtMostOnce)?.into_client())
        }
        Mqtt5 => mqtt5::subscribe(mqtt5::connect(link()?, &unique_name())?, place),
    }
}

fn link(trial: &Trial, protocol: Protocol) -> Result<Link> {
    let listeners = trial.node().listeners;
    match (protocol, listeners.web_amqp) {
        (WebAmqp, Some(address)) => Link::websocket(address, "/ws", "amqp"),
        // RabbitMQ's open edition has no such listener.
        (Amqp | Amqp10 | WebAmqp, _) => Link::tcp(listeners.amqp()?),
        (Stomp, _) => Link::tcp(listeners.stomp()?),
        (WebStomp, _) => Link::websocket(listeners.web_stomp()?, "/ws", "v12.stomp"),
        (Stream, _) => Link::tcp(listeners.stream()?),
        (Mqtt | Mqtt5, _) => Link::tcp(listeners.mqtt()?),
        (WebMqtt, _) => Link::websocket(listeners.web_mqtt()?, "/ws", "mqtt"),
    }
}
