//! AMQP 1.0's filter expressions. Property filters and SQL become the same kind of tree.

mod expression;
mod lexer;
mod parser;
mod pattern;
#[cfg(test)]
mod tests;

use warren_message::amqp10::{Head, Items, Property, Value};

use crate::{Error, ErrorKind, Result};
use expression::{Comparison, Datum, Expression, Field, Scope};
use pattern::Pattern;

const MAX_FIELDS: u32 = 16;

/// As SQL names them. Property filters have hyphens for the underscores.
const PROPERTIES: [(&str, Property); Property::COUNT] = [
    ("message_id", Property::MessageId),
    ("user_id", Property::UserId),
    ("to", Property::To),
    ("subject", Property::Subject),
    ("reply_to", Property::ReplyTo),
    ("correlation_id", Property::CorrelationId),
    ("content_type", Property::ContentType),
    ("content_encoding", Property::ContentEncoding),
    ("absolute_expiry_time", Property::AbsoluteExpiryTime),
    ("creation_time", Property::CreationTime),
    ("group_id", Property::GroupId),
    ("group_sequence", Property::GroupSequence),
    ("reply_to_group_id", Property::ReplyToGroupId),
];

/// A condition on a message.
#[derive(Debug)]
pub struct Filter(Vec<Expression>);

impl Filter {
    /// An expression such as `region = 'emea' AND p.subject LIKE 'order.%'`.
    pub fn sql(text: &str) -> Result<Self> {
        let expression = lexer::tokens(text).and_then(|tokens| parser::parse(&tokens));
        expression.map(|it| Self(vec![it])).map_err(invalid)
    }

    /// The values that fields of the properties section must have.
    pub fn properties(map: Items<'_>) -> Result<Self> {
        Self::of_map(map, |name| property(&name.replace('-', "_")).map(Field::Property))
    }

    /// The values that application properties must have. A null stands for any.
    pub fn application_properties(map: Items<'_>) -> Result<Self> {
        Self::of_map(map, |name| Some(Field::Application(name.into())))
    }

    pub(super) fn matches(&self, head: &Head<'_>, now_ms: u64) -> bool {
        self.0.iter().all(|it| it.evaluate(&Scope { head, now_ms }) == Datum::Bool(true))
    }

    fn of_map(map: Items<'_>, field: impl Fn(&str) -> Option<Field>) -> Result<Self> {
        if !(1..=MAX_FIELDS).contains(&(map.remaining() / 2)) {
            return Err(invalid(format!("it must have 1 to {MAX_FIELDS} fields")));
        }
        let conditions = map.pairs().map(|(name, value)| {
            let name = name.as_str().unwrap_or_default();
            condition(field(name).ok_or_else(|| format!("there is no field '{name}'"))?, value)
        });
        conditions.collect::<Result<_, _>>().map(Self).map_err(invalid)
    }
}

fn condition(field: Field, value: Value<'_>) -> Result<Expression, String> {
    let wanted = match value {
        Value::Null => return Ok(Expression::Has(field)),
        Value::String([b'&', escaped @ ..]) if escaped.starts_with(b"&") => {
            Datum::Bytes(escaped.into())
        }
        Value::String([b'&', modified @ ..]) => {
            let pattern = match modified.split_at_checked(2) {
                Some((b"p:", prefix)) => Pattern::prefix(prefix),
                Some((b"s:", suffix)) => Pattern::suffix(suffix),
                _ => return Err("a string may start with &p:, &s: or &&, and no other &".into()),
            };
            return Ok(Expression::Like(Expression::Field(field).into(), pattern));
        }
        _ => Datum::of(value),
    };
    let (field, wanted) = (Expression::Field(field), Expression::Literal(wanted.into_owned()));
    Ok(Expression::Compare(Comparison::Equal, [field, wanted].into()))
}

fn property(name: &str) -> Option<Property> {
    PROPERTIES.iter().find(|(known, _)| *known == name).map(|(_, property)| *property)
}

fn invalid(reason: String) -> Error {
    ErrorKind::PreconditionFailed.because(format!("invalid filter: {reason}"))
}
