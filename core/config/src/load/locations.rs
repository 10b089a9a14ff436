//! Where RabbitMQ keeps its configuration.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::{ConfigError, Environment, erlang, text};

pub(super) struct Locations<'a> {
    /// The directory of every file that no variable places elsewhere.
    pub system: &'a Path,
    pub named_file: Option<&'a Path>,
    pub env: &'a Environment,
}

impl Locations<'_> {
    /// The files in `rabbitmq.conf` format, in the order to read them.
    pub fn conf_files(&self, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        match self.main_file(warnings)? {
            Some(file) if file.extension().is_some_and(|extension| extension == "config") => {
                refuse_erlang_settings(&file, &text::read(&file)?)?;
            }
            main_file => files.extend(main_file),
        }
        let wildcard = match self.env.path("RABBITMQ_CONFIG_FILES") {
            Some(directory) if directory.is_dir() => text::wildcard_in(&directory, "*"),
            Some(wildcard) => wildcard,
            None => text::wildcard_in(self.system, "conf.d/*.conf"),
        };
        files.extend(text::files_matching(&wildcard)?);

        if let Some(beside) = self.beside_named_file("conf.d").filter(|beside| beside.is_dir())
            && self.env.path("RABBITMQ_CONFIG_FILES").is_none()
            && beside.canonicalize().ok() != self.system.join("conf.d").canonicalize().ok()
        {
            let beside = beside.display();
            warnings.push(format!("{beside}: not read unless RABBITMQ_CONFIG_FILES names it"));
        }
        Ok(files)
    }

    /// Reports settings in the files that RabbitMQ reads and warren cannot.
    pub fn check_unread_files(&self, warnings: &mut Vec<String>) -> Result<()> {
        let advanced_files = match self.env.path("RABBITMQ_ADVANCED_CONFIG_FILE") {
            Some(file) => [Some(file), None],
            None => [
                Some(self.system.join("advanced.config")),
                self.beside_named_file("advanced.config"),
            ],
        };
        for file in advanced_files.iter().flatten() {
            refuse_erlang_settings(file, &text::read_if_present(file)?.unwrap_or_default())?;
        }

        let script_file = self.file("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf");
        let script = text::read_if_present(&script_file)?.unwrap_or_default();
        if script.lines().any(|line| line.contains('=') && !line.trim_start().starts_with('#')) {
            let file = script_file.display();
            warnings.push(format!("{file}: not read; set its variables in the environment"));
        }
        Ok(())
    }

    pub fn enabled_plugins(&self) -> Result<Option<Vec<String>>> {
        let file = self.file("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins");
        let invalid = || {
            ConfigError::in_file(&file, "expected a list such as [rabbitmq_mqtt,rabbitmq_stomp].")
        };
        text::read_if_present(&file)?
            .map(|list| erlang::atoms(&list).ok_or_else(invalid))
            .transpose()
    }

    fn main_file(&self, warnings: &mut Vec<String>) -> Result<Option<PathBuf>> {
        if let Some(file) = self.named_file {
            return Ok(Some(file.into()));
        }
        let stem = self.file("RABBITMQ_CONFIG_FILE", "rabbitmq");
        for file in
            [stem.clone(), stem.with_added_extension("config"), stem.with_added_extension("conf")]
        {
            if text::is_present(&file)? && !file.is_dir() {
                return Ok(Some(file));
            }
        }
        if self.env.path("RABBITMQ_CONFIG_FILE").is_some() {
            warnings.push(format!("RABBITMQ_CONFIG_FILE: there is no file {}", stem.display()));
        }
        Ok(None)
    }

    fn file(&self, variable: &str, usual_name: &str) -> PathBuf {
        self.env.path(variable).unwrap_or_else(|| self.system.join(usual_name))
    }

    fn beside_named_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.named_file?.with_file_name(name))
    }
}

fn refuse_erlang_settings(file: &Path, content: &str) -> Result<()> {
    if erlang::has_settings(content) {
        let problem = "warren does not read Erlang settings; move them to rabbitmq.conf";
        return Err(ConfigError::in_file(file, problem));
    }
    Ok(())
}
