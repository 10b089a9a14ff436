//! The handovers that must happen exactly once and are under way, by the numbers that they go by.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use warren_message::Message;
use warren_store::Position;

use crate::journal::{Journal, Note};
use crate::{Confirm, Token};

/// A delivery that has left its queue for good, and that the client has not finished with.
#[derive(Clone, Debug)]
pub struct KeptDelivery {
    /// What the client knows it by.
    pub number: u16,
    /// The consumer that it came through.
    pub consumer_tag: Arc<str>,
    /// `None` once the client has it.
    pub message: Option<Message>,
}

pub(crate) struct Ledger {
    pub(crate) journal: Journal,
    /// Publishes that must not be taken again.
    pub(crate) received: HashSet<u16>,
    /// Those of them that have not reached their queues yet.
    staged: Vec<(u16, Token)>,
    /// Each with its place in the order of sending.
    kept: HashMap<u16, (u64, KeptDelivery)>,
    last_place: u64,
    pub(crate) logged_at: Position,
}

impl Ledger {
    pub(crate) fn new(journal: Journal) -> Box<Self> {
        Box::new(Self {
            journal,
            received: HashSet::default(),
            staged: Vec::new(),
            kept: HashMap::default(),
            last_place: 0,
            logged_at: Position::default(),
        })
    }

    pub(super) fn restore(&mut self, note: Note) {
        match note {
            Note::Received { number } => drop(self.received.insert(number)),
            Note::Kept { number, place, consumer_tag, message } => {
                let message = Message::from_bytes(&message);
                self.kept.insert(number, (place, KeptDelivery { number, consumer_tag, message }));
                self.last_place = self.last_place.max(place);
            }
            _ => {}
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.received.is_empty() && self.kept.is_empty()
    }

    pub(crate) fn stage(&mut self, number: u16, token: Token) {
        self.received.insert(number);
        self.staged.push((number, token));
    }

    /// Notes the staged publishes that `confirms` accept. A refused one may be tried again.
    pub(crate) fn note_staged(&mut self, confirms: &[Confirm]) {
        let refusals: Vec<_> = confirms.iter().filter(|it| !it.accepted).collect();
        for (number, Token { channel, seq }) in std::mem::take(&mut self.staged) {
            if refusals.iter().any(|it| it.channel == channel && it.seqs.contains(&seq)) {
                self.received.remove(&number);
            } else {
                self.logged_at = self.journal.remember(&Note::Received { number });
            }
        }
    }

    pub(crate) fn forget_received(&mut self, number: u16) {
        if self.received.remove(&number) {
            self.logged_at = self.journal.forget(&Note::Received { number });
        }
        if self.received.is_empty() {
            self.received = HashSet::default();
        }
    }

    /// Replaces what was kept under its number.
    pub(crate) fn keep(&mut self, delivery: KeptDelivery) {
        self.last_place += 1;
        self.logged_at = self.journal.remember(&delivery.note(self.last_place));
        self.kept.insert(delivery.number, (self.last_place, delivery));
    }

    pub(crate) fn forget_kept(&mut self, number: u16) {
        if let Some((place, delivery)) = self.kept.remove(&number) {
            self.logged_at = self.journal.forget(&delivery.note(place));
        }
        if self.kept.is_empty() {
            self.kept = HashMap::default();
        }
    }

    pub(crate) fn kept_in_order(&self) -> Vec<KeptDelivery> {
        let mut kept: Vec<_> = self.kept.values().collect();
        kept.sort_by_key(|(place, _)| *place);
        kept.into_iter().map(|(_, delivery)| delivery.clone()).collect()
    }
}

impl KeptDelivery {
    fn note(&self, place: u64) -> Note {
        let message = self.message.as_ref().map_or_else(Vec::new, |it| it.as_bytes().into());
        Note::Kept { number: self.number, place, consumer_tag: self.consumer_tag.clone(), message }
    }
}
