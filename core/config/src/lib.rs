//! RabbitMQ's configuration files, environment and definitions, read into plain settings.
//!
//! No setting is accepted and then silently not honoured: it takes effect, leaves a warning, or,
//! where ignoring it would weaken security or durability, is an error.
//!
//! `load` finds the files, `conf` turns their lines into settings, and the table in `keys` says
//! what each setting does to the [`Config`].

mod access;
mod alarms;
mod conf;
mod config;
mod definitions;
mod environment;
mod erlang;
mod error;
mod keys;
mod limits;
mod listen;
mod load;
mod policy;
mod protocols;
mod queues;
mod regex;
mod text;
mod tls;
mod units;

pub use access::{Access, AnonymousLogin, HashAlgorithm, Mechanism, Permissions};
pub use alarms::{Alarms, Threshold};
pub use config::{Config, LogLevel, Storage};
pub use definitions::{
    Binding, Definitions, DestinationType, Exchange, Permission, Queue, Secret, TopicPermission,
    User, Vhost, VhostMetadata, VhostPolicy,
};
pub use environment::{Environment, data_dir};
pub use error::ConfigError;
pub use keys::key_reference;
pub use limits::{Limits, NodeLimits, VhostDefault};
pub use listen::{Listen, ListenAddress, Listeners, TcpOptions};
pub use policy::{ApplyTo, DefaultPolicy, Policy};
pub use protocols::{Advertised, Amqp, Mqtt, Stomp, Stream, WebStomp, WebTunnel};
pub use queues::{QueueType, Queues};
pub use regex::compile_regex;
pub use tls::{CertificateField, CrlCheck, KeyPassword, SanType, Tls};
pub use units::parse_bytes;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const GIB: usize = 1024 * MIB;
