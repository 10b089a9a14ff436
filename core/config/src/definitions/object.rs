//! A JSON object that knows its place in the file, so that every message names object and field.

use std::fmt::Display;

use serde_json::{Map, Value};

use crate::error::Result;
use crate::{ConfigError, text};

/// Fields are taken out as they are read, so what remains is what warren does not know.
pub(super) struct Object {
    place: String,
    fields: Map<String, Value>,
}

impl Object {
    pub fn new(place: String, value: Value) -> Result<Self> {
        let Value::Object(mut fields) = value else {
            return Err(ConfigError::new(place, "expected an object"));
        };
        fields.retain(|_, value| !value.is_null());
        Ok(Self { place, fields })
    }

    pub fn error(&self, field: &str, problem: impl Display) -> ConfigError {
        ConfigError::new(format_args!("{}: {field}", self.place), problem)
    }

    /// A warning, in the same form as an error.
    pub fn ignored(&self, field: &str, reason: impl Display) -> String {
        self.error(field, format_args!("ignored: {reason}")).to_string()
    }

    pub fn unsupported(&self, field: &str) -> ConfigError {
        self.error(
            field,
            "warren does not support this, and ignoring it would be unsafe; remove it",
        )
    }

    pub fn take(&mut self, field: &str) -> Option<Value> {
        self.fields.remove(field)
    }

    /// Takes a field, and says whether it asked for anything.
    pub fn take_if_set(&mut self, field: &str) -> bool {
        self.take(field).is_some_and(|value| is_set(&value))
    }

    /// The objects of a section, each labelled with its position and name.
    pub fn section(&mut self, field: &str) -> Result<Vec<Self>> {
        let items = match self.take(field) {
            None => Vec::new(),
            Some(Value::Array(items)) => items,
            Some(_) => return Err(self.error(field, "expected a list")),
        };
        let labelled = |(index, item): (usize, Value)| {
            let name =
                ["name", "user", "destination"].iter().find_map(|key| item.get(key)?.as_str());
            let label = name.map_or_else(String::new, |name| format!(" {name:?}"));
            Self::new(format!("{}: {field}[{index}]{label}", self.place), item)
        };
        items.into_iter().enumerate().map(labelled).collect()
    }

    pub fn nested(&mut self, field: &str) -> Result<Self> {
        let fields = self.table(field)?;
        Self::new(format!("{}: {field}", self.place), Value::Object(fields))
    }

    pub fn optional_string(&mut self, field: &str) -> Result<Option<String>> {
        match self.take(field) {
            None => Ok(None),
            Some(Value::String(string)) => Ok(Some(string)),
            Some(_) => Err(self.error(field, "expected a string")),
        }
    }

    pub fn string(&mut self, field: &str) -> Result<String> {
        self.optional_string(field)?.ok_or_else(|| self.error(field, "is missing"))
    }

    pub fn name(&mut self, field: &str) -> Result<String> {
        self.parsed(field, text::name)
    }

    pub fn parsed<T, E: Display>(
        &mut self,
        field: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        self.optional(field, parse)?.ok_or_else(|| self.error(field, "is missing"))
    }

    pub fn optional<T, E: Display>(
        &mut self,
        field: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let parsed = self.optional_string(field)?.as_deref().map(parse);
        parsed.transpose().map_err(|problem| self.error(field, problem))
    }

    pub fn integer(&mut self, field: &str) -> Result<Option<i64>> {
        let value = self.take(field);
        let invalid = || self.error(field, "expected a whole number");
        value.map(|value| value.as_i64().ok_or_else(invalid)).transpose()
    }

    pub fn flag(&mut self, field: &str, default: bool) -> Result<bool> {
        match self.take(field) {
            None => Ok(default),
            Some(Value::Bool(flag)) => Ok(flag),
            Some(other) => text::boolean(other.as_str().unwrap_or_default())
                .map_err(|problem| self.error(field, problem)),
        }
    }

    pub fn table(&mut self, field: &str) -> Result<Map<String, Value>> {
        match self.take(field) {
            Some(Value::Object(table)) => Ok(table),
            // Erlang's own form of a table, in which it writes every empty one.
            Some(pairs @ Value::Array(_)) => serde_json::from_value::<Vec<(String, Value)>>(pairs)
                .map(Map::from_iter)
                .map_err(|_| self.error(field, "expected an object")),
            Some(other) if is_set(&other) => Err(self.error(field, "expected an object")),
            _ => Ok(Map::new()),
        }
    }

    pub fn parsed_table<T>(
        &mut self,
        field: &str,
        parse: fn(&Map<String, Value>) -> std::result::Result<T, String>,
    ) -> Result<T> {
        parse(&self.table(field)?).map_err(|problem| self.error(field, problem))
    }

    /// A list of strings, or RabbitMQ 3's single string with commas.
    pub fn strings(&mut self, field: &str) -> Result<Vec<String>> {
        match self.take(field) {
            None => Ok(Vec::new()),
            Some(Value::String(joined)) => {
                let items = joined.split(',').map(str::trim).filter(|item| !item.is_empty());
                Ok(items.map(String::from).collect())
            }
            Some(list) => serde_json::from_value(list)
                .map_err(|_| self.error(field, "expected a list of strings")),
        }
    }

    /// Warns of each field that was not read and asks for something.
    pub fn finish(self, warnings: &mut Vec<String>) {
        let unread = self.fields.iter().filter(|(_, value)| is_set(value));
        warnings.extend(unread.map(|(field, _)| self.ignored(field, "warren has no such field")));
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Bool(true) | Value::Number(_) => true,
        Value::String(string) => !string.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}
