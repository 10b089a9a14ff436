//! One client's connection: takes its input apart into packets, and writes the session's events.

use warren_broker::{ChannelId, Confirm, Delivery, Eviction, Session};
use warren_config::Mqtt;
use warren_message::Message;
use warren_message::mqtt::{Property, id, is_text};
use warren_message::wire::cut_short;
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::codec::{
    AckKind, Auth, Disconnect, Greeting, Packet, Reason, Reply, Subscribe, Unsubscribe, Version,
};
use crate::deliver::Outbox;
use crate::fault::Fault;
use crate::login::{Challenge, Stage, capped_expiry};
use crate::publish::{self, Context, Publisher, millis};
use crate::step::Step;
use crate::subscriptions::Subscriptions;

/// A DISCONNECT is at most this much longer than its reason string.
const DISCONNECT_BYTES: usize = 9;

#[derive(Default)]
pub(crate) struct Client {
    pub(crate) stage: Stage,
    pub(crate) challenge: Option<Box<Challenge>>,
    publisher: Publisher,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) outbox: Outbox,
    pub(crate) will: Option<Message>,
    pub(crate) will_delay_seconds: u32,
}

/// A packet that has to wait for the broker.
pub(crate) enum Request {
    Greeting(Greeting),
    Auth(Box<Auth>),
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
        let (settings, version) = (&broker.config().mqtt, self.version());
        let pause = match session {
            Some(session) => self.take_packets(
                input,
                &mut Context { session, settings, version, now_ms: broker.now_ms() },
                output,
            ),
            None => self.take_login(input, settings.max_packet_size_unauthenticated),
        };
        match pause {
            Ok(Pause::OutOfInput) => {}
            Ok(Pause::Request(request)) => return Some(request),
            Ok(Pause::Disconnect) => self.end(connection),
            Err(fault) => self.fail(&fault, connection),
        }
        None
    }

    async fn handle(&mut self, request: Request, connection: &mut Connection) {
        let Connection { broker, session, output, .. } = connection;
        let settings = &broker.config().mqtt;
        let handled = match (request, session) {
            (Request::Greeting(greeting), _) => self.greet(greeting, connection).await,
            (Request::Auth(auth), _) => self.take_auth(&auth, connection).await,
            (Request::Subscribe(packet), Some(session)) => {
                self.subscribe(packet, session, settings, output).await
            }
            (Request::Unsubscribe(packet), Some(session)) => {
                self.unsubscribe(packet, session, settings, output).await
            }
            (_, None) => return,
        };
        if let Err(fault) = handled {
            self.fail(&fault, connection);
        }
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery<'_>, output: &mut Output) -> Handover {
        match self.subscriptions.form(delivery) {
            Some(form) => self.outbox.send(delivery, form, output),
            None => Handover::Settled,
        }
    }

    #[inline]
    fn after_deliveries(&mut self, connection: &mut Connection) -> bool {
        let Connection { session: Some(session), output, .. } = connection else { return false };
        self.outbox.catch_up(session, output).unwrap_or_else(|error| {
            self.fail(&error.into(), connection);
            false
        })
    }

    #[inline]
    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection) {
        let (version, output) = (self.version(), &mut connection.output);
        let answered = match Step::of(confirm.channel) {
            Step::Ack(kind, reason) => {
                self.publisher.acknowledge(confirm, (kind, reason), version, output.bytes())
            }
            Step::Publish if confirm.accepted => {
                return self.outbox.send_stored(confirm.seqs.count(), output);
            }
            Step::Publish => Err(Fault::new(
                Reason::IMPLEMENTATION_SPECIFIC_ERROR,
                "a delivery could not be stored",
            )),
        };
        if let Err(fault) = answered {
            self.fail(&fault, connection);
        }
    }

    fn cancelled(&mut self, _: ChannelId, _: &str, connection: &mut Connection) {
        let fault = Fault::new(
            Reason::IMPLEMENTATION_SPECIFIC_ERROR,
            "the queue of its subscriptions was deleted",
        );
        self.fail(&fault, connection);
    }

    fn closing(&mut self, reason: CloseReason, connection: &mut Connection) {
        let reason = match reason {
            CloseReason::Disconnected | CloseReason::DeadlinePassed => None,
            CloseReason::MissedHeartbeats => Some(Reason::KEEP_ALIVE_TIMEOUT),
            CloseReason::Shutdown => Some(Reason::SERVER_SHUTTING_DOWN),
            CloseReason::Evicted(Eviction::TakenOver) => Some(Reason::SESSION_TAKEN_OVER),
        };
        if let (Some(reason), Stage::Connected { .. }) = (reason, self.stage) {
            Reply::Disconnect { reason, properties: &[] }
                .put(self.version(), connection.output.bytes());
        }
        self.end(connection);
    }
}

impl Client {
    #[inline]
    fn version(&self) -> Version {
        self.outbox.encoder.version
    }

