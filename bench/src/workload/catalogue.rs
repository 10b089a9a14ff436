//! Every workload, with its target.

use super::{
    Row, Target, Workload, amqp, amqp10, features, fleet, footprint, matrix, mqtt, routing, stomp,
    stream,
};
use crate::measure::Figure;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The target for everyday cases that warren is not tuned for.
const UNTUNED: f64 = 2.0;

/// In running order. Memory comes first, while a broker that cannot be restarted is at its freshest.
pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "idle-memory",
        rows: &[at_most("Idle memory", 15 * MIB)],
        run: footprint::idle_memory,
    },
    Workload {
        name: "start",
        rows: &[times("Start to ready, empty", 100.0)],
        run: footprint::start,
    },
    Workload {
        name: "mqtt-connect",
        rows: &[
            times("MQTT connect and subscribe", 40.0),
            at_most("Memory per idle subscribed MQTT connection", 24 * KIB / 10),
        ],
        run: mqtt::connections,
    },
    Workload {
        name: "backlog",
        rows: &[
            times("Backlog: publish 256 B persistent, then drain", 30.0),
            at_most("Peak resident memory with that backlog", 64 * MIB),
        ],
        run: amqp::backlog,
    },
    Workload {
        name: "transient",
        rows: &[times("0-9-1, 16 B transient, 1 to 1", 50.0)],
        run: amqp::transient,
    },
    Workload {
        name: "persistent",
        rows: &[times("0-9-1, 1 KiB persistent, 1,000 unconfirmed, an ack each", 20.0)],
        run: amqp::persistent,
    },
    Workload {
        name: "quorum",
        rows: &[times("The same on a quorum queue, one node", 15.0)],
        run: features::quorum,
    },
    Workload {
        name: "one-confirm",
        rows: &[times("0-9-1, 1 KiB persistent, one confirm in flight", 2.0)],
        run: amqp::one_confirm,
    },
    Workload {
        name: "64k",
        rows: &[times("0-9-1, 64 KiB transient", 2.5)],
        run: amqp::bodies_of_64_kib,
    },
    Workload { name: "fanout", rows: &[times("Fanout to 100 queues", 80.0)], run: routing::fanout },
    Workload {
        name: "topic",
        rows: &[times("Topic exchange, 10,000 wildcard bindings, 100,000 keys", 100.0)],
        run: routing::topic,
    },
    Workload {
        name: "queue-churn",
        rows: &[times("Declare, bind and delete a durable queue", 15.0)],
        run: amqp::queue_churn,
    },
    Workload {
        name: "latency",
        rows: &[times("0-9-1, p99 latency at 10,000 a second", 3.0)],
        run: amqp::latency,
    },
    Workload {
        name: "mqtt-to-amqp",
        rows: &[times("MQTT QoS 0 to a 0-9-1 consumer", 50.0)],
        run: mqtt::to_amqp,
    },
    Workload {
        name: "mqtt-qos0",
        rows: &[times("MQTT QoS 0, 16 B, 1 to 1", 90.0)],
        run: mqtt::qos_0,
    },
    Workload {
        name: "mqtt-qos1",
        rows: &[times("MQTT QoS 1, 1,000 in flight", 160.0)],
        run: mqtt::qos_1,
    },
    Workload {
        name: "mqtt-fan-out",
        rows: &[times("MQTT fan-out to 1,000", 130.0)],
        run: mqtt::fan_out,
    },
    Workload {
        name: "mqtt-fan-in",
        rows: &[times("MQTT fan-in from 1,000, a write a message", 14.0)],
        run: mqtt::fan_in,
    },
    Workload {
        name: "stomp",
        rows: &[times("STOMP, 16 B, over TCP", 100.0)],
        run: stomp::over_tcp,
    },
    Workload {
        name: "web-stomp",
        rows: &[times("STOMP, 16 B, over WebSocket", 100.0)],
        run: stomp::over_websocket,
    },
    Workload {
        name: "amqp10",
        rows: &[times("AMQP 1.0, 16 B, unsettled", 40.0)],
        run: amqp10::unsettled,
    },
    Workload {
        name: "stream",
        rows: &[times("Stream protocol, 100 B, 500 a frame, confirm and consume", 6.0)],
        run: stream::one_to_one,
    },
    Workload {
        name: "ten-headers",
        rows: &[times("0-9-1, ten headers", UNTUNED)],
        run: amqp::ten_headers,
    },
    Workload {
        name: "unbatched",
        rows: &[times("0-9-1, one message a write", UNTUNED)],
        run: amqp::unbatched,
    },
    Workload {
        name: "prefetch-1",
        rows: &[times("0-9-1, prefetch 1", UNTUNED)],
        run: amqp::prefetch_1,
    },
    Workload { name: "get", rows: &[times("0-9-1, `basic.get`", UNTUNED)], run: amqp::get },
    Workload {
        name: "many-queues",
        rows: &[times("0-9-1, 10,000 queues in turn", UNTUNED)],
        run: routing::many_queues,
    },
    Workload {
        name: "headers-exchange",
        rows: &[times("Headers exchange, 20 queues", UNTUNED)],
        run: routing::headers,
    },
    Workload {
        name: "priorities",
        rows: &[times("0-9-1, ten priorities", UNTUNED)],
        run: features::priorities,
    },
    Workload {
        name: "ttl",
        rows: &[times("0-9-1, with a time to live", UNTUNED)],
        run: features::time_to_live,
    },
    Workload {
        name: "dead-letters",
        rows: &[times("0-9-1, expired and dead-lettered", UNTUNED)],
        run: features::dead_letters,
    },
    Workload {
        name: "transactions",
        rows: &[times("0-9-1, transactions of ten 1 KiB persistent messages", UNTUNED)],
        run: features::transactions,
    },
    Workload {
        name: "mqtt-storm",
        rows: &[times("MQTT clients all reconnecting at once", UNTUNED)],
        run: fleet::storm,
    },
    Workload {
        name: "mqtt-retained",
        rows: &[
            times("MQTT: retain a message on each of many topics", UNTUNED),
            at_most("Resident memory with those topics", 256 * MIB),
            times("Replaying them all to one wildcard", UNTUNED),
        ],
        run: fleet::retained,
    },
    Workload {
        name: "mqtt-sleeping",
        rows: &[
            times("MQTT: start a persistent session and leave", UNTUNED),
            at_most("Resident memory with those sessions, a message each", 256 * MIB),
        ],
        run: fleet::sleeping,
    },
    Workload {
        name: "1m",
        rows: &[times("0-9-1, 1 MiB transient", UNTUNED)],
        run: amqp::bodies_of_1_mib,
    },
    matrix::workload!("matrix-amqp", "0-9-1", Amqp),
    matrix::workload!("matrix-amqp10", "AMQP 1.0", Amqp10),
    matrix::workload!("matrix-web-amqp", "Web AMQP", WebAmqp),
    matrix::workload!("matrix-stomp", "STOMP", Stomp),
    matrix::workload!("matrix-web-stomp", "Web STOMP", WebStomp),
    matrix::workload!("matrix-stream", "Stream", Stream),
    matrix::workload!("matrix-mqtt", "MQTT 3.1.1", Mqtt),
    matrix::workload!("matrix-mqtt5", "MQTT 5", Mqtt5),
    matrix::workload!("matrix-web-mqtt", "Web MQTT", WebMqtt),
    Workload {
        name: "transient-tls",
        rows: &[times("0-9-1 over TLS, 16 B transient, 1 to 1", UNTUNED)],
        run: |trial| amqp::transient(trial.over_tls()?),
    },
    Workload {
        name: "mqtt-qos0-tls",
        rows: &[times("MQTT over TLS, QoS 0, 16 B, 1 to 1", UNTUNED)],
        run: |trial| mqtt::qos_0(trial.over_tls()?),
    },
];

const fn times(title: &'static str, ratio: f64) -> Row {
    Row { title, target: Target::Times(ratio) }
}

const fn at_most(title: &'static str, bytes: u64) -> Row {
    Row { title, target: Target::AtMost(Figure::Bytes(bytes)) }
}
