//! Vhosts, access, exchanges, routing and queues: the one API that all else calls.
//!
//! An adapter sees the broker through a [`Session`], and tools see it through [`admin`]. Neither
//! names a protocol or says where a queue lives.
//!
//! # Lock order
//!
//! 1. the metadata lock, for a whole command
//! 2. a vhost's maps, the users, or an exchange's bindings (one at a time)
//! 3. a session's replays, then the retained messages; or one residence
//! 4. one queue
//! 5. leaves: an inbox, the timers, the cache's list of queues, the store

mod access;
pub mod admin;
mod alarms;
mod arguments;
mod broker;
mod cache;
mod clock;
mod dead_letter;
mod deduplication;
mod drops;
mod equivalence;
mod error;
mod events;
mod exchange;
mod forwarder;
mod housekeeper;
mod journal;
mod limits;
mod metadata;
mod policy;
mod queue;
mod residence;
mod retained;
mod routing;
mod session;
pub mod stream;
#[cfg(test)]
mod tests;
mod timers;
mod vhost;

pub use access::{Credentials, Identity, Locality, Scram};
pub use arguments::{ArgumentType, queue_arguments};
pub use broker::{Broker, OpenError};
pub use clock::{Clock, SystemClock};
pub use error::{Error, ErrorKind, Result};
pub use events::Chronicle;
pub use exchange::{BindingSpec, Destination, ExchangeSpec, exchange_plugins};
pub use limits::ChannelPermit;
pub use queue::{Credit, Outcome, QueueKind, QueueSpec};
pub use residence::{KeptDelivery, Share};
pub use session::{
    ChannelId, Confirm, ConsumerSpec, CreditRecall, DIRECT_REPLY_TO, Delivery, Event, Eviction,
    Fetched, Overdue, QueueStatus, Refusal, Routing, Session, Takeover, Token, TransactionId,
    unique_name,
};

/// The RabbitMQ release whose behaviour warren follows. Several clients switch features off unless
/// the server reports it.
pub const RABBITMQ_VERSION: &str = "4.2.5";

/// warren's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
