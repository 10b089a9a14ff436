//! The AMQP 0-9-1 adapter.

/// The plugins of this crate.
pub const PLUGINS: [warren_net::Plugin; 0] = [];
