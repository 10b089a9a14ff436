//! The one error type, and the places that it points to.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// Why the configuration cannot be used. The message says where, and never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}"))
    }

    pub(crate) fn in_file(path: &Path, problem: impl Display) -> Self {
        Self::new(path.display(), problem)
    }

    pub(crate) fn unreadable(path: &Path, cause: impl Display) -> Self {
        Self::in_file(path, format_args!("cannot be read: {cause}"))
    }
}

/// A result whose error is a [`ConfigError`].
pub(crate) type Result<T> = std::result::Result<T, ConfigError>;

/// A line of a configuration file, counted from 1.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub file: PathBuf,
    pub number: usize,
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file.display(), self.number)
    }
}
