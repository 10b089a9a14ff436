//! Declaring, binding and deleting: the client's permissions and RabbitMQ's rules for names,
//! in front of the metadata commands. A durable change returns once it is on disk.

use std::sync::Arc;

use super::{Session, is_reply_name, unique_name};
use crate::access::Right;
use crate::arguments::DEAD_LETTER_EXCHANGE;
use crate::error::Resource;
use crate::exchange::{Binding, Exchange, Target};
use crate::metadata::{Applied, Command};
use crate::queue::{DeleteIf, Queue};
use crate::{BindingSpec, Destination, ErrorKind, ExchangeSpec, QueueKind, QueueSpec, Result};

const RESERVED_PREFIX: &str = "amq.";

/// A queue as its declaration finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueStatus {
    /// Its name, which the broker may have picked.
    pub name: Arc<str>,
    /// How many messages wait.
    pub messages: u64,
    /// How many consumers it has.
    pub consumers: usize,
}

impl QueueStatus {
    fn of(queue: &Queue) -> Self {
        let counts = queue.counts();
        Self { name: queue.spec.name.clone(), messages: counts.ready, consumers: counts.consumers }
    }
}

impl Session {
    /// Creates an exchange, or checks that the existing one is equivalent.
    pub async fn declare_exchange(&mut self, mut spec: ExchangeSpec) -> Result<()> {
        spec.name = without_line_breaks(&spec.name);
        let alternate = Exchange::new(&self.vhost.name, spec.clone())?.outbound().alternate.clone();
        check_not_default(&spec.name)?;
        self.check_exchange(Right::Configure, &spec.name)?;
        if self.vhost.find_exchange(&spec.name).is_none() {
            check_not_reserved("exchange", &spec.name)?;
            if let Some(alternate) = alternate {
                self.check_exchange(Right::Read, &spec.name)?;
                self.check_exchange(Right::Write, &alternate)?;
            }
        }
        self.execute(Command::DeclareExchange {
            vhost: self.vhost.name.clone(),
            spec,
            incarnation: None,
        })
        .await
        .map(drop)
    }

    /// Checks that an exchange exists.
    pub async fn inspect_exchange(&mut self, name: &str) -> Result<()> {
        let name = without_line_breaks(name);
        check_not_default(&name)?;
        self.vhost.exchange(&name).map(drop)
    }

    /// Deletes an exchange and its bindings, if it exists.
    pub async fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<()> {
        let (vhost, name) = (self.vhost.name.clone(), without_line_breaks(name));
        check_not_default(&name)?;
        if name.starts_with(RESERVED_PREFIX) {
            let text =
                format!("deletion of system {} not allowed", Resource::exchange(&vhost, &name));
            return Err(ErrorKind::AccessRefused.because(text));
        }
        self.check_exchange(Right::Configure, &name)?;
        self.execute(Command::DeleteExchange { vhost, name, if_unused }).await.map(drop)
    }

    /// Creates a queue, or checks that the existing one is equivalent.
    pub async fn declare_queue(&mut self, mut spec: QueueSpec) -> Result<QueueStatus> {
        spec.name = without_line_breaks(&spec.name);
        if is_reply_name(&spec.name) {
            return self.inspect_reply_queue(spec.name);
        }
        check_not_reserved("queue", &spec.name)?;
        if spec.name.is_empty() {
            spec = spec.with_type(self.vhost.default_queue_type(&self.broker.config.queues));
            if matches!(spec.kind, QueueKind::Quorum | QueueKind::Stream) {
                let text =
                    format!("Cannot declare a server-named queue for type {}", spec.kind.module());
                return Err(ErrorKind::PreconditionFailed.because(text));
            }
            spec.name = unique_name("amq.gen").into();
        }
        self.check_queue(Right::Configure, &spec.name)?;
        let (vhost, by) = (self.vhost.name.clone(), Some(self.id));
        // Dead-lettering checks no rights, so whoever sets it up needs them.
        if self.vhost.find_queue(&spec.name).is_none()
            && let Some(exchange) = Resource::queue(&vhost, &spec.name)
                .exchange_argument(spec.arguments.as_table(), DEAD_LETTER_EXCHANGE)?
        {
            self.check_queue(Right::Read, &spec.name)?;
            self.check_exchange(Right::Write, exchange)?;
        }
        let queue =
            self.create_queue(Command::DeclareQueue { vhost, spec, by, incarnation: None }).await?;
        Ok(QueueStatus::of(&queue))
    }

    pub(super) async fn create_queue(&mut self, declaration: Command) -> Result<Arc<Queue>> {
        let queue = self.execute(declaration).await?.queue.expect("a declaration gives its queue");
        if queue.spec.exclusive {
            self.exclusive_queues.insert(queue.spec.name.clone(), queue.clone());
        }
        Ok(queue)
    }

    /// Checks that a queue exists, and that this session may use it.
    pub async fn inspect_queue(&mut self, name: &str) -> Result<QueueStatus> {
        self.flush();
        let name = without_line_breaks(name);
        if is_reply_name(&name) {
            return self.inspect_reply_queue(name);
        }
        let queue = self.vhost.queue(&name)?;
        if queue.spec.kind == QueueKind::Parked {
            self.check_queue(Right::Read, &name)?;
        }
        queue.check_usable_by(self.id)?;
        queue.renew();
        Ok(QueueStatus::of(&queue))
    }

