//! Listings: chosen columns, a line a row, separated by tabs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Failure, USAGE};

#[derive(Serialize, Deserialize)]
pub struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

impl Table {
    /// Takes the named fields of each row.
    pub fn select<R: Serialize + Default>(
        rows: &[R],
        columns: &[impl AsRef<str>],
    ) -> Result<Self, Failure> {
        let columns: Vec<String> = columns
            .iter()
            .map(|name| name.as_ref().trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect();
        let known = serde_json::to_value(R::default()).unwrap_or_default();
        if let Some(unknown) = columns.iter().find(|name| known.get(name).is_none()) {
            let known: Vec<&str> =
                known.as_object().into_iter().flatten().map(|(name, _)| &**name).collect();
            let text = format!("Info key(s) {unknown} are not supported; use {}", known.join(", "));
            return Err(Failure { status: USAGE, text });
        }
        Ok(Self::of(rows, &columns))
    }

    /// Like [`Self::select`], for columns that are known to exist.
    pub fn of(rows: &[impl Serialize], columns: &[impl AsRef<str>]) -> Self {
        let columns: Vec<String> = columns.iter().map(|name| name.as_ref().into()).collect();
        let fields = |row| serde_json::to_value(row).unwrap_or_default();
        let cells = |row: Value| columns.iter().map(|name| row[name].clone()).collect();
        Self { rows: rows.iter().map(fields).map(cells).collect(), columns }
    }

    /// As in rabbitmqctl, a table with no rows has no header either.
    pub fn render(&self, with_header: bool) -> String {
        let header = (with_header && !self.rows.is_empty()).then(|| self.columns.clone());
        let rows = self.rows.iter().map(|row| row.iter().map(cell).collect());
        header.into_iter().chain(rows).map(|line: Vec<String>| line.join("\t") + "\n").collect()
    }
}

/// Clients choose names, which must not forge a row or steer the terminal.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => warren_net::escape_controls(text),
        other => warren_net::escape_controls(&other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default, Serialize)]
    struct Row {
        name: &'static str,
        messages: u64,
    }

    #[test]
    fn a_name_stays_within_its_cell() {
        let table = Table::select(&[Row { name: "a\tb\x1b", messages: 3 }], &["messages", "name"]);
        assert_eq!(table.ok().unwrap().render(true), "messages\tname\n3\ta\\tb\\u{1b}\n");
    }

    #[test]
    fn an_unknown_column_is_refused_even_with_no_rows() {
        let failure = Table::select::<Row>(&[], &["colour"]).err().unwrap();
        assert_eq!(failure.text, "Info key(s) colour are not supported; use messages, name");
    }
}
