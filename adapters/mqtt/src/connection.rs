//! One client's connection: takes its input apart into packets, and writes the session's events.

use warren_broker::{ChannelId, Confirm, Delivery, Session};
use warren_config::Mqtt;
use warren_message::Message;
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::codec::{Greeting, Packet, Reply, Subscribe, Unsubscribe};
use crate::deliver::InFlight;
use crate::fault::Fault;
use crate::login::{self, Admitted};
use crate::publish::{self, Publisher};
use crate::subscriptions::Subscriptions;

#[derive(Default)]
pub(crate) struct Client {
    publisher: Publisher,
    subscriptions: Subscriptions,
    in_flight: InFlight,
    will: Option<Message>,
}

/// A packet that has to wait for the broker.
pub(crate) enum Request {
    Greeting(Greeting),
    Subscribe(Subscribe),
    Unsubscribe(Unsubscribe),
}

/// Why no more packets are taken from a batch.
enum Pause {
    OutOfInput,
    Request(Request),
    Disconnect,
}

impl Protocol for Client {
    type Request = Request;

    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Request> {
        let Connection { broker, session, output, .. } = connection;
        let settings = &broker.config().mqtt;
        let pause = match session {
            Some(session) => self.take_packets(input, session, output, settings, broker.now_ms()),
            None => take_greeting(input, settings),
        };
        match pause {
            Ok(Pause::OutOfInput) => {}
            Ok(Pause::Request(request)) => return Some(request),
            Ok(Pause::Disconnect) => connection.close(),
            Err(fault) => self.fail(&fault, connection),
        }
        None
    }

    async fn handle(&mut self, request: Request, connection: &mut Connection) {
        let Connection { broker, session, output, .. } = connection;
        let settings = &broker.config().mqtt;
        let handled = match (request, session) {
            (Request::Greeting(greeting), _) => {
                if let Some(Admitted { subscriptions, will }) =
                    login::answer(greeting, connection).await
                {
                    (self.subscriptions, self.will) = (subscriptions, will);
                }
                return;
            }
            (Request::Subscribe(packet), Some(session)) => {
                self.subscriptions.subscribe(packet, session, settings, output).await
            }
            (Request::Unsubscribe(packet), Some(session)) => {
                self.subscriptions.unsubscribe(packet, session, settings, output).await
            }
            (_, None) => return,
        };
        if let Err(error) = handled {
            self.fail(&error.into(), connection);
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover {
        self.in_flight.send(delivery, output)
    }

    #[inline]
    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection) {
        if let Err(fault) = publish::acknowledge(confirm, &mut connection.output) {
            self.fail(&fault, connection);
        }
    }

    fn cancelled(&mut self, _: ChannelId, _: &str, connection: &mut Connection) {
        self.fail(&Fault::QueueDeleted, connection);
    }

    fn closing(&mut self, _: CloseReason, connection: &mut Connection) {
        self.publish_will(connection);
    }
}

impl Client {
    #[inline]
    fn take_packets(
        &mut self,
        input: &mut &[u8],
        session: &mut Session,
        output: &mut Output,
        settings: &Mqtt,
        now_ms: u64,
    ) -> Result<Pause, Fault> {
        self.publisher.take_rest_of_payload(input, session)?;
        while let Some(packet) = Packet::take(input, settings.max_packet_size_authenticated)? {
            match packet {
                Packet::Publish(packet) => {
                    self.publisher.take(&packet, session, &settings.exchange, now_ms)?;
                }
                Packet::PubAck(packet_id) => self.in_flight.acknowledge(packet_id, session)?,
                Packet::PingReq => Reply::PingResp.put(output.bytes()),
                Packet::Subscribe(it) => return Ok(Pause::Request(Request::Subscribe(it))),
                Packet::Unsubscribe(it) => return Ok(Pause::Request(Request::Unsubscribe(it))),
                Packet::Disconnect => return Ok(Pause::Disconnect),
            }
        }
        Ok(Pause::OutOfInput)
    }

    #[cold]
    fn fail(&mut self, fault: &Fault, connection: &mut Connection) {
        connection.log_fault(format_args!("closing MQTT connection: {fault}"));
        self.publish_will(connection);
        connection.close();
    }

    /// Every end of a connection but a DISCONNECT comes here.
    fn publish_will(&mut self, connection: &mut Connection) {
        if let (Some(will), Some(session)) = (self.will.take(), &mut connection.session)
            && let Err(error) = publish::will(&will, session, connection.broker.now_ms())
        {
            connection.log_fault(format_args!("the will was not published: {error}"));
        }
    }
}

fn take_greeting(input: &mut &[u8], settings: &Mqtt) -> Result<Pause, Fault> {
    let greeting = Greeting::take(input, settings.max_packet_size_unauthenticated)?;
    Ok(greeting.map_or(Pause::OutOfInput, |it| Pause::Request(Request::Greeting(it))))
}
