//! `$(NAME)` in a value: another key's value, or an environment variable's.

use super::Setting;
use crate::Environment;
use crate::error::Result;

/// Only keys that refer to one another nest this deep.
const MAX_DEPTH: usize = 16;

pub(super) fn expand_all(settings: &[Setting], env: &Environment) -> Result<Vec<Setting>> {
    let sources = Sources { settings, env };
    let expanded = |setting| Ok(Setting { value: sources.expand(setting, 0)?, ..setting.clone() });
    settings.iter().map(expanded).collect()
}

struct Sources<'a> {
    settings: &'a [Setting],
    env: &'a Environment,
}

impl Sources<'_> {
    fn expand(&self, setting: &Setting, depth: usize) -> Result<String> {
        if depth == MAX_DEPTH {
            return Err(setting.error("refers to itself through $(…)"));
        }
        let mut expanded = String::new();
        let mut rest = setting.value.as_str();
        while let Some((before, reference)) = rest.split_once("$(")
            && let Some((name, after)) = reference.split_once(')')
        {
            expanded += before;
            expanded += &self.resolve(name.trim(), setting, depth)?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn resolve(&self, name: &str, setting: &Setting, depth: usize) -> Result<String> {
        // What looks like a reference may be part of a password.
        let shown = if setting.is_secret() { "…" } else { name };
        if let Some(other) = self.settings.iter().find(|other| other.key == name) {
            return self.expand(other, depth + 1);
        }
        self.env.verbatim(name).map(String::from).ok_or_else(|| {
            setting.error(format_args!("$({shown}) names no environment variable and no key"))
        })
    }
}
