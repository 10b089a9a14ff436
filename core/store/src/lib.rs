//! The shared log, queue segments and the metadata checkpoint.
//!
//! The store keeps two things: *lanes*, which are numbered sequences of messages, and *facts*,
//! which are keys and values that are read back only at boot. Every change is appended to one
//! log. Three threads do all the I/O:
//!
//! - the **writer** commits the log in groups, and indexes what it has synced;
//! - the **keeper** moves what is still alive in a full log to segments, and recycles the log;
//! - the **pager** reads messages back, and spills those that were never logged.
//!
//! [Streams](stream) keep files of their own, which the writer commits along with the log.
//!
//! No call on a [`Store`] waits for the disk. Its locks are leaves: a caller may hold its own.

mod block;
mod checkpoint;
mod data_dir;
pub mod disk;
mod error;
mod files;
mod gate;
mod index;
mod log;
mod pager;
mod payload;
mod recovery;
mod spill;
mod store;
pub mod stream;
#[cfg(test)]
mod tests;

pub use data_dir::DataDir;
pub use error::StoreError;
pub use gate::Gate;
pub use log::{AtomicSection, Position};
pub use pager::{LoadRequest, Loaded};
pub use recovery::{Recovered, RecoveredLane};
pub use store::{Options, Store};

use serde::{Deserialize, Serialize};

/// The version of every file that the store writes.
pub const FORMAT_VERSION: u32 = 1;

/// Names a sequence of messages. A queue may keep several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane {
    /// The incarnation of the queue.
    pub queue: u64,
    /// Which of the queue's lanes it is.
    pub part: u64,
}
