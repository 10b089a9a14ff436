//! What a recent-history exchange remembers: its last messages, for each new binding.

use std::collections::VecDeque;

use parking_lot::Mutex;
use warren_message::table::{Table, Value};
use warren_message::{Message, convert};
use warren_store::Position;

use crate::journal::{Journal, Note};
use crate::queue::memory_bytes;

const LENGTH: &str = "x-recent-history-length";
const NO_STORE: &str = "x-recent-history-no-store";

const DEFAULT_LENGTH: usize = 20;

/// A history is held in memory, whatever length a client asks for.
const MAX_BYTES: usize = 16 << 20;

/// A message is added as it is routed, so that a binding made meanwhile cannot miss it. Its batch
/// may yet be withdrawn, so it pushes no other out, and is not logged, until the batch ends.
pub(crate) struct History {
    length: usize,
    state: Mutex<State>,
}

struct State {
    /// With their numbers, the oldest first.
    messages: VecDeque<(u64, Message)>,
    bytes: usize,
    next_seq: u64,
    first_unlogged: u64,
    logged_at: Position,
    journal: Journal,
}

pub(super) fn length(arguments: Table<'_>) -> Result<usize, String> {
    let Some(value) = arguments.get(LENGTH) else { return Ok(DEFAULT_LENGTH) };
    let length = value.as_integer().and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
    length.ok_or_else(|| format!("Invalid argument {value}, '{LENGTH}' must be a positive integer"))
}

impl History {
    pub(super) fn open(arguments: Table<'_>, journal: Journal, notes: Vec<Note>) -> Self {
        let restore = |note| match note {
            Note::Recent { seq, message } => Some((seq, Message::from_bytes(&message)?)),
            _ => None,
        };
        let messages: VecDeque<_> = notes.into_iter().filter_map(restore).collect();
        let next_seq = messages.back().map_or(0, |(seq, _)| seq + 1);
        let state = State {
            bytes: messages.iter().map(|(_, message)| memory_bytes(message)).sum(),
            messages,
            next_seq,
            first_unlogged: next_seq,
            logged_at: Position::default(),
            journal,
        };
        Self { length: length(arguments).unwrap_or(DEFAULT_LENGTH), state: Mutex::new(state) }
    }

    /// Returns the message's number, unless it asks not to be kept.
    pub(crate) fn add(&self, message: &Message) -> Option<u64> {
        if convert::header(message, NO_STORE) == Some(Value::Bool(true)) {
            return None;
        }
        let state = &mut *self.state.lock();
        state.messages.push_back((state.next_seq, message.clone()));
        state.bytes += memory_bytes(message);
        state.next_seq += 1;
        Some(state.next_seq - 1)
    }

    pub(crate) fn withdraw(&self, seq: u64) {
        let mut state = self.state.lock();
        if let Ok(place) = state.messages.binary_search_by_key(&seq, |(seq, _)| *seq) {
            state.remove(place);
        }
    }

    /// Ends a batch. Only the messages that outlast it are logged.
    pub(crate) fn commit(&self) -> Position {
        let state = &mut *self.state.lock();
        while state.messages.len() > self.length || state.bytes > MAX_BYTES {
            state.remove(0);
        }
        if state.journal.is_kept() {
            let logged = state.messages.partition_point(|(seq, _)| *seq < state.first_unlogged);
            for (seq, message) in state.messages.range(logged..) {
                let note = Note::Recent { seq: *seq, message: message.as_bytes().into() };
                state.logged_at = state.journal.remember(&note);
            }
        }
        state.first_unlogged = state.next_seq;
        state.logged_at
    }

    /// The oldest first.
    pub(crate) fn messages(&self) -> Vec<Message> {
        let messages = &self.state.lock().messages;
        let recent = messages.range(messages.len().saturating_sub(self.length)..);
        recent.map(|(_, message)| message.clone()).collect()
    }

    pub(super) fn destroy(&self) {
        let journal = &mut self.state.lock().journal;
        journal.forget_all();
        // A publish that is under way must not log a message after this.
        journal.group = None;
    }
}

impl State {
    fn remove(&mut self, place: usize) {
        let Some((seq, message)) = self.messages.remove(place) else { return };
        self.bytes -= memory_bytes(&message);
        if seq < self.first_unlogged {
            self.journal.forget(&Note::Recent { seq, message: Vec::new() });
        }
    }
}
