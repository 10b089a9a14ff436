//! Policies and operator policies: settings for all the objects whose names match a pattern.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_config::ApplyTo;
use warren_message::table::{Table, TableBuf, Value};

use crate::access::Pattern;
use crate::arguments::{self, CLASSIC, EXCHANGE, QUORUM, SETTINGS, STREAM, Scope, Setting};
use crate::{ErrorKind, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PolicySpec {
    pub(crate) name: Arc<str>,
    pub(crate) is_operator: bool,
    pub(crate) pattern: String,
    pub(crate) apply_to: ApplyTo,
    pub(crate) priority: i64,
    pub(crate) definition: TableBuf,
}

pub(crate) struct Policy {
    pub(crate) spec: PolicySpec,
    pattern: Pattern,
}

/// A vhost's policies of both kinds, the highest priority first.
#[derive(Default)]
pub(crate) struct Policies(Vec<Policy>);

/// What the policies come to for one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Effective {
    pub(crate) policy: Option<Arc<str>>,
    pub(crate) operator_policy: Option<Arc<str>>,
    pub(crate) definition: TableBuf,
}

impl Policy {
    pub(crate) fn new(spec: PolicySpec) -> Result<Self> {
        let invalid = |text| ErrorKind::Invalid.because(text);
        check_definition(spec.definition.as_table(), spec.is_operator).map_err(invalid)?;
        // To a permission an empty pattern is nothing, and to a policy it is everything.
        let pattern = Pattern::compile(if spec.pattern.is_empty() { ".*" } else { &spec.pattern })
            .map_err(|error| {
                invalid(format!("pattern should be regular expression but is invalid: {error}"))
            })?;
        Ok(Self { spec, pattern })
    }

    /// As in RabbitMQ, a queue passes over a policy with a key that only other queue types have.
    fn applies_to(&self, scope: Scope, name: &str, given: Table<'_>) -> bool {
        let scopes = match self.spec.apply_to {
            ApplyTo::All => Scope::MAX,
            ApplyTo::Exchanges => EXCHANGE,
            ApplyTo::Queues => !EXCHANGE,
            ApplyTo::ClassicQueues => CLASSIC,
            ApplyTo::QuorumQueues => QUORUM,
            ApplyTo::Streams => STREAM,
        };
        let definition = self.spec.definition.as_table();
        let mut settings = definition.iter().filter_map(|(key, _)| Setting::of_policy_key(key));
        let is_harmless = |it: &Setting| {
            it.scope == EXCHANGE
                || matches!(it.policy_key(), "queue-version" | "stream-filter-size-bytes")
        };
        scopes & scope != 0
            && (scope == EXCHANGE
                || settings.all(|it| {
                    it.fits(scope, definition) || it.fits(scope, given) || is_harmless(it)
                }))
            && self.pattern.matches(name)
    }
}

impl Policies {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &PolicySpec> {
        self.0.iter().map(|policy| &policy.spec)
    }

    pub(crate) fn put(&mut self, policy: Policy) {
        self.remove(&policy.spec.name, policy.spec.is_operator);
        self.0.push(policy);
        self.0.sort_by_key(|it| (Reverse(it.spec.priority), it.spec.name.clone()));
    }

    pub(crate) fn remove(&mut self, name: &str, is_operator: bool) -> bool {
        let is_it = |it: &mut Policy| (&*it.spec.name, it.spec.is_operator) == (name, is_operator);
        self.0.extract_if(.., is_it).count() > 0
    }

    pub(crate) fn effective(&self, scope: Scope, name: &str, given: Table<'_>) -> Effective {
        let [user, operator] = [false, true].map(|is_operator| {
            let mut of_kind = self.0.iter().filter(|it| it.spec.is_operator == is_operator);
            of_kind.find(|it| it.applies_to(scope, name, given)).map(|it| &it.spec)
        });
        let mut definition = TableBuf::default();
        for setting in SETTINGS.iter().filter(|_| user.or(operator).is_some()) {
            let key = setting.policy_key();
            let [first, second] = [user, operator].map(|it| it?.definition.as_table().get(key));
            if let Some(value) = setting.operator.map_or(first, |pick| pick.of(first, second)) {
                definition.push(key, value);
            }
        }
        let [policy, operator_policy] = [user, operator].map(|it| it.map(|it| it.name.clone()));
        Effective { policy, operator_policy, definition }
    }
}

fn check_definition(definition: Table<'_>, is_operator: bool) -> Result<(), String> {
    if definition.is_empty() {
        return Err("no policy provided".into());
    }
    let mut unknown = Vec::new();
    for (key, value) in definition.iter() {
        match Setting::of_policy_key(key).filter(|it| !is_operator || it.operator.is_some()) {
            Some(setting) => setting.check(value).map_err(|_| {
                let label = setting.policy.map_or("", |(label, _)| label);
                format!("{} is not a valid {label}", erlang(value))
            })?,
            None => unknown.push(format!("{{{},{}}}", erlang(Value::Text(key)), erlang(value))),
        }
    }
    if !unknown.is_empty() {
        return Err(format!("[{}] are not recognised policy settings", unknown.join(",")));
    }
    let settings = arguments::combine(QUORUM, Table::default(), definition);
    arguments::check_retry(settings.as_table()).map_err(|(_, reason)| reason)
}

/// The value as Erlang prints it.
pub(crate) fn erlang(value: Value<'_>) -> String {
    match value {
        Value::Text(_) => format!("<<\"{value}\">>"),
        _ => value.to_string(),
    }
}
