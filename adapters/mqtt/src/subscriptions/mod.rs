//! A client's subscriptions. As in RabbitMQ, it has a queue for QoS 0 and one for the rest, and a
//! subscription is a binding to one of them. The broker's bindings are the record.

mod groups;
mod names;
mod options;
mod roster;
mod session;
mod source;

use std::sync::Arc;

use tokio::task::coop::consume_budget;
use warren_broker::{
    BindingSpec, ConsumerSpec, Credit, Delivery, Destination, ErrorKind, QueueKind, QueueSpec,
    Result, Session, Share,
};
use warren_config::{Mqtt, QueueType};
use warren_message::Message;
use warren_message::table::{Table, TableBuf};

use crate::codec::{Options, QoS, Reason, RetainHandling, topic};
use crate::fault::Fault;
use crate::mapping;
use groups::Group;
pub(crate) use options::Form;
use roster::Roster;
pub(crate) use source::Source;

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// Whether the session outlasts the connection.
    pub(crate) lasts: bool,
    prefetch: u16,
    /// By [`Source::OWN`]. A queue is made for its first subscription.
    is_consuming: [bool; 2],
    roster: Option<Box<Roster>>,
    groups: Box<[Group]>,
}

impl Subscriptions {
    pub(crate) fn new(prefetch: u16) -> Self {
        Self { prefetch, ..Self::default() }
    }

