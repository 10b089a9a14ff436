//! MQTT at the scale of a fleet: retained topics, sleeping sessions, and a storm of reconnections.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::topology::unique_name;
use super::{Readings, SMALL, Trial};
use crate::client::mqtt::{Connection, QoS, Session};
use crate::measure::{Cost, Figure, Reading};
use crate::message::{Stamp, stamped_body};
use crate::report;

const GROUP: u64 = 500;

/// Half as many topics as the backlog has messages. A broker that is restarted then replays them
/// all to one wildcard, which RabbitMQ cannot do.
pub fn retained(trial: &mut Trial) -> Readings {
    let (count, root) = (trial.settings.backlog / 2, unique_name());
    let topic = |number: u64| format!("{root}/{}/{number}", number / 1000);
    let mut client = Connection::open(trial.mqtt_link()?, &unique_name())?;
    let ((), cost) = Cost::of(trial.node().process, || {
        groups(count)
            .try_for_each(|group| client.publish_all(group.map(|it| (topic(it), body(it))), true))
    })?;
    let size = format!("{} topics", report::count(count as f64));
    let mut readings =
        vec![Reading::per_cpu_second(count, cost).note(&size), resting_memory(trial)?.note(&size)];
    client
        .subscribe(&topic(count / 2), QoS::AtMostOnce)?
        .expect(&topic(count / 2), &body(count / 2))?;

    if trial.settings.restart && trial.broker.restart()? {
        let (client, started) =
            (Connection::open(trial.mqtt_link()?, &unique_name())?, Instant::now());
        let mut client = client.subscribe(&format!("{root}/#"), QoS::AtMostOnce)?;
        let mut is_seen = vec![false; count as usize];
        for _ in 0..count {
            let message = client.next_message()?;
            let number: u64 = message.topic.rsplit('/').next().unwrap_or_default().parse()?;
            let is_new =
                is_seen.get_mut(number as usize).is_some_and(|it| !std::mem::replace(it, true));
            ensure!(is_new && message.payload == body(number), "{} came back wrong", message.topic);
        }
        readings.push(Reading::new(Figure::Time(started.elapsed())).note(&size));
    }
    Ok(readings)
}

/// Ten times as many sessions as there may be connections. Each subscribes and leaves, is sent one
/// message, and comes back for it.
pub fn sleeping(trial: &mut Trial) -> Readings {
    let (count, root) = (trial.settings.connections * 10, unique_name());
    let topic = |number| format!("{root}/{number}");
    let ((), cost) = Cost::of(trial.node().process, || {
        groups(count)
            .try_for_each(|group| subscribe_at_once(trial, &root, group, Session::Kept).map(drop))
    })?;
    let mut sender = Connection::open(trial.mqtt_link()?, &unique_name())?;
    groups(count)
        .try_for_each(|group| sender.publish_all(group.map(|it| (topic(it), body(it))), false))?;
    let memory = resting_memory(trial)?;

    let restarted = trial.settings.restart && trial.broker.restart()?;
    for group in groups(count) {
        let mut clients = connect_at_once(trial, &root, group.clone(), Session::Kept)?;
        group
            .clone()
            .zip(&mut clients)
            .try_for_each(|(it, client)| client.expect(&topic(it), &body(it)))?;
        drop(clients);
        connect_at_once(trial, &root, group, Session::Clean)?;
    }
    let size = format!(
        "{} sessions{}",
        report::count(count as f64),
        if restarted { ", restarted" } else { "" }
    );
    Ok(vec![Reading::per_cpu_second(count, cost).note(&size), memory.note(&size)])
}

/// Every client loses its connection, and all come back at once.
pub fn storm(trial: &mut Trial) -> Readings {
    let (count, root) = (trial.settings.connections, unique_name());
    let subscribe_all = || subscribe_at_once(trial, &root, 0..count, Session::Clean);
    let before = subscribe_all()?;
    let (mut clients, cost) = Cost::of(trial.node().process, || {
        drop(before);
        subscribe_all()
    })?;
    (0..)
        .zip(&mut clients)
        .try_for_each(|(it, client)| client.echo(&format!("{root}/{it}"), &body(it)))?;
    Ok(vec![
        Reading::per_cpu_second(count, cost)
            .note(format!("{} clients", report::count(count as f64))),
    ])
}

fn connect_at_once(
    trial: &Trial,
    root: &str,
    numbers: Range<u64>,
    session: Session,
) -> Result<Vec<Connection>> {
    let start =
        |number| Connection::start(trial.mqtt_link()?, &format!("{root}-{number}"), session);
    let clients = numbers.map(start).collect::<Result<Vec<_>>>()?;
    clients.into_iter().map(Connection::await_acceptance).collect()
}

fn subscribe_at_once(
    trial: &Trial,
    root: &str,
    numbers: Range<u64>,
    session: Session,
) -> Result<Vec<Connection>> {
    let qos = if session == Session::Kept { QoS::AtLeastOnce } else { QoS::AtMostOnce };
    let mut clients = connect_at_once(trial, root, numbers.clone(), session)?;
    numbers
        .zip(&mut clients)
        .try_for_each(|(it, client)| client.start_subscribing(&format!("{root}/{it}"), qos))?;
    clients.into_iter().map(|client| client.await_subscription(qos)).collect()
}

fn groups(count: u64) -> impl Iterator<Item = Range<u64>> {
    (0..count).step_by(GROUP as usize).map(move |start| start..count.min(start + GROUP))
}

fn body(number: u64) -> Vec<u8> {
    stamped_body(SMALL.body_size, Stamp::new(0, number))
}

fn resting_memory(trial: &Trial) -> Result<Reading> {
    let process = trial.node().process;
    process.wait_until_quiet()?;
    Ok(Reading::new(Figure::Bytes(process.resident_bytes()?)))
}
