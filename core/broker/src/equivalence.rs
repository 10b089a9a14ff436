//! RabbitMQ's rule that a redeclaration must agree with what exists.

use std::fmt::Display;

use warren_message::table::{Table, Value};

use crate::error::Resource;
use crate::{Error, ErrorKind, Result};

pub(crate) fn check_field<T: PartialEq + Display>(
    resource: Resource<'_>,
    name: &str,
    received: T,
    current: T,
) -> Result<()> {
    if received == current {
        return Ok(());
    }
    Err(inequivalent(resource, name, &format!("'{received}'"), &format!("'{current}'")))
}

pub(crate) fn check_argument(
    resource: Resource<'_>,
    name: &str,
    received: Table<'_>,
    current: Table<'_>,
) -> Result<()> {
    let typed = |value: Option<Value<'_>>| match value {
        Some(value) => format!("the value '{value}' of type '{}'", value.type_name()),
        None => "none".to_owned(),
    };
    match (received.get(name), current.get(name)) {
        (None, None) => Ok(()),
        (Some(received), Some(current)) if received.is_equivalent(current) => Ok(()),
        (Some(received), Some(current)) => {
            Err(inequivalent(resource, name, &format!("'{received}'"), &format!("'{current}'")))
        }
        (received, current) => Err(inequivalent(resource, name, &typed(received), &typed(current))),
    }
}

fn inequivalent(resource: Resource<'_>, name: &str, received: &str, current: &str) -> Error {
    ErrorKind::PreconditionFailed.because(format!(
        "inequivalent arg '{name}' for {resource}: received {received} but current is {current}"
    ))
}
