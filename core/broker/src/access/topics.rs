//! Topic permissions: the keys that a user may publish with, and bind by, on one topic exchange.

use warren_config::TopicPermission;
use warren_message::table::Value;

use super::{Pattern, Right};
use crate::{ErrorKind, Result};

const CLIENT_ID: &str = "{client_id}";

#[derive(Debug)]
pub(crate) struct TopicRule {
    pub(crate) spec: TopicPermission,
    write: Pattern,
    read: Pattern,
}

impl TopicRule {
    pub(crate) fn compile(spec: TopicPermission) -> Result<Self> {
        Self::compile_for(spec, CLIENT_ID)
    }

    /// The rule for a session that goes by `client_id`, if that makes a difference.
    pub(super) fn for_client(&self, client_id: &str) -> Option<Self> {
        let spec = Some(&self.spec)
            .filter(|it| it.write.contains(CLIENT_ID) || it.read.contains(CLIENT_ID))?;
        let nothing =
            || Self { spec: spec.clone(), write: Pattern::Nothing, read: Pattern::Nothing };
        Some(Self::compile_for(spec.clone(), client_id).unwrap_or_else(|_| nothing()))
    }

    fn compile_for(spec: TopicPermission, client_id: &str) -> Result<Self> {
        let variables =
            [("{username}", &*spec.user), ("{vhost}", &spec.vhost), (CLIENT_ID, client_id)];
        let compile = |source: &str| {
            // In a binding's key these would be wildcards, and reach the topics of other clients.
            if source.contains(CLIENT_ID) && client_id.contains(['*', '#']) {
                return Ok(Pattern::Nothing);
            }
            let expanded = expand(source, &variables);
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

/// No value is searched for variables, so a name cannot smuggle one in.
fn expand(source: &str, variables: &[(&str, &str)]) -> String {
    let Some(((name, value), others)) = variables.split_first() else { return source.into() };
    let parts: Vec<_> = source.split(name).map(|part| expand(part, others)).collect();
    parts.join(&fancy_regex::escape(value))
}
