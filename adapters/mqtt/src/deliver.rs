//! Turns a delivery into a PUBLISH, and its PUBACK into a settlement.

use slab::Slab;
use warren_broker::{Delivery, Outcome, Result, Session};
use warren_message::Message;
use warren_message::topic::key_to_levels;
use warren_net::{Handover, Output};

use crate::codec::{PublishHead, topic};
use crate::subscriptions::Queue;

/// An idle connection keeps room for this many packet ids, which covers the default prefetch.
const KEPT_IDS: usize = 16;

/// The tags of the deliveries that await a PUBACK. A packet id is one more than its key, and the
/// consumer's prefetch keeps that within 16 bits.
#[derive(Default)]
pub(crate) struct InFlight(Slab<u64>);

impl InFlight {
    /// Writes the message at the lower of its own QoS and its subscription's.
    #[inline]
    pub(crate) fn send(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover {
        let message = delivery.message;
        let needs_settling = delivery.channel == Queue::Qos1.channel();
        let at_least_once = needs_settling && message.is_durable();
        let head = PublishHead {
            topic_len: message.levels().unwrap_or(message.routing_key()).len().max(1),
            payload_len: message.body().len(),
            packet_id: at_least_once.then(|| self.0.vacant_key() as u16 + 1),
            duplicate: delivery.redelivered,
        };
        if !head.fits() {
            tracing::warn!(bytes = head.payload_len, "dropped a message too large for MQTT");
            return Handover::Settled;
        }
        head.put(output.bytes(), |out| put_topic(message, out));
        output.put_body(message, 0..head.payload_len);
        if at_least_once {
            self.0.insert(delivery.tag);
        } else if needs_settling {
            return Handover::Settled;
        }
        Handover::AsSubscribed
    }

    /// Like RabbitMQ, this ignores a packet id that is not in flight.
    #[inline]
    pub(crate) fn acknowledge(&mut self, packet_id: u16, session: &mut Session) -> Result<()> {
        let Some(tag) = self.0.try_remove(usize::from(packet_id) - 1) else { return Ok(()) };
        if self.0.is_empty() && self.0.capacity() > KEPT_IDS {
            self.0 = Slab::new();
        }
        session.settle(Queue::Qos1.channel(), tag, false, Outcome::Accepted)
    }
}

#[inline]
fn put_topic(message: &Message, out: &mut Vec<u8>) {
    match (message.levels(), message.routing_key()) {
        (Some(levels), _) => out.extend_from_slice(levels),
        (None, []) => out.push(topic::REPLACEMENT),
        (None, key) => {
            let start = out.len();
            key_to_levels(key, out);
            topic::make_text(&mut out[start..]);
        }
    }
}
