//! AMQP 1.0's type system and message format, read in place.
//!
//! A message of [`crate::Format::Amqp10`] keeps its sections as they arrived. The contents of its
//! data sections are cut out of the metadata and joined as the body, which is what every other
//! protocol sees. A value or sequence body stays encoded, with any footer behind it.

pub mod address;
mod encoder;
mod guard;
mod sections;
mod value;

pub use encoder::Encoder;
pub use guard::{MAX_DEPTH, check};
pub use sections::{Head, Header, Property, Sections, descriptor};
pub(crate) use sections::{body_value, is_encoded_body};
pub use value::{Described, Items, Value};

use crate::wire::Malformed;

/// Bytes that are not what AMQP 1.0 allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// A length is wrong.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// A constructor that the specification does not define.
    #[error("a value has the unknown type {0:#04x}")]
    UnknownType(u8),
    /// Values pass [`MAX_DEPTH`].
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// A count that the bytes behind it do not bear out.
    #[error("a list, map or array has an impossible count")]
    Count,
    /// Something else stands where a section should.
    #[error("a message section is unknown, repeated, out of order or of the wrong type")]
    Section,
    /// A message must have one.
    #[error("the message has no body section")]
    NoBody,
}
