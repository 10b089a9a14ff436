//! The process's environment, and the defaults that depend on the machine.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::ConfigError;

/// A snapshot of environment variables. Its `Debug` output holds names only.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    is_root: bool,
}

impl Environment {
    /// The variables and user of this process.
    pub fn from_process() -> Self {
        Self {
            is_root: rustix::process::geteuid().is_root(),
            ..Self::from_pairs(std::env::vars_os())
        }
    }

    /// Exactly these variables, for a user who is not root.
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { variables: variables.collect(), is_root: false }
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<&str>, ConfigError> {
        self.get(name)
            .map(|value| value.to_str().ok_or_else(|| ConfigError::new(name, "is not UTF-8")))
            .transpose()
    }

    /// The value of a variable, if it is set, even to nothing.
    pub(crate) fn verbatim(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }

    pub(crate) fn parsed<T: FromStr>(
        &self,
        name: &str,
        expected: &str,
    ) -> Result<Option<T>, ConfigError> {
        let invalid = |_| ConfigError::new(name, format_args!("expected {expected}"));
        self.text(name)?.map(|text| text.parse().map_err(invalid)).transpose()
    }

    /// An empty variable counts as unset, as it does in RabbitMQ.
    fn get(&self, name: &str) -> Option<&OsString> {
        self.variables.get(OsStr::new(name)).filter(|value| !value.is_empty())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}

/// The data directory: `flag`, else `WARREN_DATA_DIR`, else `/var/lib/warren` for root and
/// `warren` in the XDG data directory for others.
pub fn data_dir(flag: Option<&Path>, env: &Environment) -> Result<PathBuf, ConfigError> {
    if let Some(chosen) = flag.map(Path::to_owned).or_else(|| env.path("WARREN_DATA_DIR")) {
        return Ok(chosen);
    }
    if env.is_root {
        return Ok("/var/lib/warren".into());
    }
    env.path("XDG_DATA_HOME")
        .filter(|data_home| data_home.is_absolute())
        .or_else(|| Some(env.path("HOME")?.join(".local/share")))
        .map(|data_home| data_home.join("warren"))
        .ok_or_else(|| {
            ConfigError::new(
                "no data directory",
                "HOME is not set; pass --data-dir or set WARREN_DATA_DIR",
            )
        })
}

/// Completes `name` with this machine's short host name, unless it has a host already.
pub(crate) fn node_name(name: &str) -> String {
    if name.contains('@') {
        return name.into();
    }
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    format!("{name}@{}", host.split_once('.').map_or(&*host, |(short, _)| short))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_directory_comes_from_the_most_specific_source() {
        let pairs = [("WARREN_DATA_DIR", "/data"), ("XDG_DATA_HOME", "/xdg"), ("HOME", "/home/a")];
        let without = |count| Environment::from_pairs(pairs.into_iter().skip(count));
        let found = |env| data_dir(None, &env).unwrap();

        assert_eq!(data_dir(Some(Path::new("flag")), &without(0)).unwrap(), Path::new("flag"));
        assert_eq!(found(without(0)), Path::new("/data"));
        assert_eq!(
            found(Environment { is_root: true, ..without(1) }),
            Path::new("/var/lib/warren")
        );
        assert_eq!(found(without(1)), Path::new("/xdg/warren"));
        assert_eq!(found(without(2)), Path::new("/home/a/.local/share/warren"));
        assert!(data_dir(None, &without(3)).unwrap_err().to_string().contains("--data-dir"));
    }
}
