//! Applies metadata commands one at a time, and logs those that must survive a restart.

mod accounts;
mod command;
mod events;
mod queues;
mod residences;
mod rules;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use warren_store::{AtomicSection, Position, Recovered};

use crate::events::{AN_OPERATOR, THE_BROKER};
use crate::journal::Note;
use crate::queue::{Queue, Remnants};
use crate::{Broker, ErrorKind, Result};
pub(crate) use command::Command;
use command::FactKey;

#[derive(Debug, Default)]
pub(crate) struct Metadata {
    last_incarnation: u64,
    /// Where the last change was logged.
    logged_at: Position,
    /// Present during recovery, when nothing is logged: what awaits each incarnation.
    recovered: Option<BTreeMap<u64, Remnants>>,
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
    /// Whom its events name.
    actor: &'a str,
    metadata: &'a mut Metadata,
    atomic: Option<AtomicSection>,
}

impl Broker {
    /// Applies a user's command, and waits until its effect is on disk.
    pub(crate) async fn execute(&self, user: &str, command: Command) -> Result<Applied> {
        let (applied, position) = self.change(user, |change| change.apply(command));
        let applied = applied?;
        self.services.store.committed(position).await?;
        Ok(applied)
    }

    /// Applies an operator's commands up to the first that fails, and waits for the disk.
    pub(crate) async fn execute_all(&self, commands: Vec<Command>) -> Result<()> {
        let (result, position) = self.change(AN_OPERATOR, |change| change.apply_all(commands));
        self.services.store.committed(position).await?;
        result
    }

    /// Like [`Self::execute_all`], for the broker's own commands, which nobody waits for.
    pub(crate) fn submit(&self, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        self.change(THE_BROKER, |change| change.apply_all(commands)).0
    }

    /// Waits until all that was submitted is on disk.
    pub(crate) async fn metadata_stored(&self) -> Result<()> {
        let position = self.metadata.lock().logged_at;
        Ok(self.services.store.committed(position).await?)
    }

    pub(crate) fn restore(&self, Recovered { facts, lanes }: Recovered) -> Result<()> {
        let unreadable = |error: postcard::Error| ErrorKind::Internal.because(error.to_string());
        let (mut commands, mut remnants) =
            (Vec::<Command>::new(), BTreeMap::<u64, Remnants>::new());
        for (key, value) in facts {
            match Note::decode(&key, &value).transpose().map_err(unreadable)? {
                Some((owner, note)) => remnants.entry(owner).or_default().notes.push(note),
                None => commands.push(postcard::from_bytes(&value).map_err(unreadable)?),
            }
        }
        for (lane, recovered) in lanes {
            remnants.entry(lane.queue).or_default().lanes.push((lane.part, recovered));
        }
        self.metadata.lock().recovered = Some(remnants);
        self.submit(commands)?;
        for (owner, unclaimed) in self.metadata.lock().recovered.take().unwrap_or_default() {
            if !unclaimed.lanes.is_empty() {
                let text =
                    format!("there are messages for queue number {owner}, but no such queue");
                return Err(ErrorKind::Internal.because(text));
            }
            self.services.journal(owner, true).forget_all();
        }
        Ok(())
    }

    fn change<T>(&self, actor: &str, work: impl FnOnce(&mut Change<'_>) -> T) -> (T, Position) {
        let mut metadata = self.metadata.lock();
        let mut change = Change { broker: self, actor, metadata: &mut metadata, atomic: None };
        let result = work(&mut change);
        let is_durable = change.atomic.is_some();
        (result, if is_durable { change.metadata.logged_at } else { Position::default() })
    }
}

impl Change<'_> {
    fn apply_all(&mut self, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        commands.into_iter().try_for_each(|command| self.apply(command).map(drop))
    }

    fn apply(&mut self, command: Command) -> Result<Applied> {
        let mut applied = Applied::default();
        match command {
            Command::MarkInitialised => self.put(&FactKey::Initialised, &command),
            Command::PutVhost { name, metadata } => self.put_vhost(name, metadata)?,
            Command::PutUser { user, replace } => self.put_user(user, replace)?,
            Command::SetPermissions { user, vhost, permissions } => {
                self.set_permissions(user, vhost, permissions)?;
            }
            Command::DeclareExchange { vhost, spec, incarnation } => {
                self.declare_exchange(&*self.broker.vhost(&vhost)?, spec, incarnation)?;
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
            Command::KeepRemains { vhost, spec, incarnation } => {
                self.restore_remains(&*self.broker.vhost(&vhost)?, spec, incarnation)?;
            }
            Command::ForgetRemains { incarnation } => {
                self.remove(&FactKey::Remains { incarnation })
            }
            Command::SetPolicy { vhost, spec } => {
                self.set_policy(&*self.broker.vhost(&vhost)?, spec)?
            }
            Command::ClearPolicy { vhost, name, is_operator } => {
                self.clear_policy(&*self.broker.vhost(&vhost)?, &name, is_operator)?;
            }
            Command::SetVhostLimits { vhost, limits } => {
                self.set_vhost_limits(&*self.broker.vhost(&vhost)?, limits)
            }
            Command::SetUserLimits { user, limits } => self.set_user_limits(user, limits)?,
            Command::SetUserTags { user, tags } => self.set_user_tags(&user, tags)?,
            Command::SetTopicPermissions(spec) => self.set_topic_permissions(spec)?,
            Command::ClearTopicPermissions { user, vhost, exchange } => {
                self.clear_topic_permissions(&user, &vhost, exchange.as_deref())?;
            }
            Command::SetGlobalParameter { name, json } => self.set_global_parameter(name, json)?,
            Command::OpenRetained { vhost, incarnation } => {
                self.open_retained(&*self.broker.vhost(&vhost)?, incarnation)?;
            }
            Command::OpenResidence { vhost, name, incarnation } => {
                self.open_residence(&*self.broker.vhost(&vhost)?, name, incarnation);
            }
            Command::EndResidence { vhost, name, incarnation } => {
                self.end_residence(&*self.broker.vhost(&vhost)?, &name, incarnation)?;
            }
            Command::TakeShare { vhost, name, share } => {
                self.take_share(&*self.broker.vhost(&vhost)?, name, share)?;
            }
            Command::GiveUpShare { vhost, name, queue } => {
                self.give_up_share(&*self.broker.vhost(&vhost)?, &name, &queue)?;
            }
        }
        Ok(applied)
    }

    fn is_recovering(&self) -> bool {
        self.metadata.recovered.is_some()
    }

    /// A stored object's incarnation with what the store holds for it, or else a new incarnation.
    fn take_remnants(&mut self, incarnation: Option<u64>) -> (u64, Remnants) {
        let number = incarnation.unwrap_or(self.metadata.last_incarnation + 1);
        self.metadata.last_incarnation = self.metadata.last_incarnation.max(number);
        let remnants = self.metadata.recovered.as_mut().and_then(|all| all.remove(&number));
        (number, remnants.unwrap_or_default())
    }

    /// Makes the reply wait for the last logged change. A command that finds its work done needs
    /// this too, since the change that did it may not be on disk yet.
    fn touch_durable(&mut self) {
        self.atomic.get_or_insert_with(|| self.broker.services.store.atomically());
    }

    fn put(&mut self, key: &FactKey<'_>, command: &Command) {
        if !self.is_recovering() {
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
