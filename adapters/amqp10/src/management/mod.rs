//! The `/management` node: HTTP over a pair of links that share a name, on which RabbitMQ's own
//! clients declare their topology.

mod bindings;
mod body;
mod resources;

use std::fmt::Display;

use warren_broker::{ChannelId, Error, ErrorKind};
use warren_message::amqp10::descriptor::{APPLICATION_PROPERTIES, PROPERTIES, VALUE};
use warren_message::amqp10::{Encoder, Property, Sections, Value};
use warren_net::Connection;

use crate::codec::Outcome;
use crate::connection::{Client, core};
use crate::fault::{Failure, Fault, INVALID_FIELD, MESSAGE_TOO_LARGE, PRECONDITION_FAILED};
use crate::link::{Partial, Role};

const NULL_BODY: &[u8] = &[0, 0x53, VALUE, 0x40];

/// A status code, and an encoded value.
struct Response(u16, Vec<u8>);

impl Response {
    fn new(status: u16, put_body: impl FnOnce(&mut Encoder<'_>)) -> Self {
        let mut body = Vec::new();
        put_body(&mut Encoder::new(&mut body));
        Self(status, body)
    }

    fn no_content() -> Self {
        Self::new(204, |body| body.value(Value::Null))
    }

    fn refusal(status: u16, text: impl Display) -> Self {
        Self::new(status, |body| body.value(&*text.to_string()))
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::AccessRefused | ErrorKind::NotAllowed => 403,
            ErrorKind::NotFound => 404,
            ErrorKind::PreconditionFailed => 409,
            ErrorKind::Internal => 503,
            _ => 400,
        };
        Self::refusal(status, error)
    }
}

impl Client {
    pub(crate) async fn manage(
        &mut self,
        id: ChannelId,
        request: &Partial,
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        self.respond(id, request, connection).await.map_err(|fault| Failure::Link(id, fault))
    }

    async fn respond(
        &mut self,
        id: ChannelId,
        request: &Partial,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        // RabbitMQ's Python client puts an empty body in front of the other sections.
        let reordered = request.payload.strip_prefix(NULL_BODY).map(|it| [it, NULL_BODY].concat());
        let sections = Sections::parse(reordered.as_ref().unwrap_or(&request.payload))?;
        let [method, target] =
            [Property::Subject, Property::To].map(|it| sections.head.property(it).as_str());
        let (Some(method), Some(target)) = (method, target) else {
            return Err(INVALID_FIELD.because("a management request needs 'subject' and 'to'"));
        };
        let (channel, name) = (self.links[id.into()].channel, self.links[id.into()].name.clone());
        let session = self.sessions.known(channel);
        let twin = self.links.iter_mut().find_map(|(_, link)| match &mut link.role {
            Role::Outbound(it) if (link.channel, &link.name) == (channel, &name) => {
                (it.consumer_tag.is_none() && it.credit > 0).then_some((link.handle, it))
            }
            _ => None,
        });
        let Some((handle, outbound)) = twin.filter(|_| !session.is_stalled()) else {
            return Err(PRECONDITION_FAILED.because("no management link can take the response"));
        };
        let (body, node) =
            (sections.value().unwrap_or_default(), connection.broker.config().node_name.clone());
        let response = resources::serve((method, target), body, &node, core(connection)).await;
        let Response(status, body) = response.unwrap_or_else(|refusal| refusal);
        request.arrival.answer(channel, connection, |state| Outcome::Accepted.put(state));

        let mut properties = [Value::Null; Property::COUNT];
        let status = status.to_string();
        properties[Property::Subject as usize] = status.as_str().into();
        properties[Property::CorrelationId as usize] = sections.head.property(Property::MessageId);
        outbound.count_delivery();
        let sent = session.send(
            (handle, None, outbound.max_message_bytes),
            &mut connection.output,
            |out| {
                let mut message = Encoder::new(out);
                message.described(PROPERTIES).fields(&properties);
                message
                    .described(APPLICATION_PROPERTIES)
                    .map(|map| ["http:response", "1.1"].into_iter().for_each(|it| map.value(it)));
                message.described(VALUE).encoded(&body);
                None
            },
        );
        sent.map_err(|_| MESSAGE_TOO_LARGE.because("the response is larger than its link allows"))
    }
}
