//! Turns a PUBLISH into a message, and its confirm into an acknowledgement.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use warren_broker::{Confirm, ErrorKind, Routing, Session};
use warren_config::Mqtt;
use warren_message::mqtt::id;
use warren_message::table::Table;
use warren_message::{Envelope, Format, Message, MessageBuilder};

use crate::codec::{Ack, AckKind, Publish, QoS, Reason, Version, Will};
use crate::fault::Fault;
use crate::mapping;
use crate::step::Step;

/// How many publishes an MQTT 5 client may have unfinished.
pub(crate) const RECEIVE_MAXIMUM: u16 = 1024;

thread_local! {
    static SCRATCH: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

/// What all the publishes of a batch share.
pub(crate) struct Context<'a> {
    pub(crate) session: &'a mut Session,
    pub(crate) settings: &'a Mqtt,
    pub(crate) version: Version,
    pub(crate) now_ms: u64,
}

#[derive(Default)]
pub(crate) struct Publisher {
    unfinished: Option<Box<Unfinished>>,
    extras: Option<Box<Extras>>,
}

/// A message whose payload is copied as it arrives.
struct Unfinished {
    message: MessageBuilder,
    packet_id: u16,
}

/// What only version 5 needs.
#[derive(Default)]
struct Extras {
    aliases: HashMap<u32, Box<[u8]>>,
    /// The unconfirmed publishes that went to no queue, in order.
    unrouted: VecDeque<u16>,
}

impl Publisher {
    /// Publishes the message, or starts it if part of its payload is missing.
    #[inline]
    pub(crate) fn take(
        &mut self,
        packet: &Publish<'_>,
        annotations: Table<'_>,
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        let Publish { qos, packet_id, retain, ref properties, payload, missing, .. } = *packet;
        let message = SCRATCH.with_borrow_mut(|[key, list]| {
            let topic = match properties.number(id::TOPIC_ALIAS) {
                None => packet.topic,
                Some(alias) => self.extras.get_or_insert_default().resolve(
                    alias,
                    packet.topic,
                    context.settings,
                )?,
            };
            let envelope = Envelope {
                received_at_ms: context.now_ms,
                time_to_live_ms: properties.number(id::MESSAGE_EXPIRY).map(millis),
                annotations,
                metadata: properties.forwarded(list),
                ..envelope(topic, qos, retain, context.settings, key)
            };
            if missing == 0 {
                return Ok(Some(Message::new(&envelope, payload)));
            }
            let len = payload.len() + missing;
            check_size(len, context.session)?;
            let mut message = MessageBuilder::new(&envelope, len, payload.len());
            message.extend(payload);
            self.unfinished = Some(Box::new(Unfinished { message, packet_id }));
            Ok::<_, Fault>(None)
        })?;
        message.map_or(Ok(()), |message| self.publish(message, packet_id, context))
    }

    /// Takes what an unfinished message lacks off the front of `input`, and publishes it if that
    /// completes it.
    #[inline]
    pub(crate) fn take_rest_of_payload(
        &mut self,
        input: &mut &[u8],
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        if let Some(unfinished) = &mut self.unfinished {
            let part;
            (part, *input) = input.split_at(unfinished.message.missing().min(input.len()));
            unfinished.message.extend(part);
        }
        match self.unfinished.take_if(|it| it.message.missing() == 0) {
            Some(whole) => self.publish(whole.message.finish(), whole.packet_id, context),
            None => Ok(()),
        }
    }

    /// Writes the acknowledgements of a confirm. Before version 5, the only way to refuse a publish
    /// is to hang up.
    #[inline]
    pub(crate) fn acknowledge(
        &mut self,
        confirm: Confirm,
        (kind, mut reason): (AckKind, Reason),
        version: Version,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let answers_publish = matches!(kind, AckKind::PubAck | AckKind::PubRec);
        let unrouted =
            self.extras.as_mut().filter(|_| answers_publish && reason == Reason::SUCCESS);
        let mut unrouted = unrouted.map(|it| &mut it.unrouted);
        if !confirm.accepted {
            reason = Reason::IMPLEMENTATION_SPECIFIC_ERROR;
            if version != Version::V5 || !answers_publish {
                return Err(Fault::new(
                    reason,
                    "the broker could not take responsibility for a message",
                ));
            }
        }
        for packet_id in confirm.seqs.map(|seq| seq as u16) {
            let is_unrouted =
                unrouted.as_mut().and_then(|it| it.pop_front_if(|id| *id == packet_id)).is_some();
            let reason = if is_unrouted && confirm.accepted {
                Reason::NO_MATCHING_SUBSCRIBERS
            } else {
                reason
            };
            Ack { kind, packet_id, reason }.put(version, out);
        }
        self.extras.take_if(|it| it.unrouted.is_empty() && it.aliases.is_empty());
        Ok(())
    }

