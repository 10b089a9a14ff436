//! An adapter's whole view of the core.
//!
//! | Plane | Calls | Shape |
//! |---|---|---|
//! | Control | declare, bind, consume, cancel, fetch | async and fallible |
//! | Data | publish, settle, grant credit, flush | synchronous, and staged until the flush |
//! | Events | deliveries, confirms, cancellations, eviction | one batched inbox |

mod confirms;
mod consume;
mod control;
mod deliveries;
mod inbox;
mod publish;
mod stage;
mod unsettled;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::access::{Grant, Right};
use crate::error::Resource;
use crate::metadata::Command;
use crate::queue::DeleteIf;
use crate::vhost::Vhost;
use crate::{Broker, ErrorKind, Identity, Result};
use confirms::Confirms;
pub use confirms::{Confirm, Token};
pub use consume::{ConsumerSpec, Fetched};
pub use control::QueueStatus;
use deliveries::Deliveries;
pub(crate) use deliveries::LinkId;
pub use deliveries::{Delivery, Event};
pub use inbox::Eviction;
pub(crate) use inbox::{Inbox, Notice};
pub use publish::Routing;
use stage::Stage;

/// A scope within a session, numbered by the adapter from zero up. It counts its deliveries from
/// one, and closing it returns those that are unsettled. It needs no opening.
pub type ChannelId = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SessionId(u64);

/// One user's connection to one vhost. Dropping it, also in a panic, returns its unsettled
/// messages and deletes its exclusive queues.
pub struct Session {
    id: SessionId,
    broker: Arc<Broker>,
    vhost: Arc<Vhost>,
    user: Arc<str>,
    grant: Arc<Grant>,
    grant_generation: u64,
    inbox: Arc<Inbox>,
    /// Borrowed from the thread between a publish and the next flush.
    stage: Option<Box<Stage>>,
    has_published: bool,
    confirms: Confirms,
    deliveries: Deliveries,
    /// Names and incarnations.
    exclusive_queues: HashMap<Arc<str>, u64>,
    claim: Option<Arc<str>>,
}

impl Broker {
    /// Opens a vhost for a user who has logged in.
    pub async fn open_session(
        self: &Arc<Self>,
        identity: Identity,
        vhost: &str,
    ) -> Result<Session> {
        let Identity { user } = identity;
        let vhost = self.vhost(vhost).map_err(|error| ErrorKind::NotAllowed.because(error.text))?;
        let grant_generation = self.access.generation();
        let grant = self.access.grant(&user, &vhost.name).ok_or_else(|| {
            let text = format!("access to vhost '{}' refused for user '{user}'", vhost.name);
            ErrorKind::NotAllowed.because(text)
        })?;
        Ok(Session {
            id: SessionId(self.sessions_opened.fetch_add(1, Ordering::Relaxed)),
            broker: self.clone(),
            vhost,
            user,
            grant,
            grant_generation,
            inbox: Arc::default(),
            stage: None,
            has_published: false,
            confirms: Confirms::default(),
            deliveries: Deliveries::default(),
            exclusive_queues: HashMap::default(),
            claim: None,
        })
    }
}

impl Session {
    /// The name of the user.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The name of the vhost.
    pub fn vhost(&self) -> &str {
        &self.vhost.name
    }

    /// Hands all staged publishes and settlements to their queues, with one lock for each.
    #[inline]
    pub fn flush(&mut self) {
        self.flush_publishes();
        self.deliveries.flush();
    }

    /// Collects the inbox for [`Self::next_event`], and has `waker` woken when more arrives.
    #[inline]
    pub fn check_inbox(&mut self, waker: &Waker) -> Result<(), Eviction> {
        self.inbox.take(&mut self.deliveries.notices, Some(waker)).map_or(Ok(()), Err)
    }

    /// Makes this the only session of the vhost that goes by `name`. One that holds the name is
    /// evicted, and has let go of its queues by the time this returns. A session claims once.
    pub async fn claim(&mut self, name: &str) {
        debug_assert!(self.claim.is_none());
        let name = Arc::<str>::from(name);
        std::future::poll_fn(|context| {
            let mut claims = self.vhost.claims.lock();
            if let Some(holder) = claims.get(&name) {
                holder.evict(Eviction::TakenOver, context.waker());
                return Poll::Pending;
            }
            claims.insert(name.clone(), self.inbox.clone());
            Poll::Ready(())
        })
        .await;
        self.claim = Some(name);
    }

    fn check_exchange(&mut self, right: Right, name: &str) -> Result<()> {
        self.refresh_grant();
        self.grant.check(&self.user, right, Resource::exchange(&self.vhost.name, name))
    }

    fn check_queue(&mut self, right: Right, name: &str) -> Result<()> {
        self.refresh_grant();
        self.grant.check(&self.user, right, Resource::queue(&self.vhost.name, name))
    }

    /// A revoked right takes effect at once, for the price of one atomic load.
    #[inline]
    fn refresh_grant(&mut self) {
        let generation = self.broker.access.generation();
        if generation != self.grant_generation {
            self.grant_generation = generation;
            self.grant = self.broker.access.grant(&self.user, &self.vhost.name).unwrap_or_default();
        }
    }

    /// Deletes one incarnation of a queue on the broker's own behalf.
    fn discard_queue(&self, name: Arc<str>, incarnation: u64, only_if: DeleteIf) {
        let (vhost, incarnation) = (self.vhost.name.clone(), Some(incarnation));
        // It fails only if the queue is in use again, and then it should stay.
        self.broker
            .submit([Command::DeleteQueue { vhost, name, by: None, incarnation, only_if }])
            .ok();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.flush();
        self.release_channels(|_| true);
        for (name, incarnation) in std::mem::take(&mut self.exclusive_queues) {
            self.discard_queue(name, incarnation, DeleteIf::default());
        }
        if let Some(name) = &self.claim {
            self.vhost.claims.lock().remove(name);
            self.inbox.wake_successors();
        }
        self.broker.sessions_closed.fetch_add(1, Ordering::Relaxed);
    }
}

/// A name that cannot be guessed, in RabbitMQ's form.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}-{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 16]>()))
}
