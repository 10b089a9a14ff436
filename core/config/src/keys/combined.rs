//! Settings that only have a meaning together. Each function gets a group of at least one.

use std::path::Path;

use super::refusal;
use crate::access::GUEST;
use crate::conf::Setting;
use crate::error::Result;
use crate::{AnonymousLogin, Config, LogLevel, Mechanism, Threshold};

const LOG_LEVELS: &[(&str, LogLevel)] = &[
    ("debug", LogLevel::Debug),
    ("info", LogLevel::Info),
    ("notice", LogLevel::Warning),
    ("warning", LogLevel::Warning),
    ("error", LogLevel::Error),
    ("critical", LogLevel::Error),
    ("alert", LogLevel::Error),
    ("emergency", LogLevel::Error),
    ("none", LogLevel::None),
];

const LOCAL_BACKENDS: &[&str] = &[
    "local_filesystem",
    "local",
    "rabbit_definitions_import_local_filesystem",
    "rabbitmq_definitions_import_local_filesystem",
];

pub(super) fn find<'a>(group: &[&'a Setting], key: &str) -> Option<&'a Setting> {
    group.iter().copied().find(|setting| setting.key == key)
}

/// The entries of a list. As in RabbitMQ, `none` on its parent key wins wherever it stands.
pub(super) fn entries<'a>(
    group: &'a [&'a Setting],
    parent: Option<&Setting>,
) -> Result<&'a [&'a Setting]> {
    parent.map_or(Ok(group), |parent| parent.none().map(|()| &[][..]))
}

/// The entries of a list whose order matters. As in RabbitMQ, it is that of the keys.
pub(super) fn in_order<'a>(group: &[&'a Setting]) -> Vec<&'a Setting> {
    let mut entries = group.to_vec();
    entries.sort_by_cached_key(|entry| {
        let index = entry.key.rsplit('.').next().and_then(|index| index.parse::<u64>().ok());
        (index, &entry.key)
    });
    entries
}

/// Replaces `names` with those that are set as `key.NAME = true`.
pub(super) fn names(names: &mut Vec<String>, group: &[&Setting]) -> Result<()> {
    names.clear();
    for entry in entries(group, find(group, "loopback_users"))? {
        if entry.boolean()? {
            names.extend(entry.segments().pop());
        }
    }
    Ok(())
}

pub(super) fn log_level(config: &mut Config, group: &[&Setting]) -> Result<()> {
    for level in
        ["log.default.level", "log.console.level"].iter().filter_map(|key| find(group, key))
    {
        config.log_level = level.choice(LOG_LEVELS)?;
    }
    Ok(())
}

pub(super) fn memory_watermark(config: &mut Config, group: &[&Setting]) -> Result<()> {
    let mut watermark = threshold(group, &mut config.warnings)?;
    if let Threshold::ShareOfMemory(share) = &mut watermark
        && *share > 1.0
    {
        config.warnings.push(group[0].remark("is more than all memory; taken as 1.0"));
        *share = 1.0;
    }
    config.alarms.memory_watermark = watermark;
    Ok(())
}

pub(super) fn disk_free_limit(config: &mut Config, group: &[&Setting]) -> Result<()> {
    config.alarms.disk_free_limit = threshold(group, &mut config.warnings)?;
    Ok(())
}

/// As in RabbitMQ, `….absolute` beats `….relative` wherever it stands.
fn threshold(group: &[&Setting], warnings: &mut Vec<String>) -> Result<Threshold> {
    let ending = |suffix| group.iter().find(|setting| setting.key.ends_with(suffix));
    let Some(absolute) = ending(".absolute") else {
        return group[0].share().map(Threshold::ShareOfMemory);
    };
    if let Some(relative) = ending(".relative") {
        warnings.push(relative.remark(format_args!("ignored: {} is set", absolute.key)));
    }
    absolute.alarm_size(0).map(Threshold::Bytes)
}

pub(super) fn definitions(config: &mut Config, group: &[&Setting]) -> Result<()> {
    for setting in group {
        if setting.key == "definitions.import_backend" {
            if !LOCAL_BACKENDS.iter().any(|backend| setting.is(backend)) {
                return Err(refusal(setting, "warren loads local files only", LOCAL_BACKENDS));
            }
            continue;
        }
        let path = Path::new(&setting.value);
        path.metadata().map_err(|error| setting.error(format_args!("cannot be read: {error}")))?;
        if config.definitions.replace(path.into()).is_some_and(|earlier| earlier != path) {
            return Err(setting.error("another key names other definitions; name one directory"));
        }
    }
    match config.definitions {
        Some(_) => Ok(()),
        None => Err(group[0].error("needs definitions.local.path")),
    }
}

pub(super) fn anonymous_login(config: &mut Config, group: &[&Setting]) -> Result<()> {
    let password = or_guest(find(group, "anonymous_login_pass"), Setting::password)?;
    config.access.anonymous_login = match find(group, "anonymous_login_user") {
        Some(user) if user.is("none") => AnonymousLogin::Disabled,
        Some(user) => AnonymousLogin::User { name: user.name()?, password },
        None if password == GUEST => AnonymousLogin::Guest,
        // Assuming the user would open anonymous login to the network unasked.
        None => return Err(group[0].error("needs anonymous_login_user")),
    };
    Ok(())
}

pub(super) fn stomp_login(config: &mut Config, group: &[&Setting]) -> Result<()> {
    let user = or_guest(find(group, "stomp.default_user"), Setting::name)?;
    let password = or_guest(find(group, "stomp.default_pass"), Setting::password)?;
    config.stomp.default_login = Some((user, password));
    Ok(())
}

fn or_guest(setting: Option<&Setting>, read: fn(&Setting) -> Result<String>) -> Result<String> {
    setting.map_or_else(|| Ok(GUEST.into()), read)
}

pub(super) fn auth_mechanisms(config: &mut Config, group: &[&Setting]) -> Result<()> {
    let choices = Mechanism::ALL.map(|mechanism| (mechanism.name(), mechanism));
    let mechanisms = in_order(group).into_iter().map(|entry| entry.choice(&choices));
    config.access.mechanisms = mechanisms.collect::<Result<_>>()?;
    Ok(())
}
