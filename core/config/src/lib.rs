//! RabbitMQ's configuration files, environment and definitions, read into plain settings.
//!
//! No setting is accepted and then silently not honoured: it takes effect, leaves a warning, or,
//! where ignoring it would weaken security or durability, is an error.

mod access;
mod config;
mod definitions;
mod environment;
mod error;
mod protocols;

pub use access::{Access, AnonymousLogin, HashAlgorithm, Permissions};
pub use config::{Config, LogLevel, Storage};
pub use definitions::{
    Binding, Definitions, DestinationType, Exchange, Permission, Queue, Secret, User, Vhost,
};
pub use environment::{Environment, data_dir};
pub use error::ConfigError;
pub use protocols::{Amqp, ListenAddress, Listeners, Mqtt, Stomp, TcpOptions, WebStomp};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
