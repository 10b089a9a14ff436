//! Turns a delivery into a PUBLISH, and follows it through its acknowledgements.
//!
//! At QoS 1 a message stays unsettled in its queue until its PUBACK. At QoS 2 it leaves its queue
//! before it is sent, for the ledger of a lasting session, so that it can reach no other client.

mod encoder;

use std::collections::VecDeque;
use std::sync::Arc;

use slab::Slab;
use warren_broker::{ChannelId, Delivery, KeptDelivery, Outcome, Result, Session};
use warren_message::Message;
use warren_net::{Handover, Output};

use crate::codec::{Ack, AckKind, QoS, Reason};
use crate::step::Step;
use crate::subscriptions::{Form, Source, Subscriptions};
pub(crate) use encoder::Encoder;

/// An idle connection keeps room for this many packet ids, which covers the default prefetch.
const KEPT_IDS: usize = 16;

#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) encoder: Encoder,
    /// A packet id is one more than its key.
    in_flight: Slab<Awaited>,
    window: u16,
    /// Whether the steps of QoS 2 are stored.
    has_ledger: bool,
    backlog: Option<Box<Backlog>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Ack(ChannelId, u64),
    Receipt,
    Completion,
}

/// What could not be written at once. The consumers' prefetch bounds it.
#[derive(Default)]
struct Backlog {
    /// These are from an earlier connection. They have their numbers, and wait for room in the window.
    repeats: VecDeque<(u16, Message, Form)>,
    /// These wait for their numbers to be stored.
    storing: VecDeque<(u16, Message, Form)>,
    /// These wait for those, or for room in the window.
    held: VecDeque<Held>,
    too_large: u64,
}

struct Held {
    delivery: (ChannelId, u64),
    consumer_tag: Arc<str>,
    message: Message,
    form: Form,
}

impl Outbox {
    pub(crate) fn new(encoder: Encoder, window: u16, has_ledger: bool) -> Self {
        Self { encoder, window, has_ledger, ..Self::default() }
    }

    /// Repeats the last packet of each exchange at QoS 2 that an earlier connection left unfinished.
    pub(crate) fn resume(
        &mut self,
        subscriptions: &Subscriptions,
        session: &mut Session,
        output: &mut Output,
    ) {
        let (mut in_flight, mut repeats) = (Vec::new(), VecDeque::new());
        for KeptDelivery { number, consumer_tag, message } in session.kept_deliveries() {
            let Some(message) = message else {
                self.put_release(number, Reason::SUCCESS, output);
                in_flight.push((usize::from(number) - 1, Awaited::Completion));
                continue;
            };
            let form = subscriptions.form_of_repeat(&consumer_tag, &message);
            if self.encoder.fits(&message, &form) {
                repeats.push_back((number, message, form));
                in_flight.push((usize::from(number) - 1, Awaited::Receipt));
            } else {
                session.forget_delivery(number);
                session.count_too_large(1);
            }
        }
        self.in_flight = in_flight.into_iter().collect();
        self.repeat(&mut repeats, output);
        if !repeats.is_empty() {
            self.backlog.get_or_insert_default().repeats = repeats;
        }
    }

    #[inline]
    pub(crate) fn send(
        &mut self,
        delivery: &Delivery<'_>,
        form: Form,
        output: &mut Output,
    ) -> Handover {
        let Delivery { channel, tag, message, .. } = *delivery;
        if Source::of(channel).settles_itself() {
            if !self.encoder.put(message, &form, 0, output) {
                self.backlog.get_or_insert_default().too_large += 1;
            }
            return Handover::AsSubscribed;
        } else if self.backlog.is_none()
            && self.has_room_for(&form)
            && !self.must_store(&form)
            && let Some(handover) = self.write((channel, tag), message, &form, output)
        {
            return handover;
        }
        let (consumer_tag, message) = (delivery.consumer_tag.into(), message.clone());
        let held = Held { delivery: (channel, tag), consumer_tag, message, form };
        self.backlog.get_or_insert_default().held.push_back(held);
        Handover::AsSubscribed
    }

    /// Moves on what was held, in order, and tells whether that has asked for a confirm.
    #[inline]
    pub(crate) fn catch_up(&mut self, session: &mut Session, output: &mut Output) -> Result<bool> {
        let Some(mut backlog) = self.backlog.take() else { return Ok(false) };
        let storing_before = backlog.storing.len();
        session.count_too_large(std::mem::take(&mut backlog.too_large));
        self.repeat(&mut backlog.repeats, output);
        while let Some(Held { delivery, consumer_tag, message, form }) =
            backlog.held.pop_front_if(|it| {
                self.has_room_for(&it.form)
                    && (backlog.storing.is_empty() || self.must_store(&it.form))
            })
        {
            let outcome = if self.must_store(&form) && self.encoder.fits(&message, &form) {
                let number = self.in_flight.insert(Awaited::Receipt) as u16 + 1;
                let kept = KeptDelivery { number, consumer_tag, message: Some(message.clone()) };
                session.keep_delivery(delivery, kept, Step::Publish.token(number))?;
                backlog.storing.push_back((number, message, form));
                continue;
            } else {
                match self.write(delivery, &message, &form, output) {
                    Some(Handover::AsSubscribed) => continue,
                    Some(Handover::Settled) => Outcome::Accepted,
                    None => Outcome::Rejected,
                }
            };
            session.settle(delivery.0, delivery.1, false, outcome)?;
        }
        let awaits_confirm = backlog.storing.len() > storing_before;
        self.backlog = Some(backlog)
            .filter(|it| !it.repeats.is_empty() || !it.held.is_empty() || !it.storing.is_empty());
        Ok(awaits_confirm)
    }