    fn take_login(&self, input: &mut &[u8], limit: usize) -> Result<Pause, Fault> {
        if self.stage == Stage::New {
            return Ok(Greeting::take(input, limit)?
                .map_or(Pause::OutOfInput, |it| Pause::Request(Request::Greeting(it))));
        }
        match Packet::take(input, self.version(), limit)? {
            None => Ok(Pause::OutOfInput),
            Some(Packet::Auth(auth)) => Ok(Pause::Request(Request::Auth(auth))),
            Some(Packet::Disconnect(_)) => Ok(Pause::Disconnect),
            Some(_) => Err(Fault::new(Reason::PROTOCOL_ERROR, "the login is not finished")),
        }
    }

    #[inline]
    fn take_packets(
        &mut self,
        input: &mut &[u8],
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Result<Pause, Fault> {
        self.publisher.take_rest_of_payload(input, context)?;
        let (version, limit) = (context.version, context.settings.max_packet_size_authenticated);
        let origin = self.subscriptions.origin();
        while let Some(packet) = Packet::take(input, version, limit)? {
            match packet {
                Packet::Publish(packet) => self.publisher.take(&packet, origin, context)?,
                Packet::Ack(ack) if ack.kind == AckKind::PubRel => {
                    publish::release(ack.packet_id, context.session)
                }
                Packet::Ack(ack) => self.outbox.acknowledge(ack, context.session, output)?,
                Packet::PingReq => Reply::PingResp.put(version, output.bytes()),
                Packet::Subscribe(it) => return Ok(Pause::Request(Request::Subscribe(it))),
                Packet::Unsubscribe(it) => return Ok(Pause::Request(Request::Unsubscribe(it))),
                Packet::Auth(it) => return Ok(Pause::Request(Request::Auth(it))),
                Packet::Disconnect(it) => return self.disconnect(&it, context),
            }
        }
        Ok(Pause::OutOfInput)
    }

    /// Answers even if a filter ends the connection, which fails the later ones too.
    async fn subscribe(
        &mut self,
        packet: Subscribe,
        session: &mut Session,
        settings: &Mqtt,
        output: &mut Output,
    ) -> Result<(), Fault> {
        let (mut reasons, mut fatal) = (Vec::new(), None::<Fault>);
        for filter in packet.filters {
            let outcome = match &fatal {
                Some(fault) => Ok(fault.reason()),
                None => self.subscriptions.subscribe(filter, session, settings).await,
            };
            reasons.push(outcome.unwrap_or_else(|fault| match fault.reason() {
                Reason::NOT_AUTHORIZED if !settings.disconnect_on_unauthorized => {
                    Reason::NOT_AUTHORIZED
                }
                _ => fatal.insert(fault).reason(),
            }));
        }
        if !reasons.contains(&Reason::PROTOCOL_ERROR) {
            Reply::SubAck { packet_id: packet.packet_id, reasons: &reasons }
                .put(self.version(), output.bytes());
        }
        fatal.map_or(Ok(()), Err)
    }

    async fn unsubscribe(
        &mut self,
        packet: Unsubscribe,
        session: &mut Session,
        settings: &Mqtt,
        output: &mut Output,
    ) -> Result<(), Fault> {
        let mut reasons = Vec::new();
        for filter in &packet.filters {
            reasons.push(self.subscriptions.unsubscribe(filter, session, settings).await?);
        }
        Reply::UnsubAck { packet_id: packet.packet_id, reasons: &reasons }
            .put(self.version(), output.bytes());
        Ok(())
    }

    fn disconnect(
        &mut self,
        packet: &Disconnect,
        context: &mut Context<'_>,
    ) -> Result<Pause, Fault> {
        match packet.session_expiry_seconds.map(|it| capped_expiry(it, context.settings)) {
            Some(seconds) if self.subscriptions.lasts => {
                context.session.change_expiry(seconds.map(millis))?
            }
            None | Some(Some(0)) => {}
            Some(_) => {
                return Err(Fault::new(
                    Reason::PROTOCOL_ERROR,
                    "a session that was not to last cannot be extended",
                ));
            }
        }
        self.will.take_if(|_| packet.reason == Reason::SUCCESS);
        Ok(Pause::Disconnect)
    }

    #[cold]
    fn fail(&mut self, fault: &Fault, connection: &mut Connection) {
        let (reason, version, cause) =
            (fault.reason(), self.version(), cut_short(fault.cause().as_bytes()));
        let out = connection.output.bytes();
        match self.stage {
            Stage::New => {}
            Stage::LoggingIn => {
                Reply::ConnAck { reason, session_present: false, properties: &[] }.put(version, out)
            }
            Stage::Connected { .. } => {
                let fits =
                    cause.len() + DISCONNECT_BYTES <= self.outbox.encoder.max_packet_bytes as usize;
                let text =
                    (fits && is_text(cause)).then(|| Property::bytes(id::REASON_STRING, cause));
                Reply::Disconnect { reason, properties: text.as_slice() }.put(version, out);
            }
        }
        connection.log_fault(format_args!("closing MQTT connection: {}", fault.cause()));
        self.end(connection);
    }

    /// Every end of a connection comes here.
    fn end(&mut self, connection: &mut Connection) {
        if let (Some(will), Some(session)) = (self.will.take(), &mut connection.session)
            && let Err(error) = session.leave_will(&will, millis(self.will_delay_seconds))
        {
            connection.log_fault(format_args!("the will was not published: {error}"));
        }
        connection.close();
    }
}
