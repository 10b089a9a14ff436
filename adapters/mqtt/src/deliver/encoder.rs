//! Writes a message as the PUBLISH that one client can take.

use std::cell::RefCell;
use std::collections::HashMap;

use warren_broker::{Clock, SystemClock};
use warren_config::Mqtt;
use warren_message::convert::mqtt_payload;
use warren_message::mqtt::{Property, id};
use warren_message::{Message, convert};
use warren_net::Output;

use crate::codec::{Connect, PublishHead, Version};
use crate::mapping;
use crate::subscriptions::Form;

/// A topic alias in a list of properties.
const ALIAS_BYTES: usize = 3;

thread_local! {
    static SCRATCH: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

#[derive(Default)]
pub(crate) struct Encoder {
    pub(crate) version: Version,
    pub(crate) max_packet_bytes: u32,
    sparkplug: bool,
    alias_maximum: u16,
    aliases: Option<Box<Aliases>>,
}

/// The first topics that a client is sent keep their aliases.
#[derive(Default)]
struct Aliases(HashMap<Box<[u8]>, u32>);

impl Encoder {
    pub(crate) fn new(connect: &Connect, settings: &Mqtt) -> Self {
        Self {
            version: connect.version,
            max_packet_bytes: connect.maximum_packet_size.unwrap_or(u32::MAX),
            sparkplug: settings.sparkplug,
            alias_maximum: connect.topic_alias_maximum.min(settings.topic_alias_maximum),
            aliases: None,
        }
    }

    /// Writes nothing, and says so, if the packet is too large for the client.
    #[inline]
    pub(super) fn put(
        &mut self,
        message: &Message,
        form: &Form,
        packet_id: u16,
        output: &mut Output,
    ) -> bool {
        let fits = match message.levels() {
            Some(topic) if self.version != Version::V5 => {
                self.put_head(head(message, topic, form, packet_id), output.bytes())
            }
            _ => self.convert_head(message, form, packet_id, Some(output.bytes())),
        };
        if fits {
            output.put_body(message, mqtt_payload(message));
        }
        fits
    }

    pub(super) fn fits(&mut self, message: &Message, form: &Form) -> bool {
        self.convert_head(message, form, 0, None)
    }

    #[inline]
    fn put_head(&self, head: PublishHead<'_>, out: &mut Vec<u8>) -> bool {
        head.fits(self.max_packet_bytes as usize).then(|| head.put(out)).is_some()
    }

    fn convert_head(
        &mut self,
        message: &Message,
        form: &Form,
        packet_id: u16,
        out: Option<&mut Vec<u8>>,
    ) -> bool {
        SCRATCH.with_borrow_mut(|[topic, own]| {
            let topic = message.levels().unwrap_or_else(|| {
                mapping::to_topic(message.routing_key(), self.sparkplug, topic);
                topic
            });
            let forwarded =
                (self.version == Version::V5).then(|| convert::mqtt_properties(message));
            let (head, limit) =
                (head(message, topic, form, packet_id), self.max_packet_bytes as usize);
            own.clear();
            if forwarded.is_some() {
                seconds_left(message)
                    .inspect(|left| Property::number(id::MESSAGE_EXPIRY, *left).put(own));
                form.ids.iter().for_each(|it| Property::number(id::SUBSCRIPTION_ID, *it).put(own));
            }
            let plain =
                PublishHead { properties: forwarded.as_deref().map(|it| [it, own]), ..head };
            let Some(out) = out else { return plain.fits(limit) };
            // Each of two lengths may grow by a byte.
            if self.alias_maximum == 0 || !plain.fits(limit.saturating_sub(ALIAS_BYTES + 2)) {
                return self.put_head(plain, out);
            }
            let (alias, topic) = self.alias(topic);
            alias.inspect(|alias| Property::number(id::TOPIC_ALIAS, *alias).put(own));
            self.put_head(
                PublishHead { topic, properties: forwarded.as_deref().map(|it| [it, own]), ..head },
                out,
            )
        })
    }

    /// The alias, if there is one to be had, and the topic, unless the client knows the alias.
    fn alias<'a>(&mut self, topic: &'a [u8]) -> (Option<u32>, &'a [u8]) {
        let Aliases(aliases) = &mut **self.aliases.get_or_insert_default();
        if let Some(alias) = aliases.get(topic) {
            return (Some(*alias), &[]);
        }
        let next = Some(aliases.len() as u32 + 1).filter(|it| *it <= self.alias_maximum.into());
        aliases.extend(next.map(|alias| (topic.into(), alias)));
        (next, topic)
    }
}

#[inline]
fn head<'a>(message: &Message, topic: &'a [u8], form: &Form, packet_id: u16) -> PublishHead<'a> {
    let Form { qos, retain, duplicate, .. } = *form;
    PublishHead {
        topic,
        qos,
        packet_id,
        retain,
        duplicate,
        properties: None,
        payload_len: mqtt_payload(message).len(),
    }
}

/// Rounded up, since a client takes zero for expired.
fn seconds_left(message: &Message) -> Option<u32> {
    let ends_at_ms = message.received_at_ms().saturating_add(message.time_to_live_ms()?);
    Some(ends_at_ms.saturating_sub(SystemClock.now_ms()).div_ceil(1000).clamp(1, u32::MAX.into())
        as u32)
}
