//! The `rabbitmq.conf` format: from files to a list of settings, knowing nothing of what they mean.

mod setting;
mod substitution;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub(crate) use setting::Setting;
use syntax::Statement;

use crate::error::{Line, Result};
use crate::{ConfigError, Environment, text};

/// Only files that include one another nest this deep.
const MAX_INCLUDE_DEPTH: usize = 16;

/// The settings of the files read so far. A later setting replaces an earlier one of the same key.
#[derive(Default)]
pub(crate) struct Conf {
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
    settings: Vec<Setting>,
    include_depth: usize,
}

impl Conf {
    pub fn add_file(&mut self, file: &Path) -> Result<()> {
        self.files.push(file.into());
        self.add_text(&text::read(file)?, file)
    }

    pub fn add_text(&mut self, text: &str, file: &Path) -> Result<()> {
        for statement in syntax::parse(text, file, &mut self.warnings)? {
            match statement {
                Statement::Set(setting) => {
                    self.settings.retain(|earlier| earlier.key != setting.key);
                    self.settings.push(setting);
                }
                Statement::Include { wildcard, line } => self.include(&wildcard, &line)?,
            }
        }
        Ok(())
    }

    /// The settings in force, with every `$(…)` replaced.
    pub fn settings(&self, env: &Environment) -> Result<Vec<Setting>> {
        substitution::expand_all(&self.settings, env)
    }

    fn include(&mut self, wildcard: &str, line: &Line) -> Result<()> {
        if self.include_depth == MAX_INCLUDE_DEPTH {
            return Err(ConfigError::new(line, "include: files include one another in a circle"));
        }
        let directory = line.file.parent().unwrap_or(Path::new(""));
        let files = text::files_matching(&text::wildcard_in(directory, wildcard))?;
        if files.is_empty() {
            self.warnings.push(format!("{line}: include: no file matches {wildcard}"));
        }
        self.include_depth += 1;
        files.iter().try_for_each(|file| self.add_file(file))?;
        self.include_depth -= 1;
        Ok(())
    }
}
