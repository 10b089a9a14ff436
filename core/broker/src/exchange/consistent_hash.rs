//! The consistent-hash exchange: one binding matches, and it is the same for equal keys.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use warren_message::convert;
use warren_message::table::{Table, Value};

use super::rendezvous::{self, Bidder, Slot};
use super::roster::Roster;
use super::{Binding, BindingSet, LooksAt, Route, Router, Target};

const HEADER: &str = "hash-header";
const PROPERTY: &str = "hash-property";

/// Among this many, a draw is too quick to be worth a table of 256 KiB.
const FEW_BINDINGS: usize = 8;

const UNDRAWN: u32 = u32::MAX;

pub(super) struct ConsistentHash {
    subject: Subject,
    roster: Roster<Bidder>,
    /// By slot: each is drawn when it is first used after a change of bindings.
    winners: OnceLock<Box<[AtomicU32]>>,
}

/// What is hashed.
enum Subject {
    Key,
    Header(Box<str>),
    CorrelationId,
    MessageId,
    Timestamp,
}

impl ConsistentHash {
    pub(super) fn new(arguments: Table<'_>) -> Result<Self, String> {
        let subject = match (arguments.get(HEADER), arguments.get(PROPERTY)) {
            (None, None) => Subject::Key,
            (Some(name), None) => Subject::Header(
                name.as_str()
                    .ok_or_else(|| format!("Invalid argument {name}, '{HEADER}' must be a string"))?
                    .into(),
            ),
            (None, Some(Value::Text(b"correlation_id"))) => Subject::CorrelationId,
            (None, Some(Value::Text(b"message_id"))) => Subject::MessageId,
            (None, Some(Value::Text(b"timestamp"))) => Subject::Timestamp,
            (None, Some(other)) => return Err(format!("Unsupported property: {other}")),
            _ => return Err(format!("{HEADER} and {PROPERTY} are mutually exclusive")),
        };
        Ok(Self { subject, roster: Roster::default(), winners: OnceLock::new() })
    }

    fn winner(&self, slot: Slot) -> Option<usize> {
        let members = self.roster.members();
        let draw = || rendezvous::draw(slot, members.iter().map(|(_, bidder)| *bidder));
        if members.len() <= FEW_BINDINGS {
            return draw();
        }
        let undrawn = || (0..=Slot::MAX).map(|_| AtomicU32::new(UNDRAWN)).collect();
        let known = &self.winners.get_or_init(undrawn)[usize::from(slot)];
        match known.load(Ordering::Relaxed) {
            UNDRAWN => draw().inspect(|place| known.store(*place as u32, Ordering::Relaxed)),
            place => Some(place as usize),
        }
    }
}

impl Subject {
    /// A number counts as its digits, whatever its width, and a missing value as an empty one.
    fn slot(&self, route: &Route<'_>) -> Slot {
        let properties = || convert::published_properties(route.message);
        let value = match self {
            Self::Key => Some(Value::Text(route.key)),
            Self::Header(name) => convert::header(route.message, name),
            Self::CorrelationId => properties().correlation_id.map(Value::Text),
            Self::MessageId => properties().message_id.map(Value::Text),
            Self::Timestamp => properties().timestamp.map(Value::Timestamp),
        };
        match value.unwrap_or(Value::Text(b"")) {
            Value::Text(bytes) | Value::Bytes(bytes) => rendezvous::slot_of(bytes),
            other => rendezvous::slot_of(other.to_string().as_bytes()),
        }
    }
}

impl Router for ConsistentHash {
    /// Two bindings to one destination draw the same numbers, so only the heavier counts.
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String> {
        let name = match &binding.target {
            Target::Queue(queue) => format!("queue {}", queue.spec.name),
            Target::Exchange(exchange) => format!("exchange {}", exchange.spec.name),
        };
        self.roster.insert(binding, Bidder::new(name.as_bytes(), weight(&binding.key)?));
        self.winners.take();
        Ok(())
    }

    fn unbind(&mut self, binding: &Binding) {
        self.roster.remove(binding);
        self.winners.take();
    }

    fn route(&self, _: &BindingSet, route: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        if let Some(place) = self.winner(self.subject.slot(route)) {
            visit(&self.roster.members()[place].0);
        }
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Message
    }
}

/// An integer of any length, as Erlang's are.
fn weight(key: &[u8]) -> Result<f64, String> {
    let key = String::from_utf8_lossy(key);
    let digits = key.strip_prefix(['+', '-']).unwrap_or(&key);
    match key.parse().ok().filter(|_| digits.bytes().all(|it| it.is_ascii_digit())) {
        Some(weight) if weight > 0.0 => Ok(weight),
        Some(_) => Err("The binding key must be greater than 0".into()),
        None if key.is_empty() => Err("The binding key must be an integer: <<>>".into()),
        None => Err(format!("The binding key must be an integer: <<\"{key}\">>")),
    }
}
