//! Retaining messages, and having them replayed.

use std::future::poll_fn;
use std::sync::Arc;

use warren_message::Message;
use warren_message::table::Table;

use super::Session;
use crate::Result;
use crate::retained::Replays;

impl Session {
    /// Makes a message its topic's retained one, or clears the topic if the body is empty. Publish
    /// it next: that confirm then waits for this too.
    pub fn retain(&mut self, message: &Message) -> Result<()> {
        if self.deliveries.must_go_first {
            self.flush();
        }
        self.check_publish(message)?;
        self.broker.retained(&self.vhost)?.put(message);
        if let Some(stage) = &mut self.stage {
            // A subscriber that is too early for a replay of it must be found by its route.
            stage.forget_route();
            (stage.has_retained, self.has_records) = (true, true);
        }
        Ok(())
    }

    /// Has a queue that this session consumes from fed with the retained messages that match
    /// `filter`, each with these annotations. The first slice is there when this returns.
    pub async fn replay_retained(
        &mut self,
        queue: &str,
        filter: &[u8],
        annotations: Table<'_>,
    ) -> Result<()> {
        let Some(retained) = self.vhost.retained.get().cloned() else { return Ok(()) };
        let queue = self.readable_queue(queue)?;
        let new = || Arc::new(Replays::new(retained, self.inbox.clone()));
        let replays = self.replays.get_or_insert_with(new).clone();
        let read = || poll_fn(|context| replays.poll_read(context.waker()));
        replays.stop(filter);
        read().await;
        replays.add(queue, filter, annotations.into());
        replays.advance();
        read().await;
        Ok(())
    }

    /// Ends the replay for a filter, if one is under way.
    pub fn stop_replay(&mut self, filter: &[u8]) {
        self.replays.iter().for_each(|replays| replays.stop(filter));
    }
}
