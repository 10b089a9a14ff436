//! Which plugins are on, and why.

use warren_net::Plugin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// Nobody chose it, so it listens on loopback unless its listener is configured.
    OnByDefault,
    /// It was chosen, or is needed by one that was.
    Enabled,
}

/// RabbitMQ's plugin for SASL EXTERNAL, which is always there.
const CERTIFICATE_LOGIN: &str = "rabbitmq_auth_mechanism_ssl";

/// With no `enabled_plugins` file every plugin is on. A file is followed exactly.
pub(crate) fn select<'a>(
    available: &'a [Plugin],
    enabled: Option<&[String]>,
) -> Vec<(&'a Plugin, Reason)> {
    let mut chosen: Vec<&str> = Vec::new();
    let mut pending: Vec<&str> = enabled.unwrap_or_default().iter().map(String::as_str).collect();
    while let Some(name) = pending.pop() {
        match available.iter().find(|plugin| plugin.name == name) {
            Some(_) if chosen.contains(&name) => {}
            Some(plugin) => {
                chosen.push(name);
                pending.extend(plugin.requires);
            }
            None if name == CERTIFICATE_LOGIN => {}
            None if warren_broker::exchange_plugins().any(|plugin| plugin == name) => {}
            None => tracing::warn!("the plugin {name:?} is enabled, but warren does not have it"),
        }
    }
    let reason = |plugin: &Plugin| match plugin.is_core || chosen.contains(&plugin.name) {
        true => Some(Reason::Enabled),
        false => enabled.is_none().then_some(Reason::OnByDefault),
    };
    available.iter().filter_map(|plugin| Some((plugin, reason(plugin)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::Reason::{Enabled, OnByDefault};
    use super::*;

    fn selected(enabled: Option<&[String]>) -> Vec<(&'static str, Reason)> {
        let plugin = |name, requires, is_core| Plugin {
            name,
            requires,
            is_core,
            endpoint: |_| unreachable!(),
            adapter: |_| unreachable!(),
        };
        let available =
            [plugin("core", &[], true), plugin("tcp", &[], false), plugin("web", &["tcp"], false)];
        select(&available, enabled)
            .into_iter()
            .map(|(plugin, reason)| (plugin.name, reason))
            .collect()
    }

    #[test]
    fn with_no_file_everything_is_on_and_only_the_core_is_open() {
        assert_eq!(selected(None), [("core", Enabled), ("tcp", OnByDefault), ("web", OnByDefault)]);
    }

    #[test]
    fn a_file_is_followed_exactly_with_what_its_plugins_require() {
        assert_eq!(selected(Some(&[])), [("core", Enabled)]);
        let names = ["web".into(), "unknown".into()];
        assert_eq!(selected(Some(&names)), [("core", Enabled), ("tcp", Enabled), ("web", Enabled)]);
    }
}
