//! What one user may do in one vhost.

use std::collections::BTreeMap;
use std::sync::Arc;

use fancy_regex::Regex;
use warren_config::{Permissions, compile_regex};

use super::TopicRule;
use crate::error::{Resource, ResourceKind};
use crate::exchange::Exchange;
use crate::{ErrorKind, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Right {
    Configure,
    Write,
    Read,
}

/// The default allows nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grant {
    /// By right. Without them the user cannot enter the vhost.
    pub(crate) patterns: Option<Arc<[Pattern; 3]>>,
    /// By exchange.
    pub(crate) topics: BTreeMap<Arc<str>, Arc<TopicRule>>,
}

impl Grant {
    pub(crate) fn compile(permissions: &Permissions) -> Result<Arc<[Pattern; 3]>> {
        let Permissions { configure, write, read } = permissions;
        Ok(Arc::new([
            Pattern::compile(configure)?,
            Pattern::compile(write)?,
            Pattern::compile(read)?,
        ]))
    }

    /// The grant of a session that goes by `client_id`.
    pub(crate) fn for_client(mut self: Arc<Self>, client_id: &str) -> Arc<Self> {
        let own = self
            .topics
            .iter()
            .filter_map(|(name, rule)| Some((name.clone(), rule.for_client(client_id)?)));
        for (exchange, rule) in own.collect::<Vec<_>>() {
            Arc::make_mut(&mut self).topics.insert(exchange, rule.into());
        }
        self
    }

    #[inline]
    pub(crate) fn topic_rule(&self, exchange: &Exchange) -> Option<&Arc<TopicRule>> {
        self.topics.get(&exchange.spec.name).filter(|_| &*exchange.spec.kind == "topic")
    }

    #[inline]
    pub(crate) fn check(&self, user: &str, right: Right, resource: Resource<'_>) -> Result<()> {
        let is_default = resource.kind == ResourceKind::Exchange && resource.name.is_empty();
        let resource =
            if is_default { Resource { name: "amq.default", ..resource } } else { resource };
        if self.patterns.as_ref().is_some_and(|it| it[right as usize].matches(resource.name)) {
            return Ok(());
        }
        let right = ["configure", "write", "read"][right as usize];
        let text = format!("{right} access to {resource} refused for user '{user}'");
        Err(ErrorKind::AccessRefused.because(text))
    }
}

/// A user's regular expression, which may match anywhere in a name.
#[derive(Debug)]
pub(crate) enum Pattern {
    Nothing,
    Everything,
    Regex(Box<Regex>),
}

impl Pattern {
    pub(crate) fn compile(source: &str) -> Result<Self> {
        match source {
            "" => Ok(Self::Nothing),
            ".*" => Ok(Self::Everything),
            _ => compile_regex(source).map(|regex| Self::Regex(regex.into())).map_err(|error| {
                let text = format!("'{source}' is not a valid regular expression: {error}");
                ErrorKind::PreconditionFailed.because(text)
            }),
        }
    }

    /// A match that passes the backtracking limit counts as no match.
    #[inline]
    pub(crate) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::Everything => true,
            Self::Regex(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_unanchored_and_may_look_ahead() {
        assert!(Pattern::compile("der").unwrap().matches("orders"));
        let all_but_amq = Pattern::compile(r"^(?!amq\.).*").unwrap();
        assert!(all_but_amq.matches("orders") && !all_but_amq.matches("amq.topic"));
        assert!(!Pattern::compile("").unwrap().matches("orders"));
    }

    #[test]
    fn running_out_of_backtracking_is_a_denial() {
        let pattern = Pattern::compile(r"^(?:(a|aa|(?=a)a)+\1b|a+)$").unwrap();
        assert!(pattern.matches("aa"));
        assert!(!pattern.matches(&"a".repeat(60)));
    }
}
