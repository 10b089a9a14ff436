//! The states of a delivery.

use warren_message::amqp10::{self, Encoder, Items, Value};
use warren_message::wire::Reader;

use super::{Fields, code, composite};
use crate::fault::{Fault, INVALID_FIELD};

/// What a receiver has decided about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Accepted,
    Rejected,
    Released,
    Modified { failed: bool, undeliverable: bool },
}

impl Outcome {
    #[inline]
    pub(crate) fn put(self, encoder: &mut Encoder<'_>) {
        match self {
            Self::Accepted => encoder.described(code::ACCEPTED).fields(&[]),
            Self::Rejected => encoder.described(code::REJECTED).fields(&[]),
            Self::Released => encoder.described(code::RELEASED).fields(&[]),
            Self::Modified { failed, undeliverable } => {
                let fields = [Value::Bool(failed), Value::Bool(undeliverable)];
                encoder.described(code::MODIFIED).fields(&fields);
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct State<'a> {
    pub(crate) outcome: Option<Outcome>,
    /// Those of `modified`. They have passed the guard.
    pub(crate) annotations: Items<'a>,
    /// The transaction in which the outcome takes effect.
    pub(crate) transaction: Option<&'a [u8]>,
}

impl<'a> State<'a> {
    #[inline]
    pub(crate) fn read(value: Value<'a>) -> Result<Self, Fault> {
        match composite(value) {
            Some((code::ACCEPTED, _)) => Ok(Outcome::Accepted.into()),
            Some((code::TRANSACTIONAL_STATE, fields)) => {
                let mut fields = Fields(fields);
                let transaction = Some(fields.binary("txn-id")?);
                Ok(Self { transaction, ..Self::read_outcome(fields.any()?)? })
            }
            _ => Self::read_outcome(value),
        }
    }

    fn read_outcome(value: Value<'a>) -> Result<Self, Fault> {
        Ok(match (composite(value), value) {
            (Some((code::RECEIVED, _)), _) | (_, Value::Null) => Self::default(),
            (Some((code::ACCEPTED, _)), _) => Outcome::Accepted.into(),
            (Some((code::REJECTED, _)), _) => Outcome::Rejected.into(),
            (Some((code::RELEASED, _)), _) => Outcome::Released.into(),
            (Some((code::MODIFIED, fields)), _) => {
                let mut fields = Fields(fields);
                let failed = fields.flag("delivery-failed")?;
                let undeliverable = fields.flag("undeliverable-here")?;
                let mut state = Self::from(Outcome::Modified { failed, undeliverable });
                if let Some(encoded) = fields.0.next_encoded()
                    && let Value::Map(map) = amqp10::check(&mut Reader(encoded))?
                {
                    state.annotations = map;
                }
                state
            }
            _ => return Err(INVALID_FIELD.because("a delivery has a state that is not known")),
        })
    }
}

impl From<Outcome> for State<'_> {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..Self::default() }
    }
}
