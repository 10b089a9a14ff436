//! Field tables as JSON, the form in which tools give and get arguments.

use serde_json::{Map, Value as Json};
use warren_message::table::{ArrayBuf, Table, TableBuf, Value};

pub(crate) fn to_table(object: &Map<String, Json>) -> TableBuf {
    let mut table = TableBuf::default();
    object.iter().for_each(|(name, json)| with_value(json, &mut |value| table.push(name, value)));
    table
}

pub(crate) fn from_table(table: Table<'_>) -> Map<String, Json> {
    table.iter().map(|(name, value)| (Value::Text(name).to_string(), from_value(value))).collect()
}

fn with_value(json: &Json, take: &mut dyn FnMut(Value<'_>)) {
    match json {
        Json::Null => take(Value::Void),
        Json::Bool(value) => take(Value::Bool(*value)),
        Json::Number(number) => {
            take(
                number.as_i64().map_or(Value::F64(number.as_f64().unwrap_or(f64::NAN)), Value::I64),
            );
        }
        Json::String(text) => take(text.as_str().into()),
        Json::Array(items) => {
            let mut array = ArrayBuf::default();
            items.iter().for_each(|item| with_value(item, &mut |value| array.push(value)));
            take(Value::Array(array.as_array()));
        }
        Json::Object(object) => take(Value::Table(to_table(object).as_table())),
    }
}

fn from_value(value: Value<'_>) -> Json {
    match value {
        Value::Void => Json::Null,
        Value::Bool(value) => value.into(),
        Value::F32(number) => number.into(),
        Value::F64(number) => number.into(),
        Value::Timestamp(seconds) => seconds.into(),
        Value::Array(array) => array.iter().map(from_value).collect(),
        Value::Table(table) => from_table(table).into(),
        other => other.as_integer().map_or_else(|| other.to_string().into(), Json::from),
    }
}
