//! Taking a client id over, and discarding or resuming what its last holder left.

use warren_broker::{Result, Session, Share, Takeover};
use warren_config::Mqtt;
use warren_message::table::TableBuf;

use super::groups::Group;
use super::{Source, Subscriptions, exists, names};

impl Subscriptions {
    /// Tells whether a session was resumed. The new one ends `expiry_ms` after the connection.
    pub(crate) async fn open(
        &mut self,
        (client_id, clean_start): (&str, bool),
        expiry_ms: Option<u64>,
        session: &mut Session,
        settings: &Mqtt,
    ) -> Result<bool> {
        let own_queues = &Source::OWN.map(|it| names::own_queue(client_id, it.qos() as u8));
        session
            .take_over(Takeover { name: client_id, own_queues, resumes: !clean_start, expiry_ms })
            .await?;
        self.lasts = expiry_ms != Some(0);
        let residence = session.find_residence().await;
        let shares = residence.as_deref().unwrap_or_default();
        // Looking needs no permission, so a client that only publishes needs none on queues.
        let (mut own, mut groups) = (Vec::new(), Vec::new());
        for (source, queue) in Source::OWN.into_iter().zip(own_queues.clone()) {
            if exists(&queue, session).await? {
                own.push((source, queue));
            }
        }
        for (share, group) in shares.iter().filter_map(|it| Some((it, Group::of(it)?))) {
            groups.extend(exists(&share.queue, session).await?.then_some(group));
        }
        // A client whose queues were all deleted must learn that it has to subscribe again.
        let is_present =
            !own.is_empty() || !groups.is_empty() || (residence.is_some() && shares.is_empty());
        if clean_start || !is_present {
            for (_, queue) in own {
                session.delete_queue(&queue, false, false).await?;
            }
            session.end_residence().await?;
            if self.lasts {
                session.reside(expiry_ms).await?;
            }
            return Ok(false);
        }

        for (source, _) in &own {
            self.consume_own(*source, session).await?;
        }
        for group in groups {
            self.consume_group(group, session).await?;
        }
        self.load_roster(false, session, settings).await?;
        session.reside(expiry_ms).await?;
        // Queues that came with definitions belong to the session from now on.
        for (_, queue) in
            own.into_iter().filter(|(_, queue)| shares.iter().all(|it| it.queue != *queue))
        {
            session.take_share(Share { queue, terms: TableBuf::default() }).await?;
        }
        Ok(true)
    }
}
