//! A subscription's options as the broker stores them, and the form that they give a message.

use warren_message::Message;
use warren_message::table::{Table, TableBuf, Value};

use crate::codec::{Options, QoS};

/// RabbitMQ's binding argument.
const OPTIONS: &str = "x-mqtt-subscription-opts";
/// The annotation on a subscription's copy of a retained message.
const REPLAYED_FOR: &str = "replayed-for";

/// How one message is sent.
pub(crate) struct Form {
    pub(crate) qos: QoS,
    pub(crate) retain: bool,
    pub(crate) duplicate: bool,
    pub(crate) ids: Vec<u32>,
}

impl Form {
    #[inline]
    pub(super) fn new(options: Options, message: &Message) -> Self {
        let mut form =
            Self { qos: QoS::AtMostOnce, retain: false, duplicate: false, ids: Vec::new() };
        form.add(options, message);
        form
    }

    /// The form of a retained message that a new subscription was sent, if this is one.
    pub(super) fn of_replay(message: &Message) -> Option<Self> {
        Some(Self {
            retain: true,
            ..Self::new(read(message.annotations(), REPLAYED_FOR)?, message)
        })
    }

    /// Takes in another subscription that the message matches.
    #[inline]
    pub(super) fn add(&mut self, options: Options, message: &Message) {
        let qos = match options.qos {
            _ if !message.is_durable() => QoS::AtMostOnce,
            QoS::ExactlyOnce if !message.is_exactly_once() => QoS::AtLeastOnce,
            granted => granted,
        };
        self.qos = if qos > self.qos { qos } else { self.qos };
        self.retain |= options.retain_as_published && message.is_retained();
        self.ids.extend(options.id);
    }
}

/// Whether the queue that it is bound to says it all.
pub(super) fn is_plain(options: Options) -> bool {
    options == Options::plain(options.qos) && options.qos != QoS::ExactlyOnce
}

pub(super) fn to_arguments(options: Options) -> TableBuf {
    write(options, OPTIONS)
}

pub(super) fn from_arguments(arguments: Table<'_>) -> Option<Options> {
    read(arguments, OPTIONS)
}

pub(super) fn replay_annotation(options: Options) -> TableBuf {
    write(options, REPLAYED_FOR)
}

fn write(Options { qos, no_local, retain_as_published, id }: Options, name: &str) -> TableBuf {
    let mut fields = TableBuf::default()
        .with("qos", Value::U8(qos as u8))
        .with("no-local", Value::Bool(no_local))
        .with("retain-as-published", Value::Bool(retain_as_published));
    id.inspect(|id| fields.push("id", Value::U32(*id)));
    TableBuf::default().with(name, Value::Table(fields.as_table()))
}

fn read(table: Table<'_>, name: &str) -> Option<Options> {
    let Value::Table(fields) = table.get(name)? else { return None };
    let number = |name| fields.get(name)?.as_integer();
    let is_set = |name| fields.get(name) == Some(Value::Bool(true));
    Some(Options {
        qos: mqttbytes::qos(number("qos")?.try_into().ok()?).ok()?,
        no_local: is_set("no-local"),
        retain_as_published: is_set("retain-as-published"),
        id: number("id").filter(|id| (1..1 << 28).contains(id)).map(|id| id as u32),
    })
}
