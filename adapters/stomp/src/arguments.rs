//! The headers that stand for arguments of a queue or of a consumer.

use warren_broker::{ArgumentType, queue_arguments};
use warren_message::table::{ArrayBuf, TableBuf, Value};

use crate::codec::{Headers, parse_flag, parse_number};
use crate::fault::Fault;

const OFFSET: &str = "x-stream-offset";
const FILTER: &str = "x-stream-filter";
const PLAIN_FOR_CONSUMERS: [(&str, ArgumentType); 2] =
    [("x-priority", ArgumentType::Integer), ("x-stream-match-unfiltered", ArgumentType::Flag)];

pub(crate) fn of_queue(headers: Headers<'_>) -> Result<TableBuf, Fault> {
    typed(queue_arguments(), headers)
}

pub(crate) fn of_consumer(headers: Headers<'_>) -> Result<TableBuf, Fault> {
    let mut arguments = typed(PLAIN_FOR_CONSUMERS.into_iter(), headers)?;
    if let Some(text) = headers.get(OFFSET) {
        let expected = "first, last, next, offset=NUMBER or timestamp=SECONDS";
        arguments
            .push(OFFSET, offset(&text).ok_or_else(|| Fault::invalid_header(OFFSET, expected))?);
    }
    if let Some(list) = headers.get(FILTER) {
        let mut values = ArrayBuf::default();
        list.split(|byte| *byte == b',').for_each(|value| values.push(Value::Text(value)));
        arguments.push(FILTER, Value::Array(values.as_array()));
    }
    Ok(arguments)
}

fn typed(
    known: impl Iterator<Item = (&'static str, ArgumentType)>,
    headers: Headers<'_>,
) -> Result<TableBuf, Fault> {
    let mut arguments = TableBuf::default();
    for (name, kind) in known {
        let Some(text) = headers.text(name) else { continue };
        let text = text.trim();
        let value = match kind {
            ArgumentType::Integer => text.parse().map(Value::I64).or(Err("a number")),
            ArgumentType::Flag => {
                parse_flag(text.as_bytes()).map(Value::Bool).ok_or("true or false")
            }
            ArgumentType::Text => Ok(text.into()),
        };
        arguments.push(name, value.map_err(|expected| Fault::invalid_header(name, expected))?);
    }
    Ok(arguments)
}

fn offset(text: &[u8]) -> Option<Value<'_>> {
    if let Some(number) = text.strip_prefix(b"offset=") {
        parse_number(number)?.try_into().ok().map(Value::I64)
    } else if let Some(seconds) = text.strip_prefix(b"timestamp=") {
        parse_number(seconds).map(Value::Timestamp)
    } else {
        matches!(text, b"first" | b"last" | b"next").then_some(Value::Text(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Decoder;

    fn consumer(lines: &str) -> Result<TableBuf, Fault> {
        let text = format!("SUBSCRIBE\n{lines}\n\n\0");
        let frame = Decoder::default().decode(&mut text.as_bytes(), usize::MAX).unwrap().unwrap();
        of_consumer(frame.headers)
    }

    #[test]
    fn a_streams_consumer_gets_its_arguments_in_their_types() {
        for (text, value) in [
            ("next", "next".into()),
            ("offset=5", Value::I64(5)),
            ("timestamp=7", Value::Timestamp(7)),
        ] {
            assert_eq!(
                consumer(&format!("{OFFSET}:{text}")).unwrap().as_table().get(OFFSET),
                Some(value)
            );
        }
        assert!(consumer("x-stream-offset:soon").is_err());

        let arguments = consumer("x-stream-filter:a,b").unwrap();
        let Some(Value::Array(values)) = arguments.as_table().get(FILTER) else { panic!() };
        assert!(values.iter().eq(["a".into(), "b".into()]));
    }
}
