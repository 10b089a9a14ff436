//! What a new vhost starts with: the keys `default_limits.vhosts.ID.…` and
//! `default_policies.operator.ID.…`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::conf::Setting;
use crate::error::Result;
use crate::{ApplyTo, Config, DefaultPolicy, Limits, Policy, VhostDefault};

const EVERY_NAME: &str = ".*";
/// The largest number that an AMQP table can hold.
const MAX_VALUE: u64 = i64::MAX as u64;

pub(super) fn limits(config: &mut Config, group: &[&Setting]) -> Result<()> {
    for fields in by_id(group).into_values() {
        let mut default = VhostDefault { pattern: EVERY_NAME.into(), limits: Limits::default() };
        for (field, setting) in fields {
            match field.as_str() {
                "max_connections" => default.limits.connections = setting.limit(1)?,
                "max_queues" => default.limits.queues = setting.limit(1)?,
                _ => default.pattern = setting.regex()?,
            }
        }
        config.vhost_defaults.push(default);
    }
    Ok(())
}

pub(super) fn policies(config: &mut Config, group: &[&Setting]) -> Result<()> {
    for (name, fields) in by_id(group) {
        let mut vhost_pattern = EVERY_NAME.into();
        let mut policy = Policy {
            name,
            pattern: EVERY_NAME.into(),
            apply_to: ApplyTo::default(),
            priority: 0,
            definition: Map::new(),
        };
        for (field, setting) in &fields {
            match field.as_str() {
                "vhost_pattern" => vhost_pattern = setting.regex()?,
                "queue_pattern" => policy.pattern = setting.regex()?,
                "apply_to" => policy.apply_to = setting.parsed()?,
                _ => {
                    policy.definition.insert(field.replace('_', "-"), value(field, setting)?);
                }
            }
        }
        if policy.definition.is_empty() {
            config.warnings.push(fields[0].1.remark("ignored: this policy sets nothing"));
        } else {
            config.default_policies.push(DefaultPolicy { vhost_pattern, policy });
        }
    }
    Ok(())
}

fn value(field: &str, setting: &Setting) -> Result<Value> {
    let number = match field {
        "expires" => setting.millis(1..=MAX_VALUE),
        "message_ttl" => setting.millis(0..=MAX_VALUE),
        "max_length_bytes" | "max_in_memory_bytes" => setting.size(1..=MAX_VALUE),
        "queue_version" => setting.integer(1..=2),
        _ => setting.integer(1..=MAX_VALUE),
    };
    number.map(Value::from)
}

/// The settings of each id, with the last segment of their keys.
fn by_id<'a>(group: &[&'a Setting]) -> BTreeMap<String, Vec<(String, &'a Setting)>> {
    let mut ids = BTreeMap::<_, Vec<_>>::new();
    for &setting in group {
        if let [_, _, id, .., field] = setting.segments().as_slice() {
            ids.entry(id.clone()).or_default().push((field.clone(), setting));
        }
    }
    ids
}
