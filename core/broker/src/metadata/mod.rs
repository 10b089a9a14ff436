//! Applies metadata commands one at a time, and logs those that must survive a restart.

mod accounts;
mod command;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use warren_store::{AtomicSection, Lane, Position, Recovered, RecoveredLane};

use crate::queue::Queue;
use crate::{Broker, ErrorKind, Result};
pub(crate) use command::Command;
use command::FactKey;

#[derive(Debug, Default)]
pub(crate) struct Metadata {
    last_incarnation: u64,
    /// Where the last change was logged.
    logged_at: Position,
    /// Present during recovery, when nothing is logged: the messages that await their queues.
    recovered: Option<BTreeMap<Lane, RecoveredLane>>,
}

/// What a command gives back.
#[derive(Default)]
pub(crate) struct Applied {
    /// The queue that was declared.
    pub(crate) queue: Option<Arc<Queue>>,
    /// The messages that a deleted queue held.
    pub(crate) messages: u64,
}

/// The metadata lock's holder at work. All that it logs is one atomic change.
struct Change<'a> {
    broker: &'a Broker,
    metadata: &'a mut Metadata,
    atomic: Option<AtomicSection<'a>>,
}

impl Broker {
    /// Applies a command, and waits until its effect is on disk.
    pub(crate) async fn execute(&self, command: Command) -> Result<Applied> {
        let (applied, position) = self.change(|change| change.apply(command));
        let applied = applied?;
        self.services.store.committed(position).await?;
        Ok(applied)
    }

    /// Applies commands that nobody waits for, up to the first that fails.
    pub(crate) fn submit(&self, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        self.change(|change| commands.into_iter().try_for_each(|it| change.apply(it).map(drop))).0
    }

    pub(crate) fn restore(&self, Recovered { facts, lanes }: Recovered) -> Result<()> {
        let decode = |(_, value): &(_, Vec<u8>)| {
            postcard::from_bytes(value)
                .map_err(|error| ErrorKind::Internal.because(error.to_string()))
        };
        let commands: Vec<Command> = facts.iter().map(decode).collect::<Result<_>>()?;
        self.metadata.lock().recovered = Some(lanes);
        self.submit(commands)?;
        match self.metadata.lock().recovered.take().unwrap_or_default().first_key_value() {
            Some((lane, _)) => {
                let text = format!(
                    "there are messages for queue number {}, but no such queue",
                    lane.queue
                );
                Err(ErrorKind::Internal.because(text))
            }
            None => Ok(()),
        }
    }

    fn change<T>(&self, work: impl FnOnce(&mut Change<'_>) -> T) -> (T, Position) {
        let mut metadata = self.metadata.lock();
        let mut change = Change { broker: self, metadata: &mut metadata, atomic: None };
        let result = work(&mut change);
        let is_durable = change.atomic.is_some();
        (result, if is_durable { change.metadata.logged_at } else { Position::default() })
    }
}

impl Change<'_> {
    fn apply(&mut self, command: Command) -> Result<Applied> {
        let mut applied = Applied::default();
        match command {
            Command::MarkInitialised => self.put(&FactKey::Initialised, &command),
            Command::AddVhost { name } => self.add_vhost(name)?,
            Command::PutUser { user, replace } => self.put_user(user, replace)?,
            Command::SetPermissions { user, vhost, permissions } => {
                self.set_permissions(user, vhost, permissions)?;
            }
            Command::DeclareExchange { vhost, spec } => {
                self.declare_exchange(&*self.broker.vhost(&vhost)?, spec)?;
            }
            Command::DeleteExchange { vhost, name, if_unused } => {
                self.delete_exchange(&*self.broker.vhost(&vhost)?, &name, if_unused)?;
            }
            Command::DeclareQueue { vhost, spec, by, incarnation } => {
                let vhost = self.broker.vhost(&vhost)?;
                applied.queue = Some(self.declare_queue(&vhost, spec, by, incarnation)?);
            }
            Command::DeleteQueue { vhost, name, by, incarnation, only_if } => {
                let vhost = self.broker.vhost(&vhost)?;
                applied.messages = self.delete_queue(&vhost, &name, by, incarnation, only_if)?;
            }
            Command::Bind { vhost, spec, by } => {
                self.bind(&*self.broker.vhost(&vhost)?, spec, by)?
            }
            Command::Unbind { vhost, spec, by } => {
                self.unbind(&*self.broker.vhost(&vhost)?, spec, by)?;
            }
        }
        Ok(applied)
    }

    /// Makes the reply wait for the last logged change. A command that finds its work done needs
    /// this too, since the change that did it may not be on disk yet.
    fn touch_durable(&mut self) {
        self.atomic.get_or_insert_with(|| self.broker.services.store.atomically());
    }

    fn put(&mut self, key: &FactKey<'_>, command: &Command) {
        if self.metadata.recovered.is_none() {
            self.touch_durable();
            self.metadata.logged_at =
                self.broker.services.store.put_fact(&encode(key), &encode(command));
        }
    }

    fn remove(&mut self, key: &FactKey<'_>) {
        self.touch_durable();
        self.metadata.logged_at = self.broker.services.store.remove_fact(&encode(key));
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("commands have no part that postcard refuses")
}

/// AMQP 0-9-1 could not name an object with a longer name.
fn check_name_length(what: &str, name: &str) -> Result<()> {
    if name.len() <= u8::MAX.into() {
        return Ok(());
    }
    let text = format!("the {what} name is {} bytes long, and at most 255 are allowed", name.len());
    Err(ErrorKind::PreconditionFailed.because(text))
}
