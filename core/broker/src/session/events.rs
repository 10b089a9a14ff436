//! The events of a session's channels and consumers.

use super::{ChannelId, ConsumerSpec, LinkId, Session, is_reply_name};
use crate::Credit;
use crate::events::Fields;

impl Session {
    /// Stands for the Erlang process by which RabbitMQ's events name a connection or a channel.
    pub(crate) fn pid(&self, channel: Option<ChannelId>) -> String {
        let part = channel.map_or(0, |it| u32::from(it) + 1);
        format!("<{}.0.{}.{part}>", self.broker.config.node_name, self.id.0)
    }

    pub(crate) fn announce_channel(&mut self, channel: ChannelId, number: u16, connection: &str) {
        self.deliveries.channel(channel).is_announced = true;
        self.broker.announce("channel.created", |it| {
            it.object(self.vhost(), &format!("{connection} ({number})"))
                .text("pid", &self.pid(Some(channel)))
                .text("connection", &self.pid(None))
                .number("number", number)
                .text("user", self.user())
                .by(self.user())
        });
    }

    pub(super) fn announce_channel_closed(&self, channel: ChannelId, consumers: usize) {
        self.broker.announce("channel.closed", |it| {
            it.text("pid", &self.pid(Some(channel)))
                .number("consumer_count", consumers)
                .by(self.user())
        });
    }

    pub(super) fn announce_consumer(&self, id: LinkId, spec: &ConsumerSpec<'_>) {
        self.announce_link("consumer.created", id, |it| {
            let prefetch = if let Credit::Prefetch(count) = spec.credit { count } else { 0 };
            it.flag("exclusive", spec.exclusive)
                .flag("ack_required", !spec.settles_itself)
                .number("prefetch_count", prefetch)
                .terms("arguments", spec.arguments)
        });
    }

    pub(super) fn announce_consumer_deleted(&self, id: LinkId) {
        self.announce_link("consumer.deleted", id, |it| it);
    }

    /// The name of a reply queue is its owner's secret.
    fn announce_link(&self, key: &str, id: LinkId, describe: impl FnOnce(Fields) -> Fields) {
        let link = &self.deliveries.links[id.0 as usize];
        if !is_reply_name(&link.queue.spec.name) {
            self.broker.announce(key, |it| {
                describe(it)
                    .text("consumer_tag", &link.consumer_tag)
                    .text("channel", &self.pid(Some(link.channel)))
                    .text("queue", &link.queue.spec.name)
                    .text("vhost", self.vhost())
                    .by(self.user())
            });
        }
    }
}
