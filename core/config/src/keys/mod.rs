//! The table of `rabbitmq.conf` keys. It decides what a setting does, suggests spellings, and
//! generates the reference, so a feature adds its keys by adding rows to `honoured`.

mod combined;
mod honoured;
mod listen;
mod reference;
#[cfg(test)]
mod tests;
mod tls;
mod unsupported;
mod vhost_defaults;

pub use reference::key_reference;

use crate::conf::Setting;
use crate::error::Result;
use crate::{Config, ConfigError, text};

/// One row: related keys, and what becomes of them.
struct Key {
    /// Patterns, separated by spaces. `*` is any one segment, and a final `**` is one or more.
    names: &'static str,
    effect: Effect,
}

enum Effect {
    Honoured {
        default: &'static str,
        meaning: &'static str,
        apply: Apply,
    },
    /// `unless` lists the values that ask for just what warren does, which pass in silence.
    Unsupported {
        severity: Severity,
        reason: &'static str,
        unless: &'static [&'static str],
    },
}

enum Apply {
    /// Called for each setting.
    Each(fn(&mut Config, &Setting) -> Result<()>),
    /// Called once with all of the row's settings, if there are any: they depend on one another.
    Together(fn(&mut Config, &[&Setting]) -> Result<()>),
}

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Warn,
    Refuse,
}

/// A row for keys whose settings stand alone: `|config, setting| field = value`.
macro_rules! key {
    ($names:expr, $default:expr, $meaning:expr, |$config:ident, $setting:ident| $assignment:expr) => {
        $crate::keys::row(
            $names,
            $default,
            $meaning,
            $crate::keys::Apply::Each(|$config, $setting| {
                $assignment;
                Ok(())
            }),
        )
    };
}
use key;

const fn row(
    names: &'static str,
    default: &'static str,
    meaning: &'static str,
    apply: Apply,
) -> Key {
    Key { names, effect: Effect::Honoured { default, meaning, apply } }
}

const fn together(
    names: &'static str,
    default: &'static str,
    meaning: &'static str,
    apply: fn(&mut Config, &[&Setting]) -> Result<()>,
) -> Key {
    row(names, default, meaning, Apply::Together(apply))
}

/// Every row. A setting belongs to the first that matches, and rows apply in this order.
fn table() -> impl Iterator<Item = &'static Key> {
    [listen::KEYS, honoured::KEYS, unsupported::REFUSED, unsupported::IGNORED].into_iter().flatten()
}

pub(crate) fn apply(settings: &[Setting], config: &mut Config) -> Result<()> {
    let mut rows: Vec<_> = table().map(|key| (key, Vec::new())).collect();
    for setting in settings {
        let segments = setting.segments();
        let row = rows.iter_mut().find(|(key, _)| key.matches(&segments));
        row.ok_or_else(|| unknown_key(setting))?.1.push(setting);
    }
    rows.retain(|(_, settings)| !settings.is_empty());
    rows.iter().try_for_each(|(key, settings)| key.effect.apply(settings, config))
}

fn unknown_key(setting: &Setting) -> ConfigError {
    let segments = setting.segments();
    let candidates: Vec<_> =
        table().flat_map(Key::patterns).map(|pattern| fill(pattern, &segments)).collect();
    let hint = text::did_you_mean(&setting.key, candidates.iter().map(String::as_str));
    setting.error(format_args!("unknown key{hint}"))
}

/// The key that `pattern` would match, with its wildcards taken from `segments`.
fn fill(pattern: &str, segments: &[String]) -> String {
    let parts = pattern.split('.').enumerate().map(|(index, part)| {
        match (part, segments.get(index).filter(|segment| !segment.is_empty())) {
            ("*", Some(segment)) => segment.clone(),
            ("**", Some(_)) => segments[index..].join("."),
            ("*" | "**", None) => "NAME".into(),
            _ => part.into(),
        }
    });
    parts.collect::<Vec<_>>().join(".")
}

impl Key {
    fn patterns(&self) -> impl Iterator<Item = &'static str> {
        self.names.split_whitespace()
    }

    fn matches(&self, segments: &[String]) -> bool {
        self.patterns().any(|pattern| {
            let parts: Vec<_> = pattern.split('.').collect();
            let is_open_ended = pattern.ends_with("**") && segments.len() > parts.len();
            (is_open_ended || segments.len() == parts.len())
                && parts.iter().zip(segments).all(|(part, segment)| {
                    part == segment || (part.starts_with('*') && !segment.is_empty())
                })
        })
    }
}

impl Effect {
    fn apply(&self, settings: &[&Setting], config: &mut Config) -> Result<()> {
        match self {
            Self::Honoured { apply: Apply::Together(apply), .. } => apply(config, settings),
            Self::Honoured { apply: Apply::Each(apply), .. } => {
                settings.iter().try_for_each(|setting| apply(config, setting))
            }
            Self::Unsupported { severity, reason, unless } => {
                for setting in settings.iter().filter(|s| !unless.iter().any(|word| s.is(word))) {
                    if *severity == Severity::Refuse {
                        return Err(refusal(setting, reason, unless));
                    }
                    config.warnings.push(setting.remark(format_args!("ignored: {reason}")));
                }
                Ok(())
            }
        }
    }
}

fn refusal(setting: &Setting, reason: &str, accepted: &[&str]) -> ConfigError {
    let or_set = accepted.first().map_or_else(String::new, |word| format!(" or set it to {word}"));
    setting.error(format_args!("{reason}, and ignoring this would be unsafe; remove it{or_set}"))
}
