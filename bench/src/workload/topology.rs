//! Queues and exchanges that last for one run.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;

use crate::client::amqp::{Argument, Connection};

/// A short name that no other run uses, in this process or one beside it. Its length is fixed,
/// because names are much of a small message's size on the wire.
pub fn unique_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("b{:06x}{:05x}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Deletes what it has declared when it is dropped, and so leaves a running broker as it was.
pub struct Topology {
    pub connection: Connection,
    queues: Vec<String>,
    exchanges: Vec<String>,
}

impl Topology {
    pub fn new(connection: Connection) -> Self {
        Self { connection, queues: Vec::new(), exchanges: Vec::new() }
    }

    pub fn transient_queue(&mut self) -> Result<String> {
        self.queue(false)
    }

    pub fn queue(&mut self, durable: bool) -> Result<String> {
        self.queue_with(durable, &[])
    }

    pub fn queue_with(&mut self, durable: bool, arguments: &[(&str, Argument)]) -> Result<String> {
        let name = unique_name();
        self.connection.declare_queue(&name, durable, arguments)?;
        self.queues.push(name.clone());
        Ok(name)
    }

    pub fn exchange(&mut self, kind: &str) -> Result<String> {
        let name = unique_name();
        self.connection.declare_exchange(&name, kind)?;
        self.exchanges.push(name.clone());
        Ok(name)
    }

    /// A transient queue that is bound to `exchange` with `key`.
    pub fn bound_queue(&mut self, exchange: &str, key: &str) -> Result<String> {
        let queue = self.transient_queue()?;
        self.connection.bind(&queue, exchange, key, &[])?;
        Ok(queue)
    }

    fn delete_all(&mut self) -> Result<()> {
        self.exchanges.iter().try_for_each(|name| self.connection.delete_exchange(name))?;
        self.queues.iter().try_for_each(|name| self.connection.delete_queue(name))
    }
}

impl Drop for Topology {
    fn drop(&mut self) {
        if let Err(error) = self.delete_all() {
            eprintln!("cannot delete a workload's queues and exchanges: {error:#}");
        }
    }
}
