//! Text handling that every kind of file needs.

use std::path::{Path, PathBuf};

use crate::ConfigError;

pub(crate) fn read(path: &Path) -> Result<String, ConfigError> {
    std::fs::read_to_string(path).map_err(|error| ConfigError::unreadable(path, error))
}

/// Only absence gives `None`: a file that cannot be read may hold a security setting.
pub(crate) fn read_if_present(path: &Path) -> Result<Option<String>, ConfigError> {
    is_present(path)?.then(|| read(path)).transpose()
}

pub(crate) fn is_present(path: &Path) -> Result<bool, ConfigError> {
    path.try_exists().map_err(|error| ConfigError::unreadable(path, error))
}

/// The regular files that match a wildcard, sorted by name.
pub(crate) fn files_matching(pattern: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let mut files = glob::glob(&pattern.to_string_lossy())
        .map_err(|error| ConfigError::in_file(pattern, error))?
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| ConfigError::unreadable(error.path(), error.error()))?;
    files.retain(|file| file.is_file());
    Ok(files)
}

/// Joins a wildcard to a directory whose own name is taken literally.
pub(crate) fn wildcard_in(directory: &Path, wildcard: &str) -> PathBuf {
    Path::new(&glob::Pattern::escape(&directory.to_string_lossy())).join(wildcard)
}

/// Drops a byte-order mark, and ends every line with `\n`.
pub(crate) fn normalise(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// A hint to append to a message, naming the closest candidate; empty if none is close.
pub(crate) fn did_you_mean<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    candidates
        .map(|candidate| (strsim::damerau_levenshtein(&word, candidate), candidate))
        .min()
        .filter(|(distance, _)| *distance <= word.len().div_ceil(3))
        .map_or_else(String::new, |(_, closest)| format!("; did you mean {closest}?"))
}

/// Looks `word` up, or says which words there are.
pub(crate) fn choose<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("expected one of {}", names.join(", "))
    })
}

pub(crate) fn boolean(word: &str) -> Result<bool, String> {
    choose(word, &[("true", true), ("false", false)])
}

pub(crate) fn regex(pattern: &str) -> Result<String, String> {
    match crate::compile_regex(pattern) {
        Ok(_) => Ok(pattern.into()),
        Err(reason) => Err(format!("expected a regular expression, such as .*: {reason}")),
    }
}

/// A name, which every protocol must be able to carry in an AMQP short string.
pub(crate) fn name(text: &str) -> Result<String, String> {
    if text.is_empty() || text.len() > usize::from(u8::MAX) {
        return Err("expected a name of 1 to 255 bytes".into());
    }
    Ok(text.into())
}