    /// A queue as it was declared, whichever session it belongs to, and as it is now.
    pub async fn describe_queue(&mut self, name: &str) -> Result<(QueueSpec, QueueStatus)> {
        self.flush();
        let queue = self.vhost.queue(name)?;
        Ok((queue.spec.clone(), QueueStatus::of(&queue)))
    }

    /// Deletes a queue if it exists, and returns how many messages waited in it.
    pub async fn delete_queue(
        &mut self,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<u64> {
        let (vhost, name) = (self.vhost.name.clone(), without_line_breaks(name));
        self.check_queue(Right::Configure, &name)?;
        let (by, only_if) =
            (Some(self.id), DeleteIf { unused: if_unused, empty: if_empty, expired: false });
        let command =
            Command::DeleteQueue { vhost, name: name.clone(), by, incarnation: None, only_if };
        let applied = self.execute(command).await?;
        self.exclusive_queues.remove(&name);
        Ok(applied.messages)
    }

    /// Removes the messages that wait in a queue, and returns their number.
    pub async fn purge_queue(&mut self, name: &str) -> Result<u64> {
        let queue = self.readable_queue(name)?;
        queue.check_is_no_stream("queue.purge")?;
        let (messages, position) = queue.purge();
        self.broker.services.store.committed(position).await?;
        Ok(messages)
    }

    /// Whether exactly this binding to a queue exists.
    pub async fn has_binding(&mut self, spec: &BindingSpec) -> bool {
        let BindingSpec { source, destination: Destination::Queue(queue), key, levels, arguments } =
            spec.clone()
        else {
            return false;
        };
        let ends = self.vhost.find_exchange(&source).zip(self.vhost.find_queue(&queue));
        ends.is_some_and(|(source, queue)| {
            let (target, arguments) = (Target::Queue(queue.clone()), arguments.sorted());
            queue.inbound.lock().contains(&Binding { source, target, key, levels, arguments })
        })
    }

    /// Adds a binding, unless it exists.
    pub async fn bind(&mut self, spec: BindingSpec) -> Result<()> {
        let (spec, vhost, by) = (self.check_binding(spec)?, self.vhost.name.clone(), Some(self.id));
        self.broker.check_may_bind(self.user(), &vhost, &spec.source)?;
        self.execute(Command::Bind { vhost, spec, by }).await.map(drop)
    }

    /// Removes a binding, if it exists.
    pub async fn unbind(&mut self, spec: BindingSpec) -> Result<()> {
        let (spec, vhost, by) = (self.check_binding(spec)?, self.vhost.name.clone(), Some(self.id));
        self.execute(Command::Unbind { vhost, spec, by }).await.map(drop)
    }

    /// The bindings that lead to a queue which this session may read, such as the subscriptions of
    /// a device that has come back.
    pub async fn bindings_of(&mut self, queue: &str) -> Result<Vec<BindingSpec>> {
        let bindings = self.readable_queue(queue)?.inbound.lock().to_vec();
        Ok(bindings.iter().map(|binding| binding.spec()).collect())
    }

    /// The bindings from one exchange to one destination, if both exist.
    pub async fn bindings_between(&self, source: &str, to: &Destination) -> Vec<BindingSpec> {
        let inbound = match to {
            Destination::Queue(name) => {
                self.vhost.find_queue(name).map(|it| it.inbound.lock().to_vec())
            }
            Destination::Exchange(name) => {
                self.vhost.find_exchange(name).map(|it| it.inbound.lock().to_vec())
            }
        };
        let specs = inbound.iter().flatten().map(|binding| binding.spec());
        specs.filter(|spec| *spec.source == *source).collect()
    }

    fn check_binding(&mut self, mut spec: BindingSpec) -> Result<BindingSpec> {
        spec.source = without_line_breaks(&spec.source);
        match &mut spec.destination {
            Destination::Queue(name) => {
                *name = without_line_breaks(name);
                self.check_queue(Right::Write, name)?;
            }
            Destination::Exchange(name) => {
                *name = without_line_breaks(name);
                self.check_exchange(Right::Write, name)?;
                check_not_default(name)?;
            }
        }
        check_not_default(&spec.source)?;
        self.check_exchange(Right::Read, &spec.source)?;
        let source = self.vhost.find_exchange(&spec.source);
        let rule = source.and_then(|source| self.grant.topic_rule(&source));
        rule.map_or(Ok(()), |rule| rule.check(Right::Read, &spec.key)).map(|()| spec)
    }

    /// What was published before a change is routed as things were before it.
    pub(super) async fn execute(&mut self, command: Command) -> Result<Applied> {
        self.flush();
        self.broker.execute(&self.account.name, command).await
    }
}

pub(super) fn without_line_breaks(name: &str) -> Arc<str> {
    name.replace(['\r', '\n'], "").into()
}

fn check_not_default(exchange: &str) -> Result<()> {
    if exchange.is_empty() {
        return Err(
            ErrorKind::AccessRefused.because("operation not permitted on the default exchange")
        );
    }
    Ok(())
}

pub(super) fn check_not_reserved(kind: &str, name: &str) -> Result<()> {
    if name.starts_with(RESERVED_PREFIX) {
        let text = format!("{kind} name '{name}' contains reserved prefix 'amq.*'");
        return Err(ErrorKind::AccessRefused.because(text));
    }
    Ok(())
}
