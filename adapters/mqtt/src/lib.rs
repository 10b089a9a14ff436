//! The MQTT adapter.

/// The plugins of this crate.
pub const PLUGINS: [warren_net::Plugin; 0] = [];