    /// What the client's publishes must be annotated with.
    #[inline]
    pub(crate) fn origin(&self) -> Table<'_> {
        self.roster.as_ref().map(|roster| roster.origin()).unwrap_or_default()
    }

    /// How to send a delivery, unless the client does not want it.
    #[inline]
    pub(crate) fn form(&self, delivery: &Delivery<'_>) -> Option<Form> {
        let (source, message) = (Source::of(delivery.channel), delivery.message);
        let mut form =
            match self.roster.is_none() && source.is_own() && message.annotations().is_empty() {
                true => Form::new(Options::plain(source.qos()), message),
                false => self.look_up(source, delivery.consumer_tag, message)?,
            };
        // A QoS 2 exchange that has begun is never started again from the queue.
        form.duplicate = delivery.redelivered && form.qos == QoS::AtLeastOnce;
        Some(form)
    }

    /// How to send a message at QoS 2 again.
    pub(crate) fn form_of_repeat(&self, consumer_tag: &str, message: &Message) -> Form {
        let form = self.look_up(Source::Qos1, consumer_tag, message);
        let form = form.unwrap_or_else(|| Form::new(Options::plain(QoS::ExactlyOnce), message));
        Form { qos: QoS::ExactlyOnce, duplicate: true, ..form }
    }

    /// Returns the code for the SUBACK.
    pub(crate) async fn subscribe(
        &mut self,
        (filter, options, handling): (String, Options, RetainHandling),
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<Reason, Fault> {
        let is_shared = filter.starts_with(groups::PREFIX);
        let plain = if is_shared { groups::plain_filter(&filter) } else { Some(&*filter) };
        match plain.filter(|it| topic::is_valid_filter(it)) {
            None => return Ok(Reason::TOPIC_FILTER_INVALID),
            Some(_) if is_shared && options.no_local => {
                return Err(Fault::new(
                    Reason::PROTOCOL_ERROR,
                    "a shared subscription cannot have No Local",
                ));
            }
            Some(plain) if is_shared => {
                let group = Group { shared_filter: (*filter).into(), options };
                self.join(group, plain, session, settings).await?;
            }
            Some(_) => {
                let is_new = self.add(&filter, options, session, settings).await?;
                if settings.retains
                    && (handling == RetainHandling::Always
                        || (handling == RetainHandling::IfNew && is_new))
                {
                    let (queue, annotation) = (
                        Source::own(options.qos).queue(session),
                        options::replay_annotation(options),
                    );
                    session
                        .replay_retained(&queue, filter.as_bytes(), annotation.as_table())
                        .await?;
                }
            }
        }
        Ok(Reason(options.qos as u8))
    }

    /// Returns the code for the UNSUBACK.
    pub(crate) async fn unsubscribe(
        &mut self,
        filter: &str,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<Reason, Fault> {
        session.stop_replay(filter.as_bytes());
        let existed = match filter.starts_with(groups::PREFIX) {
            true => self.leave(filter, session).await?,
            false => self.remove(filter, None, session, settings).await?,
        };
        Ok(if existed { Reason::SUCCESS } else { Reason::NO_SUBSCRIPTION_EXISTED })
    }

    fn look_up(&self, source: Source, consumer_tag: &str, message: &Message) -> Option<Form> {
        match (Form::of_replay(message), self.group(consumer_tag), &self.roster) {
            (Some(form), ..) => Some(form),
            (_, Some(group), _) => Some(Form::new(group.options, message)),
            (.., Some(roster)) => roster.form(source, message),
            _ => Some(Form::new(Options::plain(source.qos()), message)),
        }
    }

    /// Tells whether the filter is new. Its new binding comes before the old one goes, so that a
    /// change of options loses no message.
    async fn add(
        &mut self,
        filter: &str,
        options: Options,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<bool> {
        let source = Source::own(options.qos);
        let queue = source.queue(session);
        if !self.is_consuming[source as usize] {
            if self.lasts {
                session
                    .take_share(Share { queue: queue.clone(), terms: TableBuf::default() })
                    .await?;
            }
            session.declare_queue(self.queue_spec(source, queue.clone(), settings)).await?;
            self.consume_own(source, session).await?;
        }
        let mut arguments = TableBuf::default();
        if !options::is_plain(options) {
            self.load_roster(true, session, settings).await?;
            arguments = options::to_arguments(options);
        }
        let new = binding(filter, queue, arguments, settings);
        let was_bound = session.has_binding(&new).await;
        session.bind(new.clone()).await?;
        let had_other = self.remove(filter, Some(&new), session, settings).await?;
        self.roster
            .iter_mut()
            .for_each(|roster| roster.add(source, new.clone(), session.claimed_name()));
        Ok(!was_bound && !had_other)
    }

    /// Removes every binding that stands for `filter` but `except`, and tells whether there was any.
    async fn remove(
        &mut self,
        filter: &str,
        except: Option<&BindingSpec>,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<bool> {
        // One packet can hold millions of filters, and a clean session never waits for the disk.
        consume_budget().await;
        let candidates = match &mut self.roster {
            Some(roster) => roster.remove(filter, settings),
            None => self
                .sources()
                .map(|it| binding(filter, it.queue(session), TableBuf::default(), settings))
                .collect(),
        };
        let mut existed = false;
        for candidate in candidates.into_iter().filter(|it| Some(it) != except) {
            if session.has_binding(&candidate).await {
                session.unbind(candidate).await?;
                existed = true;
            }
        }
        Ok(existed)
    }

    /// Copies the bindings, if that is `needed` or some of them need it.
    async fn load_roster(
        &mut self,
        mut needed: bool,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<()> {
        if self.roster.is_none() {
            let mut roster = Box::new(Roster::new(settings));
            for source in self.sources() {
                let bindings = session.bindings_of(&source.queue(session)).await?;
                for binding in bindings.into_iter().filter(|it| *it.source == settings.exchange) {
                    needed |= binding.levels.is_none() || !binding.arguments.as_table().is_empty();
                    roster.add(source, binding, session.claimed_name());
                }
            }
            self.roster = needed.then_some(roster);
        }
        Ok(())
    }

    fn sources(&self) -> impl Iterator<Item = Source> + use<> {
        Source::OWN
            .into_iter()
            .zip(self.is_consuming)
            .filter_map(|(source, is_on)| is_on.then_some(source))
    }

    async fn consume_own(&mut self, source: Source, session: &mut Session) -> Result<()> {
        self.consume(source, "mqtt", &source.queue(session), session).await?;
        self.is_consuming[source as usize] = true;
        Ok(())
    }

    async fn consume(
        &self,
        source: Source,
        tag: &str,
        queue: &str,
        session: &mut Session,
    ) -> Result<()> {
        let spec = ConsumerSpec {
            channel: source.channel(),
            tag,
            queue,
            settles_itself: source.settles_itself(),
            credit: Credit::Prefetch(self.prefetch.into()),
            exclusive: false,
            arguments: Table::default(),
        };
        session.consume(spec).await.map(drop)
    }

    /// A sink is never stored and holds nothing for an absent client, so only a session that ends
    /// with its connection can do with one.
    fn queue_spec(&self, source: Source, name: Arc<str>, settings: &Mqtt) -> QueueSpec {
        let kind = match (self.lasts, source) {
            (true, Source::Qos0) => return stored_queue(name, QueueType::Classic),
            (true, _) => return stored_queue(name, settings.durable_queue_type),
            (false, Source::Qos0) => QueueKind::Sink,
            (false, _) => QueueKind::Classic,
        };
        QueueSpec { name, kind, durable: true, exclusive: true, ..QueueSpec::default() }
    }
}

/// It names its type, which the vhost's default must not change.
fn stored_queue(name: Arc<str>, queue_type: QueueType) -> QueueSpec {
    let arguments = TableBuf::default().with("x-queue-type", queue_type.name());
    QueueSpec { name, durable: true, arguments, ..QueueSpec::default() }
}

async fn exists(queue: &str, session: &mut Session) -> Result<bool> {
    match session.inspect_queue(queue).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

fn binding(filter: &str, queue: Arc<str>, arguments: TableBuf, settings: &Mqtt) -> BindingSpec {
    BindingSpec {
        source: settings.exchange.as_str().into(),
        destination: Destination::Queue(queue),
        key: key_of(filter, settings),
        levels: Some(filter.as_bytes().into()),
        arguments,
    }
}

fn key_of(filter: &str, settings: &Mqtt) -> Box<[u8]> {
    let mut key = Vec::with_capacity(filter.len());
    mapping::to_key(filter.as_bytes(), settings.sparkplug, &mut key);
    key.into()
}
