//! A session's dealings with the residence of the name that it has claimed.

use std::sync::Arc;

use warren_message::Message;

use super::Session;
use crate::access::Right;
use crate::metadata::Command;
use crate::residence::Residence;
use crate::{Result, Share};

impl Session {
    /// The shares of the claimed name's residence, if it has one that has not expired.
    pub async fn find_residence(&mut self) -> Option<Vec<Share>> {
        let residence =
            self.residence().filter(|it| self.broker.tend_residence(&self.vhost, it))?;
        Some(residence.shares.lock().clone())
    }

    /// Ends the residence, if there is one. A will that waits in it is published.
    pub async fn end_residence(&mut self) -> Result<()> {
        let Some(residence) = self.residence() else { return Ok(()) };
        self.broker.end_residence(&self.vhost, &residence);
        self.broker.metadata_stored().await
    }

    /// Enters the residence, making it if need be, and cancels a will that waits in it. It ends
    /// `expiry_ms` after this session does, or never.
    pub async fn reside(&mut self, expiry_ms: Option<u64>) -> Result<()> {
        let (broker, is_new) = (self.broker.clone(), self.residence().is_none());
        let with_its_expiry = is_new.then(|| broker.services.store.atomically());
        if is_new {
            let (vhost, name) = self.address();
            broker.submit([Command::OpenResidence { vhost, name, incarnation: None }])?;
        }
        let position = self.residence().map(|it| it.enter(&broker.services, expiry_ms));
        drop(with_its_expiry);
        if is_new {
            broker.metadata_stored().await?;
        }
        Ok(broker.services.store.committed(position.unwrap_or_default()).await?)
    }

    /// Changes what [`Self::reside`] was told.
    pub fn change_expiry(&mut self, expiry_ms: Option<u64>) -> Result<()> {
        let Some(residence) = self.residence() else { return Ok(()) };
        self.check_expiry(&residence, expiry_ms).map(|()| residence.change_expiry(expiry_ms))
    }

    /// Takes a share in a queue, which need not exist yet, or changes its terms. Without a residence,
    /// the session gets one that ends with it.
    pub async fn take_share(&mut self, share: Share) -> Result<()> {
        self.check_queue(Right::Configure, &share.queue)?;
        if self.residence().is_none() {
            self.reside(Some(0)).await?;
        }
        let (vhost, name) = self.address();
        self.execute(Command::TakeShare { vhost, name, share }).await.map(drop)
    }

    /// Gives up a share that [`Self::take_share`] took.
    pub async fn give_up_share(&mut self, queue: Arc<str>) -> Result<()> {
        let (vhost, name) = self.address();
        self.execute(Command::GiveUpShare { vhost, name, queue }).await.map(drop)
    }

    /// Has a message published after `delay_ms`, or when the residence ends if that is sooner,
    /// unless a session enters it first. Without a residence or a delay, that is now.
    pub fn leave_will(&mut self, will: &Message, delay_ms: u64) -> Result<()> {
        let now_ms = self.broker.now_ms();
        let will = will.restamped(now_ms);
        if let Some(residence) = self.residence().filter(|_| delay_ms > 0) {
            return self
                .check_publish(&will)
                .map(|()| residence.keep_will(now_ms + delay_ms, will));
        }
        if will.is_retained() {
            self.retain(&will)?;
        }
        self.publish(will, None).map(drop)
    }

    pub(super) fn leave_residence(&mut self) {
        if let Some(residence) = self.residence() {
            residence.leave(&self.broker.services, self.ledger.take());
            self.broker.tend_residence(&self.vhost, &residence);
        }
    }

    pub(super) fn residence(&self) -> Option<Arc<Residence>> {
        self.vhost.find_residence(self.claim.as_ref()?)
    }

    fn address(&self) -> (Arc<str>, Arc<str>) {
        (self.vhost.name.clone(), self.claim.clone().unwrap_or_default())
    }
}
