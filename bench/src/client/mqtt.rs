//! An MQTT 3.1.1 client. mqttbytes writes its packets and reads the handshake; deliveries are
//! parsed here, because mqttbytes allocates for each.

use anyhow::{Result, anyhow, bail, ensure};
use bytes::{Buf, BytesMut};
pub use mqttbytes::QoS;
use mqttbytes::v4::{self, ConnectReturnCode, Packet, SubscribeReasonCode};

use super::{Client, Decoder, Encoded, GUEST, Link, Parsed, Tally, for_each_frame};

pub(super) const PUBLISH_QOS_0: u8 = 0x30;
const PUBLISH_QOS_1: u8 = 0x32;
const PUBACK: u8 = 0x40;

/// Whether the broker keeps a client's subscriptions while it is away.
#[derive(Clone, Copy, PartialEq)]
pub enum Session {
    Clean,
    Kept,
}

/// A connection. Every call waits for the broker's reply, except those named `start…`.
pub struct Connection {
    link: Link,
}

impl Connection {
    pub fn open(link: Link, client_id: &str) -> Result<Self> {
        Self::start(link, client_id, Session::Clean)?.await_acceptance()
    }

    pub fn start(mut link: Link, client_id: &str, session: Session) -> Result<Self> {
        let mut connect = v4::Connect::new(client_id);
        connect.set_login(GUEST, GUEST).keep_alive = 0;
        connect.clean_session = session == Session::Clean;
        link.send(&encode(|out| connect.write(out)))?;
        Ok(Self { link })
    }

    pub fn await_acceptance(mut self) -> Result<Self> {
        match self.next_packet()? {
            Packet::ConnAck(ack) if ack.code == ConnectReturnCode::Success => Ok(self),
            reply => bail!("the broker refused to connect: {reply:?}"),
        }
    }

    pub fn subscribe(mut self, filter: &str, qos: QoS) -> Result<Self> {
        self.start_subscribing(filter, qos)?;
        self.await_subscription(qos)
    }

    pub fn start_subscribing(&mut self, filter: &str, qos: QoS) -> Result<()> {
        let subscribe = v4::Subscribe { pkid: 1, ..v4::Subscribe::new(filter, qos) };
        self.link.send(&encode(|out| subscribe.write(out)))
    }

    pub fn await_subscription(mut self, qos: QoS) -> Result<Self> {
        match self.next_packet()? {
            Packet::SubAck(ack) if ack.return_codes == [SubscribeReasonCode::Success(qos)] => {
                Ok(self)
            }
            reply => bail!("the broker refused to subscribe: {reply:?}"),
        }
    }

    /// Publishes topics and bodies at QoS 1, in one write.
    pub fn publish_all(
        &mut self,
        messages: impl Iterator<Item = (String, Vec<u8>)>,
        retain: bool,
    ) -> Result<()> {
        let packets = Vec::from_iter((1..).zip(messages).map(|(pkid, (topic, body))| {
            let packet =
                v4::Publish { pkid, retain, ..v4::Publish::new(topic, QoS::AtLeastOnce, body) };
            encode(|out| packet.write(out))
        }));
        self.link.send(&packets.concat())?;
        packets.iter().try_for_each(|_| match self.next_packet()? {
            Packet::PubAck(_) => Ok(()),
            reply => bail!("a publish was answered with {reply:?}"),
        })
    }

    /// Publishes `body` to a topic that this connection has subscribed to, and waits for it.
    pub fn echo(&mut self, topic: &str, body: &[u8]) -> Result<()> {
        self.link.send(&publish(topic, QoS::AtMostOnce, 0, body).bytes)?;
        self.expect(topic, body)
    }

    pub fn expect(&mut self, topic: &str, body: &[u8]) -> Result<()> {
        let message = self.next_message()?;
        ensure!(
            message.topic == topic && message.payload == body,
            "a message to {topic} came as {message:?}"
        );
        Ok(())
    }

    pub fn next_message(&mut self) -> Result<v4::Publish> {
        match self.next_packet()? {
            Packet::Publish(message) => Ok(message),
            other => bail!("expected a message, and got {other:?}"),
        }
    }

    pub fn into_client(self) -> Client {
        Client { link: self.link, decoder: Box::new(MqttDecoder) }
    }

    fn next_packet(&mut self) -> Result<Packet> {
        self.link.wait_for(|input| {
            let Some((_, size)) = parse_packet(input)? else { return Ok(None) };
            let packet = v4::read(&mut BytesMut::from(&input[..size]), size)
                .map_err(|error| anyhow!("malformed MQTT packet: {error:?}"))?;
            Ok(Some((packet, size)))
        })
    }
}

/// A PUBLISH packet. At QoS 0 it does not carry `packet_id`.
pub fn publish(topic: &str, qos: QoS, packet_id: u16, body: &[u8]) -> Encoded {
    let packet = v4::Publish { pkid: packet_id, ..v4::Publish::new(topic, qos, body) };
    let bytes = encode(|out| packet.write(out));
    Encoded { body: bytes.len() - body.len()..bytes.len(), bytes }
}

pub(super) fn encode(
    write: impl FnOnce(&mut BytesMut) -> Result<usize, mqttbytes::Error>,
) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    write(&mut bytes).expect("the generator's own packets are valid");
    bytes.into()
}

/// A packet's first byte, and what follows its length.
#[inline]
pub(super) fn parse_packet(input: &[u8]) -> Result<Parsed<(u8, &[u8])>> {
    const MAX_LENGTH_BYTES: usize = 4;
    let Some((&kind, rest)) = input.split_first() else { return Ok(None) };
    let mut length = 0;
    for (index, &byte) in rest.iter().enumerate() {
        ensure!(index < MAX_LENGTH_BYTES, "malformed MQTT packet length");
        length |= usize::from(byte & 0x7F) << (7 * index);
        if byte & 0x80 == 0 {
            let (start, end) = (index + 2, index + 2 + length);
            return Ok(input.get(start..end).map(|content| ((kind, content), end)));
        }
    }
    Ok(None)
}

struct MqttDecoder;

impl Decoder for MqttDecoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, replies: &mut Vec<u8>) -> Result<usize> {
        for_each_frame(input, parse_packet, |(kind, mut content)| match kind {
            PUBLISH_QOS_0 | PUBLISH_QOS_1 => {
                let topic_size = usize::from(content.try_get_u16()?);
                ensure!(content.split_off(..topic_size).is_some(), "malformed MQTT topic");
                if kind == PUBLISH_QOS_1 {
                    let [high, low] = content.try_get_u16()?.to_be_bytes();
                    replies.extend_from_slice(&[PUBACK, 2, high, low]);
                }
                tally.deliveries.check(content)
            }
            PUBACK => {
                tally.confirms += 1;
                Ok(())
            }
            _ => bail!("unexpected MQTT packet {kind:#04x}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::decode_bytewise;
    use crate::message::{Stamp, stamped_body};

    #[test]
    fn only_qos_1_is_acknowledged_however_packets_are_split() {
        let packet = |qos, sequence| {
            publish("a/b", qos, 258, &stamped_body(200, Stamp::new(0, sequence))).bytes
        };
        let wire = [packet(QoS::AtMostOnce, 0), packet(QoS::AtLeastOnce, 1)].concat();
        let (tally, replies) = decode_bytewise(MqttDecoder, 200, &wire);
        assert_eq!(tally.deliveries.delivered(), 2);
        assert_eq!(replies, encode(|out| v4::PubAck::new(258).write(out)));
    }
}
