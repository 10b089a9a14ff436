//! The maps in the bodies of requests and responses.

use std::sync::Arc;

use warren_message::amqp10::{Encoder, Items, Value};
use warren_message::convert::amqp10::map_as_table;
use warren_message::table::TableBuf;

use super::Response;
use crate::address::{MAX_NAME_BYTES, unescaped};

/// A request's map, of which every key is known.
pub(super) struct Body<'a>(Items<'a>);

impl<'a> Body<'a> {
    pub(super) fn new(body: Value<'a>, what: &str, known: &[&str]) -> Result<Self, Response> {
        let Value::Map(map) = body else {
            return Err(Response::refusal(400, "the body must be a map"));
        };
        let mut keys = map.pairs().map(|(key, _)| key.as_str().unwrap_or_default());
        match keys.find(|key| !known.contains(key)) {
            Some(key) => Err(Response::refusal(400, format_args!("bad {what} property '{key}'"))),
            None => Ok(Self(map)),
        }
    }

    pub(super) fn flag(&self, key: &str, default: bool) -> Result<bool, Response> {
        let flag = self.get(key, |it| if let Value::Bool(flag) = it { Some(flag) } else { None });
        Ok(flag?.unwrap_or(default))
    }

    pub(super) fn text(&self, key: &str) -> Result<Option<&'a str>, Response> {
        self.get(key, |it| it.as_str().filter(|text| text.len() <= MAX_NAME_BYTES))
    }

    pub(super) fn arguments(&self) -> Result<TableBuf, Response> {
        let map =
            self.get("arguments", |it| if let Value::Map(map) = it { Some(map) } else { None });
        Ok(map_as_table(map?.unwrap_or_default()))
    }

    fn get<T>(
        &self,
        key: &str,
        read: impl Fn(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>, Response> {
        let value = self.0.get(key).filter(|value| *value != Value::Null);
        let bad = || Response::refusal(400, format_args!("bad value for '{key}'"));
        value.map(|value| read(value).ok_or_else(bad)).transpose()
    }
}

/// A name or key from a path or query.
pub(super) fn name(encoded: &str) -> Result<Arc<str>, Response> {
    let name = unescaped(encoded).filter(|name| !name.contains(['\r', '\n']));
    name.map(Arc::from).ok_or_else(|| Response::refusal(400, format_args!("bad name '{encoded}'")))
}

pub(super) fn put_entries(map: &mut Encoder<'_>, entries: &[(&str, Value<'_>)]) {
    for &(key, value) in entries {
        map.value(key);
        map.value(value);
    }
}
