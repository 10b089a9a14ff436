//! The table of keys as Markdown.

use super::{Effect, Key, Severity, table};

/// The reference to every `rabbitmq.conf` key, as it stands in `docs/configuration.md`.
pub fn key_reference() -> String {
    let mut honoured = heading("Keys that take effect", "Default", "Meaning");
    let mut refused = heading("Keys that stop the boot", "Unless set to", "Because");
    let mut ignored = heading("Keys that give a warning", "Unless set to", "Because");
    for key in table() {
        match key.effect {
            Effect::Honoured { default, meaning, .. } => honoured += &row(key, default, meaning),
            Effect::Unsupported { severity, reason, unless } => {
                let section =
                    if severity == Severity::Refuse { &mut refused } else { &mut ignored };
                *section += &row(key, unless.first().unwrap_or(&""), reason);
            }
        }
    }
    [honoured, refused, ignored].join("\n")
}

fn heading(title: &str, value_column: &str, text_column: &str) -> String {
    format!("### {title}\n\n| Key | {value_column} | {text_column} |\n|---|---|---|\n")
}

fn row(key: &Key, value: &str, text: &str) -> String {
    let names: Vec<_> = key.patterns().map(|pattern| format!("`{pattern}`")).collect();
    format!("| {} | {value} | {text} |\n", names.join(", "))
}
