//! Reads policies and limits, which an export spreads over several sections.

use super::object::Object;
use super::{Definitions, VhostPolicy};
use crate::error::Result;
use crate::{Limits, Policy, text};

impl Definitions {
    pub(super) fn add_parameter(&mut self, mut parameter: Object) -> Result<()> {
        match parameter.string("component")?.as_str() {
            "operator_policy" => {
                let vhost = parameter.name("vhost")?;
                let mut value = parameter.nested("value")?;
                let policy = policy(parameter.name("name")?, &mut value)?;
                self.policies.push(VhostPolicy { vhost, is_operator: true, policy });
                value.finish(&mut self.warnings);
            }
            "vhost-limits" => {
                // The name is always "limits".
                parameter.take("name");
                let limits = parameter.parsed_table("value", Limits::of_vhost)?;
                self.set_vhost_limits(parameter.name("vhost")?, limits);
            }
            _ => return Err(parameter.unsupported("component")),
        }
        parameter.finish(&mut self.warnings);
        Ok(())
    }

    /// An export gives a vhost's limits twice: with the vhost, and as a parameter. The last wins.
    pub(super) fn set_vhost_limits(&mut self, vhost: String, limits: Limits) {
        self.vhost_limits.retain(|(earlier, _)| *earlier != vhost);
        self.vhost_limits.push((vhost, limits));
    }
}

pub(super) fn user_policy(object: &mut Object, _: &mut Vec<String>) -> Result<VhostPolicy> {
    Ok(VhostPolicy {
        vhost: object.name("vhost")?,
        is_operator: false,
        policy: policy(object.name("name")?, object)?,
    })
}

fn policy(name: String, object: &mut Object) -> Result<Policy> {
    Ok(Policy {
        name,
        pattern: object.parsed("pattern", text::regex)?,
        apply_to: object.optional("apply-to", str::parse)?.unwrap_or_default(),
        priority: object.integer("priority")?.unwrap_or(0),
        definition: object.table("definition")?,
    })
}
