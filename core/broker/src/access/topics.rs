//! Topic permissions: the keys that a user may publish with, and bind by, on one topic exchange.

use warren_config::TopicPermission;
use warren_message::table::Value;

use super::{Pattern, Right};
use crate::{ErrorKind, Result};

#[derive(Debug)]
pub(crate) struct TopicRule {
    pub(crate) spec: TopicPermission,
    write: Pattern,
    read: Pattern,
}

impl TopicRule {
    pub(crate) fn compile(spec: TopicPermission) -> Result<Self> {
        let compile = |source: &str| {
            // One pass, so that a name cannot smuggle in the other variable.
            let parts = source
                .split("{username}")
                .map(|part| part.replace("{vhost}", &fancy_regex::escape(&spec.vhost)));
            let expanded = parts.collect::<Vec<_>>().join(&fancy_regex::escape(&spec.user));
            Pattern::compile(if expanded.is_empty() { "^$" } else { &expanded })
        };
        Ok(Self { write: compile(&spec.write)?, read: compile(&spec.read)?, spec })
    }

    pub(crate) fn check(&self, right: Right, key: &[u8]) -> Result<()> {
        let (pattern, right) = match right {
            Right::Write => (&self.write, "write"),
            Right::Read | Right::Configure => (&self.read, "read"),
        };
        if pattern.matches(&String::from_utf8_lossy(key)) {
            return Ok(());
        }
        let (key, TopicPermission { user, vhost, exchange, .. }) = (Value::Text(key), &self.spec);
        Err(ErrorKind::AccessRefused.because(format!(
            "{right} access to topic '{key}' in exchange '{exchange}' in vhost '{vhost}' refused for user '{user}'"
        )))
    }
}
