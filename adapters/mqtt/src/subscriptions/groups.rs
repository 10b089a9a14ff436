//! Shared subscriptions. A group is one queue that all its members consume from, and that lasts as
//! long as any of their sessions has a share in it.

use std::sync::Arc;

use warren_broker::{Result, Session, Share};
use warren_config::Mqtt;
use warren_message::table::TableBuf;

use super::{Source, Subscriptions, binding, exists, names, options, stored_queue};
use crate::codec::{Options, QoS};

pub(super) const PREFIX: &str = "$share/";
const FILTER: &str = "filter";

#[derive(Clone)]
pub(super) struct Group {
    /// With its `$share/name/`. It is also the consumer's tag.
    pub(super) shared_filter: Arc<str>,
    pub(super) options: Options,
}

impl Group {
    /// The group that a share was taken for, unless it is in one of the client's own queues.
    pub(super) fn of(Share { terms, .. }: &Share) -> Option<Self> {
        let shared_filter = terms.as_table().get(FILTER)?.as_str()?.into();
        Some(Self { shared_filter, options: options::from_arguments(terms.as_table())? })
    }

    fn share(&self) -> Share {
        let terms = options::to_arguments(self.options).with(FILTER, &*self.shared_filter);
        Share { queue: names::group_queue(&self.shared_filter), terms }
    }

    fn source(&self) -> Source {
        if self.options.qos == QoS::AtMostOnce { Source::GroupQos0 } else { Source::GroupQos1 }
    }
}

/// What follows `$share/name/`, if the name is valid.
pub(super) fn plain_filter(shared_filter: &str) -> Option<&str> {
    let (name, filter) = shared_filter.strip_prefix(PREFIX)?.split_once('/')?;
    (!name.is_empty() && !name.contains(['+', '#'])).then_some(filter)
}

impl Subscriptions {
    /// The share comes first, so that the last member to leave cannot delete the queue meanwhile.
    pub(super) async fn join(
        &mut self,
        group: Group,
        filter: &str,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<()> {
        let share = group.share();
        let queue = share.queue.clone();
        session.take_share(share).await?;
        self.stop_consuming(&group.shared_filter, session).await;
        let joined = async {
            if !exists(&queue, session).await? {
                session
                    .declare_queue(stored_queue(queue.clone(), settings.durable_queue_type))
                    .await?;
            }
            session.bind(binding(filter, queue.clone(), TableBuf::default(), settings)).await?;
            self.consume_group(group, session).await
        };
        let joined = joined.await;
        if joined.is_err() {
            session.give_up_share(queue).await?;
        }
        joined
    }

    /// Tells whether the client was a member.
    pub(super) async fn leave(
        &mut self,
        shared_filter: &str,
        session: &mut Session,
    ) -> Result<bool> {
        let was_member = self.stop_consuming(shared_filter, session).await;
        if was_member {
            session.give_up_share(names::group_queue(shared_filter)).await?;
        }
        Ok(was_member)
    }

    pub(super) async fn consume_group(
        &mut self,
        group: Group,
        session: &mut Session,
    ) -> Result<()> {
        self.consume(
            group.source(),
            &group.shared_filter,
            &names::group_queue(&group.shared_filter),
            session,
        )
        .await?;
        self.groups = [&self.groups[..], &[group]].concat().into();
        Ok(())
    }

    pub(super) fn group(&self, shared_filter: &str) -> Option<&Group> {
        self.groups.iter().find(|it| *it.shared_filter == *shared_filter)
    }

    async fn stop_consuming(&mut self, shared_filter: &str, session: &mut Session) -> bool {
        let Some(source) = self.group(shared_filter).map(Group::source) else { return false };
        session.cancel(source.channel(), shared_filter).await;
        self.groups =
            self.groups.iter().filter(|it| *it.shared_filter != *shared_filter).cloned().collect();
        true
    }
}