    #[inline(always)]
    fn publish(
        &mut self,
        message: Message,
        packet_id: u16,
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        let Context { session, settings, version, .. } = context;
        let (is_once, body_len) = (message.is_exactly_once(), message.body().len());
        let kind = if is_once { AckKind::PubRec } else { AckKind::PubAck };
        let answer = |reason| Step::Ack(kind, reason).token(packet_id);
        if is_once && session.has_received(packet_id) {
            session.confirm_when_stored(answer(Reason::SUCCESS));
            return Ok(());
        } else if is_once
            && *version == Version::V5
            && session.received_count() >= RECEIVE_MAXIMUM.into()
        {
            return Err(Fault::new(
                Reason::RECEIVE_MAXIMUM_EXCEEDED,
                "too many publishes are not released",
            ));
        }
        let retained = if message.is_retained() { session.retain(&message) } else { Ok(()) };
        let routing = retained.and_then(|()| match is_once {
            true => session.publish_once(message, packet_id, answer(Reason::SUCCESS)),
            false => session.publish(message, (packet_id > 0).then(|| answer(Reason::SUCCESS))),
        });
        match routing {
            Ok(Routing::Unroutable(_)) if packet_id > 0 && *version == Version::V5 => {
                self.extras.get_or_insert_default().unrouted.push_back(packet_id);
            }
            Ok(_) => {}
            Err(error)
                if error.kind == ErrorKind::AccessRefused
                    && !settings.disconnect_on_unauthorized =>
            {
                if packet_id > 0 {
                    session.confirm_when_stored(answer(Reason::NOT_AUTHORIZED));
                }
            }
            Err(error) => return check_size(body_len, session).and(Err(error.into())),
        }
        Ok(())
    }
}

impl Extras {
    fn resolve<'a>(
        &'a mut self,
        alias: u32,
        topic: &[u8],
        settings: &Mqtt,
    ) -> Result<&'a [u8], Fault> {
        if !(1..=settings.topic_alias_maximum.into()).contains(&alias) {
            return Err(Fault::new(
                Reason::TOPIC_ALIAS_INVALID,
                format_args!("the topic alias {alias} is out of range"),
            ));
        } else if !topic.is_empty() {
            self.aliases.insert(alias, topic.into());
        }
        let unknown = || {
            Fault::new(
                Reason::PROTOCOL_ERROR,
                format_args!("the topic alias {alias} was never set"),
            )
        };
        self.aliases.get(&alias).map(|topic| &**topic).ok_or_else(unknown)
    }
}

/// Answers a PUBREL.
pub(crate) fn release(packet_id: u16, session: &mut Session) {
    let reason =
        if session.has_received(packet_id) { Reason::SUCCESS } else { Reason::PACKET_ID_NOT_FOUND };
    session.release_received(packet_id, Step::Ack(AckKind::PubComp, reason).token(packet_id));
}

pub(crate) fn will(will: &Will, settings: &Mqtt) -> Message {
    let mut key = Vec::new();
    let envelope = Envelope {
        time_to_live_ms: will.expiry_seconds.map(millis),
        metadata: &will.properties,
        ..envelope(&will.topic, will.qos, will.retain, settings, &mut key)
    };
    Message::new(&envelope, &will.payload)
}

pub(crate) fn millis(seconds: u32) -> u64 {
    u64::from(seconds) * 1000
}

#[inline(always)]
fn envelope<'a>(
    topic: &'a [u8],
    qos: QoS,
    retain: bool,
    settings: &'a Mqtt,
    key: &'a mut Vec<u8>,
) -> Envelope<'a> {
    mapping::to_key(topic, settings.sparkplug, key);
    Envelope {
        format: Format::Mqtt,
        durable: qos != QoS::AtMostOnce,
        exactly_once: qos == QoS::ExactlyOnce,
        retained: retain && settings.retains,
        exchange: &settings.exchange,
        routing_key: key,
        levels: Some(topic),
        ..Envelope::default()
    }
}

fn check_size(body_len: usize, session: &Session) -> Result<(), Fault> {
    session
        .check_message_size(body_len as u64)
        .map_err(|error| Fault::new(Reason::PACKET_TOO_LARGE, error))
}
