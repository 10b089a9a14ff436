//! Who may take a name over. A name belongs to no user, so the rights on its queues decide.

use std::sync::Arc;

use super::Session;
use crate::Result;
use crate::access::Right;
use crate::queue::Queue;
use crate::residence::Residence;

/// What a session means to do with a name, and with all that goes by it.
#[derive(Clone, Copy)]
pub struct Takeover<'a> {
    /// Such as a device's client id.
    pub name: &'a str,
    /// The queues that go with the name even if its residence has no share in them.
    pub own_queues: &'a [Arc<str>],
    /// Whether it consumes from the queues. Otherwise it discards them.
    pub resumes: bool,
    /// How long the residence is to outlast the session. `None` is for ever.
    pub expiry_ms: Option<u64>,
}

impl Session {
    /// Claims a name, and evicts its holder only if this user has the rights for what follows.
    pub async fn take_over(&mut self, takeover: Takeover<'_>) -> Result<()> {
        self.check_takeover(takeover)?;
        self.claim(takeover.name).await;
        // The holder may have subscribed to more before it left.
        self.check_takeover(takeover)
    }

    /// To bring the end of a residence forward is to delete its queues.
    pub(super) fn check_expiry(
        &mut self,
        residence: &Residence,
        expiry_ms: Option<u64>,
    ) -> Result<()> {
        if expiry_ms.unwrap_or(u64::MAX) >= residence.expiry_ms().unwrap_or(u64::MAX) {
            return Ok(());
        }
        let queues = self.shared_queues(residence);
        queues.iter().try_for_each(|queue| self.check_queue(Right::Configure, &queue.spec.name))
    }

    fn check_takeover(&mut self, takeover: Takeover<'_>) -> Result<()> {
        let Takeover { name, own_queues, resumes, expiry_ms } = takeover;
        let (mut shared, mut is_discarded) = (Vec::new(), !resumes);
        if let Some(residence) = self.vhost.find_residence(name) {
            self.check_expiry(&residence, expiry_ms)?;
            shared = self.shared_queues(&residence);
            is_discarded |= residence.expiry_ms() == Some(0);
        }
        let own: Vec<_> = own_queues.iter().filter_map(|it| self.vhost.find_queue(it)).collect();
        let mut resumed = Vec::new();
        for queue in own.iter().chain(&shared) {
            if is_discarded || queue.spec.exclusive {
                self.check_queue(Right::Configure, &queue.spec.name)?;
            } else {
                self.check_queue(Right::Read, &queue.spec.name)?;
                resumed.push(queue);
            }
        }
        self.check_topics(name, &resumed)
    }

    /// Whoever resumes a subscription must be allowed to make it.
    fn check_topics(&self, name: &str, queues: &[&Arc<Queue>]) -> Result<()> {
        if queues.is_empty() || self.grant.topics.is_empty() {
            return Ok(());
        }
        let grant = self.grant.clone().for_client(name);
        queues.iter().flat_map(|queue| queue.inbound.lock().to_vec()).try_for_each(|binding| {
            let rule = grant.topic_rule(&binding.source);
            rule.map_or(Ok(()), |rule| rule.check(Right::Read, &binding.key))
        })
    }

    fn shared_queues(&self, residence: &Residence) -> Vec<Arc<Queue>> {
        let shares = residence.shares.lock().clone();
        shares.iter().filter_map(|share| self.vhost.find_queue(&share.queue)).collect()
    }
}
