//! Direct reply-to: a consumer whose queue has a name that cannot be guessed, and holds nothing.

use std::sync::Arc;

use super::{ChannelId, ConsumerSpec, QueueStatus, Session, unique_name};
use crate::error::Resource;
use crate::metadata::Command;
use crate::queue::Queue;
use crate::{ErrorKind, QueueKind, QueueSpec, Result};

/// What a client consumes from, and gives as `reply-to`.
pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

pub(crate) fn is_reply_name(name: &str) -> bool {
    name.strip_prefix(DIRECT_REPLY_TO).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Session {
    /// The name that stands for [`DIRECT_REPLY_TO`] in a message published on this channel.
    pub fn reply_address(&mut self, channel: ChannelId) -> Result<Arc<str>> {
        let queue = self.deliveries.channel(channel).options().reply_queue.as_ref();
        let name = queue.map(|queue| queue.spec.name.clone());
        name.ok_or_else(|| {
            ErrorKind::PreconditionFailed.because("fast reply consumer does not exist")
        })
    }

    pub(super) async fn open_reply_queue(&mut self, spec: &ConsumerSpec<'_>) -> Result<Arc<Queue>> {
        let refuse = |text| Err(ErrorKind::PreconditionFailed.because(text));
        if self.reply_address(spec.channel).is_ok() {
            return refuse("reply consumer already set");
        } else if !spec.settles_itself {
            return refuse("reply consumer cannot acknowledge");
        }
        let name = unique_name(&format!("{DIRECT_REPLY_TO}.g")).into();
        let queue = QueueSpec {
            name,
            kind: QueueKind::Sink,
            exclusive: true,
            auto_delete: true,
            ..QueueSpec::default()
        };
        let queue = self
            .create_queue(Command::DeclareQueue {
                vhost: self.vhost.name.clone(),
                spec: queue,
                by: Some(self.id),
                incarnation: None,
            })
            .await?;
        self.deliveries.channel(spec.channel).options().reply_queue = Some(queue.clone());
        Ok(queue)
    }

    /// A server declares the name to learn whether the client still waits.
    pub(super) fn inspect_reply_queue(&self, name: Arc<str>) -> Result<QueueStatus> {
        if *name != *DIRECT_REPLY_TO && self.vhost.find_queue(&name).is_none() {
            return Err(Resource::queue(&self.vhost.name, &name).not_found());
        }
        Ok(QueueStatus { name, messages: 0, consumers: 1 })
    }
}
