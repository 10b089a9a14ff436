//! The message, its metadata encodings and conversion among them.
//!
//! A [`Message`] keeps its metadata in the encoding in which it arrived. Delivery over the same
//! protocol copies those bytes; another protocol asks [`convert`] for its own view.

pub mod amqp10;
pub mod convert;
mod message;
pub mod mqtt;
mod properties;
mod shared_bytes;
pub mod table;
pub mod topic;
pub mod wire;

pub use message::{Envelope, Format, Message, MessageBuilder};
pub use properties::{InvalidProperty, MAX_TIME_TO_LIVE_MS, Properties};
