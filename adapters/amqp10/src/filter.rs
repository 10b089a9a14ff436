//! A receiver's properties and filters, as the core takes them.

use fe2o3_amqp_types::messaging::Source;
use warren_broker::stream::Filter;
use warren_message::amqp10::Value;
use warren_message::convert::amqp10::with_field;
use warren_message::table::TableBuf;

use crate::codec::{self, map_at};
use crate::fault::{Fault, INVALID_FIELD};

const SOURCE_FIELD: usize = 5;
const PROPERTIES_FIELD: usize = 13;
const FILTER_FIELD: usize = 7;

/// One of each kind.
const MAX_EXPRESSIONS: usize = 3;

/// The descriptors of filters, each with the argument that takes its value.
const ARGUMENTS: [(&str, &str); 3] = [
    ("rabbitmq:stream-offset-spec", "x-stream-offset"),
    ("rabbitmq:stream-filter", "x-stream-filter"),
    ("rabbitmq:stream-match-unfiltered", "x-stream-match-unfiltered"),
];

/// Reads the encoded attach, and leaves in `source` only the filters that take effect. That is how
/// a client learns of one that does not.
pub(crate) fn read(
    mut attach: &[u8],
    source: &mut Source,
    is_stream: bool,
) -> Result<(TableBuf, Vec<Filter>), Fault> {
    let (_, fields) = codec::performative(&mut attach)?;
    let mut arguments = TableBuf::default();
    if let Some(priority) = map_at(fields, PROPERTIES_FIELD).get("rabbitmq:priority") {
        with_field(priority, |field| arguments.push("x-priority", field));
    }
    let (mut honoured, mut filters) = (Vec::new(), Vec::new());
    let source_fields = codec::composite({ fields }.nth(SOURCE_FIELD).unwrap_or_default());
    for (name, filter) in map_at(source_fields.unwrap_or_default().1, FILTER_FIELD).pairs() {
        // Older clients give a bare value, and the descriptor as its name.
        let (descriptor, value) = match filter {
            Value::Described(filter) => (filter.descriptor(), filter.value()),
            bare => (name, bare),
        };
        if let Some((_, argument)) = ARGUMENTS.iter().find(|it| Some(it.0) == descriptor.as_str()) {
            with_field(value, |field| arguments.push(argument, field));
        } else if let Some(filter) = is_stream.then(|| expression(descriptor, value)).flatten() {
            if filters.len() == MAX_EXPRESSIONS {
                let text =
                    format_args!("a link takes at most {MAX_EXPRESSIONS} filter expressions");
                return Err(INVALID_FIELD.because(text));
            }
            filters.push(filter.map_err(|error| INVALID_FIELD.because(error))?);
        } else {
            continue;
        }
        honoured.push(name.as_str());
    }
    source.filter = source.filter.take().map(|filters| {
        filters.into_iter().filter(|(name, _)| honoured.contains(&Some(name.as_str()))).collect()
    });
    Ok((arguments, filters))
}

/// The filters of the specification "AMQP Filter Expressions", by code or by name.
fn expression(descriptor: Value<'_>, value: Value<'_>) -> Option<warren_broker::Result<Filter>> {
    Some(match (descriptor, value) {
        (Value::U64(0x120) | Value::Symbol(b"amqp:sql-filter"), _) => Filter::sql(value.as_str()?),
        (Value::U64(0x173) | Value::Symbol(b"amqp:properties-filter"), Value::Map(map)) => {
            Filter::properties(map)
        }
        (
            Value::U64(0x174) | Value::Symbol(b"amqp:application-properties-filter"),
            Value::Map(map),
        ) => Filter::application_properties(map),
        _ => return None,
    })
}