    /// Writes the next `count` messages whose numbers are stored.
    pub(crate) fn send_stored(&mut self, count: usize, output: &mut Output) {
        let Some(backlog) = &mut self.backlog else { return };
        for (number, message, form) in backlog.storing.drain(..count) {
            self.encoder.put(&message, &form, number, output);
        }
    }

    /// Takes a PUBACK, PUBREC or PUBCOMP. Like RabbitMQ, it ignores one that nothing awaits.
    #[inline]
    pub(crate) fn acknowledge(
        &mut self,
        ack: Ack,
        session: &mut Session,
        output: &mut Output,
    ) -> Result<()> {
        let Ack { kind, packet_id, reason } = ack;
        let key = usize::from(packet_id) - 1;
        if kind == AckKind::PubRec
            && let Some(backlog) = &mut self.backlog
        {
            // The client may have it from the earlier connection.
            backlog.repeats.retain(|(number, ..)| *number != packet_id);
        }
        match (kind, self.in_flight.get(key).copied()) {
            (AckKind::PubAck, Some(Awaited::Ack(channel, tag))) => {
                let outcome =
                    if reason.is_failure() { Outcome::Rejected } else { Outcome::Accepted };
                session.settle(channel, tag, false, outcome)?;
            }
            (AckKind::PubRec, Some(Awaited::Receipt | Awaited::Completion))
                if !reason.is_failure() =>
            {
                self.in_flight[key] = Awaited::Completion;
                match self.has_ledger {
                    true => session.note_delivered(
                        packet_id,
                        Step::Ack(AckKind::PubRel, Reason::SUCCESS).token(packet_id),
                    ),
                    false => self.put_release(packet_id, Reason::SUCCESS, output),
                }
                return Ok(());
            }
            (AckKind::PubRec, Some(Awaited::Receipt))
            | (AckKind::PubComp, Some(Awaited::Completion)) => {
                if self.has_ledger {
                    session.forget_delivery(packet_id);
                }
            }
            (AckKind::PubRec, None) if !reason.is_failure() => {
                self.put_release(packet_id, Reason::PACKET_ID_NOT_FOUND, output);
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.in_flight.remove(key);
        if self.in_flight.is_empty() && self.in_flight.capacity() > KEPT_IDS {
            self.in_flight = Slab::new();
        }
        Ok(())
    }

    /// Writes as many as the window has room for. Those that are left keep it shut to new ones.
    fn repeat(&mut self, repeats: &mut VecDeque<(u16, Message, Form)>, output: &mut Output) {
        let room = usize::from(self.window).saturating_sub(self.in_flight.len() - repeats.len());
        for (number, message, form) in repeats.drain(..room.min(repeats.len())) {
            self.encoder.put(&message, &form, number, output);
        }
    }

    /// `None` if it is too large for the client.
    #[inline]
    fn write(
        &mut self,
        (channel, tag): (ChannelId, u64),
        message: &Message,
        form: &Form,
        output: &mut Output,
    ) -> Option<Handover> {
        let packet_id = (self.in_flight.vacant_key() + 1) as u16;
        self.encoder.put(message, form, packet_id, output).then_some(())?;
        match form.qos {
            QoS::AtMostOnce => return Some(Handover::Settled),
            QoS::AtLeastOnce => self.in_flight.insert(Awaited::Ack(channel, tag)),
            QoS::ExactlyOnce => self.in_flight.insert(Awaited::Receipt),
        };
        Some(if form.qos == QoS::AtLeastOnce { Handover::AsSubscribed } else { Handover::Settled })
    }

    fn put_release(&self, packet_id: u16, reason: Reason, output: &mut Output) {
        Ack { kind: AckKind::PubRel, packet_id, reason }.put(self.encoder.version, output.bytes());
    }

    #[inline]
    fn has_room_for(&self, form: &Form) -> bool {
        form.qos == QoS::AtMostOnce || self.in_flight.len() < self.window.into()
    }

    #[inline]
    fn must_store(&self, form: &Form) -> bool {
        form.qos == QoS::ExactlyOnce && self.has_ledger
    }
}
