//! An MQTT 5 client, at QoS 0.

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use mqttbytes::{QoS, v5};

use super::mqtt::{PUBLISH_QOS_0, encode, parse_packet};
use super::{Client, Decoder, Encoded, GUEST, Link, Tally, for_each_frame};

pub fn connect(mut link: Link, client_id: &str) -> Result<Client> {
    let mut connect = v5::Connect::new(client_id);
    connect.set_login(GUEST, GUEST).keep_alive = 0;
    let reply = call(&mut link, &encode(|out| connect.write(out)))?;
    ensure!(reply.get(1) == Some(&0), "the broker refused to connect: {reply:?}");
    Ok(Client { link, decoder: Box::new(Mqtt5Decoder) })
}

pub fn subscribe(mut client: Client, filter: &str) -> Result<Client> {
    let subscribe = v5::Subscribe { pkid: 1, ..v5::Subscribe::new(filter, QoS::AtMostOnce) };
    let reply = call(&mut client.link, &encode(|out| subscribe.write(out)))?;
    ensure!(reply.last() == Some(&0), "the broker refused to subscribe: {reply:?}");
    Ok(client)
}

pub fn publish(topic: &str, body: &[u8]) -> Encoded {
    let bytes = encode(|out| v5::Publish::new(topic, QoS::AtMostOnce, body).write(out));
    Encoded { body: bytes.len() - body.len()..bytes.len(), bytes }
}

/// Returns the content of the answer.
fn call(link: &mut Link, packet: &[u8]) -> Result<Vec<u8>> {
    link.send(packet)?;
    link.wait_for(|input| Ok(parse_packet(input)?.map(|((_, it), size)| (it.to_vec(), size))))
}

struct Mqtt5Decoder;

impl Decoder for Mqtt5Decoder {
    fn decode(&mut self, input: &[u8], tally: &mut Tally, _: &mut Vec<u8>) -> Result<usize> {
        for_each_frame(input, parse_packet, |(kind, mut content)| {
            ensure!(kind == PUBLISH_QOS_0, "unexpected MQTT packet {kind:#04x}");
            let topic_size = usize::from(content.try_get_u16()?);
            // From the topic's last byte on, the properties are framed as a packet is.
            let rest = content.get(topic_size.wrapping_sub(1)..).context("malformed MQTT topic")?;
            let (_, size) = parse_packet(rest)?.context("malformed MQTT properties")?;
            tally.deliveries.check(&rest[size..])
        })
    }
}
