//! How many connections and channels a node, a vhost and a user have, held to their limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::access::Account;
use crate::vhost::Vhost;
use crate::{Broker, ErrorKind, Result};

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

/// One of the limits that something counts against, and how to say that it is reached.
type Claim<'a> = (&'a Counter, Option<u64>, &'a dyn Fn(u64) -> String);

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn release(&self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }

    /// Takes one of each, or none.
    fn take_all(claims: &[Claim<'_>]) -> Result<()> {
        for (taken, (counter, limit, refusal)) in claims.iter().enumerate() {
            let next = |count| limit.is_none_or(|limit| count < limit).then_some(count + 1);
            if counter.0.try_update(Ordering::Relaxed, Ordering::Relaxed, next).is_err() {
                claims[..taken].iter().for_each(|(counter, ..)| counter.release());
                return Err(ErrorKind::NotAllowed.because(refusal(limit.unwrap_or_default())));
            }
        }
        Ok(())
    }
}

/// A channel's place within the limits, which it gives back when it is dropped.
pub struct ChannelPermit {
    broker: Arc<Broker>,
    account: Arc<Account>,
}

impl Drop for ChannelPermit {
    fn drop(&mut self) {
        self.broker.channels.release();
        self.account.channels.release();
    }
}

impl Broker {
    pub(crate) fn count_connection(&self, vhost: &Vhost, account: &Account) -> Result<()> {
        let (user, name) = (&account.name, &vhost.name);
        let limits = [vhost.limits(), self.access.limits(user)].map(|limits| limits.connections);
        Counter::take_all(&[
            (&self.connections, self.config.limits.connections, &|limit| {
                format!("connection refused: node connection limit ({limit}) is reached")
            }),
            (&vhost.connections, limits[0], &|limit| {
                format!(
                    "access to vhost '{name}' refused for user '{user}': connection limit ({limit}) is reached"
                )
            }),
            (&account.connections, limits[1], &|limit| {
                format!(
                    "connection refused for user '{user}': user connection limit ({limit}) is reached"
                )
            }),
        ])
    }

    pub(crate) fn release_connection(&self, vhost: &Vhost, account: &Account) {
        [&self.connections, &vhost.connections, &account.connections]
            .into_iter()
            .for_each(Counter::release);
    }

    pub(crate) fn count_channel(self: &Arc<Self>, account: &Arc<Account>) -> Result<ChannelPermit> {
        let (user, node) = (&account.name, &self.config.node_name);
        Counter::take_all(&[
            (&account.channels, self.access.limits(user).channels, &|limit| {
                format!(
                    "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({limit})"
                )
            }),
            (&self.channels, self.config.limits.channels, &|limit| {
                format!(
                    "number of channels opened on node '{node}' has reached the maximum allowed limit of ({limit})"
                )
            }),
        ])?;
        Ok(ChannelPermit { broker: self.clone(), account: account.clone() })
    }
}
