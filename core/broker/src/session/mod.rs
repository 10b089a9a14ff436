//! An adapter's whole view of the core.
//!
//! | Plane | Calls | Shape |
//! |---|---|---|
//! | Control | declare, bind, consume, cancel, fetch | async and fallible |
//! | Data | publish, settle, grant credit, flush | synchronous, and staged until the flush |
//! | Events | deliveries, confirms, cancellations, eviction | one batched inbox |

mod channel;
mod confirms;
mod consume;
mod control;
mod credit;
mod deliveries;
mod events;
mod inbox;
mod once;
mod publish;
mod replies;
mod residing;
mod retaining;
mod small_map;
mod streams;
mod takeover;
mod timeouts;
mod transaction;
mod unsettled;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Poll, Waker};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::access::{Account, Grant, Right};
use crate::error::Resource;
use crate::forwarder::PARKED_QUEUE;
use crate::queue::{DeleteIf, Queue};
use crate::residence::Ledger;
use crate::retained::Replays;
use crate::routing::{Refused, Stage};
use crate::stream::Feeds;
use crate::vhost::Vhost;
use crate::{Broker, ErrorKind, Identity, Result};
use confirms::Confirms;
pub use confirms::{Confirm, Token};
pub use consume::{ConsumerSpec, Fetched};
pub use control::QueueStatus;
pub use credit::CreditRecall;
use deliveries::Deliveries;
pub(crate) use deliveries::LinkId;
pub use deliveries::{Delivery, Event};
pub use inbox::Eviction;
pub(crate) use inbox::{Inbox, Notice};
pub use publish::{Refusal, Routing};
pub use replies::DIRECT_REPLY_TO;
pub(crate) use replies::is_reply_name;
use small_map::SmallMap;
pub use takeover::Takeover;
pub use timeouts::Overdue;
use timeouts::Watch;
pub use transaction::TransactionId;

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
    account: Arc<Account>,
    grant: Arc<Grant>,
    grant_generation: u64,
    inbox: Arc<Inbox>,
    /// Borrowed from the thread between a publish and the next flush.
    stage: Option<Box<Stage>>,
    has_published: bool,
    /// Something must be logged together with the staged publishes.
    has_records: bool,
    refused: Option<Box<Refused>>,
    /// It has tried to publish during an alarm.
    is_blocked: bool,
    watch: Option<Box<Watch>>,
    confirms: Confirms,
    deliveries: Deliveries,
    feeds: Option<Box<Feeds>>,
    exclusive_queues: SmallMap<Arc<str>, Arc<Queue>>,
    claim: Option<Arc<str>>,
    ledger: Option<Box<Ledger>>,
    replays: Option<Arc<Replays>>,
}

impl Broker {
    /// Opens a vhost for a user who has logged in.
    pub async fn open_session(
        self: &Arc<Self>,
        identity: Identity,
        vhost: &str,
    ) -> Result<Session> {
        let Identity { account } = identity;
        let user = &account.name;
        let vhost = self.vhost(vhost).map_err(|error| ErrorKind::NotAllowed.because(error.text))?;
        let grant_generation = self.access.generation();
        let grant = self.access.grant(user, &vhost.name).ok_or_else(|| {
            let text = format!("access to vhost '{}' refused for user '{user}'", vhost.name);
            ErrorKind::NotAllowed.because(text)
        })?;
        self.count_connection(&vhost, &account)?;
        Ok(Session {
            id: SessionId(self.sessions_opened.fetch_add(1, Ordering::Relaxed)),
            broker: self.clone(),
            vhost,
            account,
            grant,
            grant_generation,
            inbox: Arc::default(),
            stage: None,
            has_published: false,
            has_records: false,
            refused: None,
            is_blocked: false,
            watch: None,
            confirms: Confirms::default(),
            deliveries: Deliveries::default(),
            feeds: None,
            exclusive_queues: SmallMap::default(),
            claim: None,
            ledger: None,
            replays: None,
        })
    }
}

impl Session {
    /// The name of the user.
    pub fn user(&self) -> &str {
        &self.account.name
    }

    /// The name that it has claimed, or an empty one.
    pub fn claimed_name(&self) -> &str {
        self.claim.as_deref().unwrap_or_default()
    }

    /// The name of the vhost.
    pub fn vhost(&self) -> &str {
        &self.vhost.name
    }

    /// Hands all staged publishes and settlements to their queues, with one lock for each.
    #[inline]
    pub fn flush(&mut self) {
        self.flush_publishes();
        self.deliveries.flush(&self.broker);
        self.replays.take_if(|replays| !replays.advance());
    }

    /// Collects the inbox for [`Self::next_event`], and has `waker` woken when more arrives.
    #[inline]
    pub fn check_inbox(&mut self, waker: &Waker) -> Result<(), Eviction> {
        self.feeds.iter_mut().for_each(|feeds| feeds.top_up(waker));
        let signals = self.inbox.take(&mut self.deliveries.notices, Some(waker));
        if signals.has_rung {
            self.check_timeouts();
        }
        self.refresh_grant();
        self.deliveries.await_commit(signals.visible_at, &self.broker.services.store, waker);
        signals.eviction.map_or(Ok(()), Err)
    }

    /// Makes this the only session of the vhost that goes by `name`. One that holds the name is
    /// evicted, and has let go of its queues by the time this returns. A session claims once.
    async fn claim(&mut self, name: &str) {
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
        self.grant = self.grant.clone().for_client(&name);
        self.claim = Some(name);
    }

    fn check_exchange(&mut self, right: Right, name: &str) -> Result<()> {
        self.refresh_grant();
        self.grant.check(&self.account.name, right, Resource::exchange(&self.vhost.name, name))
    }

    fn check_queue(&mut self, right: Right, name: &str) -> Result<()> {
        self.refresh_grant();
        let it = Resource::queue(&self.vhost.name, name);
        if name == PARKED_QUEUE {
            return Err(ErrorKind::AccessRefused.because(format!("{it} is closed to clients")));
        }
        self.grant.check(&self.account.name, right, it)
    }

    /// A revoked right takes effect at once, for the price of one atomic load.
    #[inline]
    fn refresh_grant(&mut self) {
        let generation = self.broker.access.generation();
        if generation != self.grant_generation {
            self.grant_generation = generation;
            self.grant =
                self.broker.access.grant(&self.account.name, &self.vhost.name).unwrap_or_default();
            if let Some(name) = &self.claim {
                self.grant = self.grant.clone().for_client(name);
            }
            self.revoke_consumers();
        }
    }

    /// Ends the consumers whose queues may no longer be read, ahead of all that they are owed.
    #[cold]
    fn revoke_consumers(&mut self) {
        for (id, link) in &self.deliveries.links {
            let may_read =
                || self.grant.check(&self.account.name, Right::Read, link.queue.resource()).is_ok();
            if link.consumer.is_some() && !is_reply_name(&link.queue.spec.name) && !may_read() {
                self.deliveries.notices.push_front((LinkId(id as u32), Notice::Revoked));
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.flush();
        self.abort_all_transactions();
        self.release_channels(0..=ChannelId::MAX);
        self.stop_watching();
        for queue in &std::mem::take(&mut self.exclusive_queues).into_values() {
            self.broker.discard_queue(queue, DeleteIf::default());
        }
        self.replays.take().inspect(Replays::orphan);
        self.leave_residence();
        self.broker.release_connection(&self.vhost, &self.account);
        if let Some(name) = &self.claim {
            self.vhost.claims.lock().remove(name);
            self.inbox.wake_successors();
        }
    }
}

/// A name that cannot be guessed, in RabbitMQ's form.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}-{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 16]>()))
}
