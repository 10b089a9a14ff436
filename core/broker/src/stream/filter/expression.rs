//! A filter's tree, and its value for a message. Logic has three values, as in SQL.

use std::borrow::Cow;
use std::cmp::Ordering;

use warren_message::amqp10::{Head, Property, Value};

use super::pattern::Pattern;

const DEFAULT_PRIORITY: u8 = 4;

#[derive(Debug)]
pub(super) enum Expression {
    Literal(Datum<'static>),
    Field(Field),
    /// Whether the field is there at all.
    Has(Field),
    Now,
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Compare(Comparison, Box<[Self; 2]>),
    /// One of `+ - * / %`.
    Calculate(char, Box<[Self; 2]>),
    In(Box<Self>, Vec<Self>),
    IsNull(Box<Self>),
    Like(Box<Self>, Pattern),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Field {
    Priority,
    Property(Property),
    Application(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Datum<'a> {
    Unknown,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// Strings, symbols and binaries are all alike.
    Bytes(Cow<'a, [u8]>),
}

pub(super) struct Scope<'a> {
    pub(super) head: &'a Head<'a>,
    pub(super) now_ms: u64,
}

impl Expression {
    pub(super) fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Datum<'a> {
        let both = |pair: &'a [Self; 2]| pair.each_ref().map(|it| it.evaluate(scope));
        match self {
            Self::Literal(Datum::Bytes(bytes)) => Datum::Bytes(Cow::Borrowed(bytes)),
            Self::Literal(datum) => datum.clone(),
            Self::Field(field) => field.read(scope.head).map_or(Datum::Unknown, Datum::of),
            Self::Has(field) => Datum::Bool(field.read(scope.head).is_some()),
            Self::Now => Datum::Integer(scope.now_ms.into()),
            Self::Not(inner) => Datum::from(inner.evaluate(scope).truth().map(|it| !it)),
            Self::And(pair) => decided_by(false, both(pair)),
            Self::Or(pair) => decided_by(true, both(pair)),
            Self::Compare(comparison, pair) => comparison.of(both(pair)),
            Self::Calculate(operator, pair) => {
                calculate(*operator, both(pair)).unwrap_or(Datum::Unknown)
            }
            Self::In(inner, list) => match inner.evaluate(scope) {
                Datum::Unknown => Datum::Unknown,
                value => Datum::Bool(list.iter().any(|it| it.evaluate(scope).equals(&value))),
            },
            Self::IsNull(inner) => Datum::Bool(inner.evaluate(scope) == Datum::Unknown),
            Self::Like(inner, pattern) => match inner.evaluate(scope) {
                Datum::Bytes(subject) => pattern.matches(&subject).into(),
                _ => Datum::Unknown,
            },
        }
    }
}

impl Field {
    fn read<'a>(&self, head: &Head<'a>) -> Option<Value<'a>> {
        match self {
            Self::Priority => Some(Value::U8(head.header().priority.unwrap_or(DEFAULT_PRIORITY))),
            Self::Property(property) => Some(head.property(*property)),
            Self::Application(name) => head.application_properties.get(name),
        }
    }
}

impl Comparison {
    /// Values of unlike types are unequal, and neither is the greater.
    fn of(self, [left, right]: [Datum<'_>; 2]) -> Datum<'static> {
        let is = |wanted: fn(Ordering) -> bool| left.order(&right).is_some_and(wanted);
        Datum::Bool(match self {
            _ if left == Datum::Unknown || right == Datum::Unknown => return Datum::Unknown,
            Self::Equal => left.equals(&right),
            Self::NotEqual => !left.equals(&right),
            Self::Less => is(Ordering::is_lt),
            Self::LessOrEqual => is(Ordering::is_le),
            Self::Greater => is(Ordering::is_gt),
            Self::GreaterOrEqual => is(Ordering::is_ge),
        })
    }
}

impl<'a> Datum<'a> {
    pub(super) fn of(value: Value<'a>) -> Self {
        match value {
            Value::Bool(value) => Self::Bool(value),
            Value::F32(number) => Self::Float(number.into()),
            Value::F64(number) => Self::Float(number),
            Value::Timestamp(millis) => Self::Integer(millis.into()),
            Value::Char(code) => Self::Integer(code.into()),
            Value::Uuid(bytes) => Self::Bytes(bytes.to_vec().into()),
            Value::Binary(it) | Value::String(it) | Value::Symbol(it) => Self::Bytes(it.into()),
            _ => value.as_integer().map_or(Self::Unknown, Self::Integer),
        }
    }

    pub(super) fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Unknown => Datum::Unknown,
            Self::Bool(value) => Datum::Bool(value),
            Self::Integer(number) => Datum::Integer(number),
            Self::Float(number) => Datum::Float(number),
            Self::Bytes(bytes) => Datum::Bytes(bytes.into_owned().into()),
        }
    }

    fn truth(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    fn float(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(right)),
            (Self::Bytes(left), Self::Bytes(right)) => Some(left.cmp(right)),
            _ => self.float()?.partial_cmp(&other.float()?),
        }
    }

    fn equals(&self, other: &Self) -> bool {
        self.order(other).map_or(self == other, Ordering::is_eq)
    }
}

impl From<Option<bool>> for Datum<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Self::Unknown, Self::Bool)
    }
}

/// AND is decided by a false operand, and OR by a true one.
fn decided_by(decisive: bool, operands: [Datum<'_>; 2]) -> Datum<'static> {
    match operands.map(|it| it.truth()) {
        truths if truths.contains(&Some(decisive)) => Datum::Bool(decisive),
        [Some(_), Some(_)] => Datum::Bool(!decisive),
        _ => Datum::Unknown,
    }
}

fn calculate(operator: char, [left, right]: [Datum<'_>; 2]) -> Option<Datum<'static>> {
    if let (Datum::Integer(left), Datum::Integer(right), false) = (&left, &right, operator == '/') {
        let result = match operator {
            '+' => left.checked_add(*right),
            '-' => left.checked_sub(*right),
            '*' => left.checked_mul(*right),
            _ => left.checked_rem(*right),
        };
        return result.map(Datum::Integer);
    }
    let (left, right) = (left.float()?, right.float()?);
    Some(Datum::Float(match operator {
        '+' => left + right,
        '-' => left - right,
        '*' => left * right,
        '/' if right != 0.0 => left / right,
        _ => return None,
    }))
}
