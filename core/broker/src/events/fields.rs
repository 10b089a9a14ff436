//! The headers of an event, with the types that RabbitMQ gives them.

use warren_message::table::{ArrayBuf, Table, TableBuf, Value};

use crate::policy::erlang;
use crate::queue::Queue;

/// Headers travel in one frame, so no client's long text may make an event too large to deliver.
const MAX_VALUE_BYTES: usize = 2048;

/// What an array's element takes besides its text.
const ELEMENT_BYTES: usize = 5;

#[derive(Clone, Default)]
pub(crate) struct Fields(TableBuf);

impl Fields {
    pub(crate) fn as_table(&self) -> Table<'_> {
        self.0.as_table()
    }

    pub(crate) fn text(self, name: &str, text: &str) -> Self {
        Self(self.0.with(name, &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]))
    }

    pub(crate) fn flag(self, name: &str, flag: bool) -> Self {
        Self(self.0.with(name, Value::Bool(flag)))
    }

    pub(crate) fn number(self, name: &str, number: impl TryInto<i64>) -> Self {
        Self(self.0.with(name, Value::I64(number.try_into().unwrap_or(i64::MAX))))
    }

    pub(crate) fn table(self, name: &str, table: Table<'_>) -> Self {
        Self(self.0.with(name, Value::Table(table)))
    }

    /// Leaves out the texts that do not fit.
    pub(crate) fn list(self, name: &str, texts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let (mut array, mut room) = (ArrayBuf::default(), MAX_VALUE_BYTES);
        for text in texts {
            if let Some(left) = room.checked_sub(text.as_ref().len() + ELEMENT_BYTES) {
                array.push(text.as_ref().into());
                room = left;
            }
        }
        Self(self.0.with(name, Value::Array(array.as_array())))
    }

    /// A client's table, which RabbitMQ shows as a list of printed Erlang terms.
    pub(crate) fn terms(self, name: &str, table: Table<'_>) -> Self {
        self.list(name, table.iter().map(field_term))
    }

    pub(crate) fn and(self, more: &Self) -> Self {
        Self(self.as_table().overlaid(more.as_table()))
    }

    pub(crate) fn by(self, user: &str) -> Self {
        self.text("user_who_performed_action", user)
    }

    pub(crate) fn object(self, vhost: &str, name: &str) -> Self {
        self.text("name", name).text("vhost", vhost)
    }

    pub(crate) fn queue(self, queue: &Queue) -> Self {
        self.object(&queue.vhost, &queue.spec.name).text("type", queue.spec.kind.module())
    }
}

fn field_term((name, value): (&[u8], Value<'_>)) -> String {
    format!("{{{},{}}}", erlang(Value::Text(name)), typed_term(value))
}

fn typed_term(value: Value<'_>) -> String {
    let items: Vec<_> = match value {
        Value::Table(table) => table.iter().map(field_term).collect(),
        Value::Array(array) => array.iter().map(|it| format!("{{{}}}", typed_term(it))).collect(),
        _ => return format!("{},{}", value.type_name(), erlang(value)),
    };
    format!("{},[{}]", value.type_name(), items.join(","))
}
