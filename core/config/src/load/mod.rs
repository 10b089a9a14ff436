//! Puts a [`Config`] together from files and environment variables.

mod locations;
#[cfg(test)]
mod tests;

use std::path::Path;

use locations::Locations;

use crate::conf::Conf;
use crate::environment::node_name;
use crate::error::Result;
use crate::{Config, ConfigError, Environment, ListenAddress, Listeners, keys};

const SYSTEM_DIRECTORY: &str = "/etc/rabbitmq";
const AMQP_PORT: u16 = 5672;

impl Config {
    /// Reads the files and variables that RabbitMQ would, with `named_file` as the main file.
    pub fn load(named_file: Option<&Path>, env: &Environment) -> Result<Self> {
        Self::load_from(&Locations { system: Path::new(SYSTEM_DIRECTORY), named_file, env })
    }

    /// Reads the text of one `rabbitmq.conf`, in an empty environment.
    pub fn parse(text: &str) -> Result<Self> {
        let mut conf = Conf::default();
        conf.add_text(text, Path::new("rabbitmq.conf"))?;
        Self::from_conf(conf, &Environment::default())
    }

    fn load_from(locations: &Locations) -> Result<Self> {
        let mut conf = Conf::default();
        for file in locations.conf_files(&mut conf.warnings)? {
            conf.add_file(&file)?;
        }
        locations.check_unread_files(&mut conf.warnings)?;
        let config = Self::from_conf(conf, locations.env)?;
        Ok(Self { enabled_plugins: locations.enabled_plugins()?, ..config })
    }

    fn from_conf(conf: Conf, env: &Environment) -> Result<Self> {
        let settings = conf.settings(env)?;
        let mut config = Self { files: conf.files, warnings: conf.warnings, ..Self::default() };
        keys::apply(&settings, &mut config)?;
        config.apply_environment(env)?;
        Ok(config)
    }

    fn apply_environment(&mut self, env: &Environment) -> Result<()> {
        for (variable, field) in [
            ("RABBITMQ_DEFAULT_USER", &mut self.access.default_user),
            ("RABBITMQ_DEFAULT_PASS", &mut self.access.default_pass),
            ("RABBITMQ_DEFAULT_VHOST", &mut self.access.default_vhost),
        ] {
            if let Some(value) = env.text(variable)? {
                *field = value.into();
            }
        }
        if let Some(name) = env.text("RABBITMQ_NODENAME")? {
            if name.split('@').count() > 2 || name.split('@').any(str::is_empty) {
                return Err(ConfigError::new("RABBITMQ_NODENAME", "expected NAME or NAME@HOST"));
            }
            self.node_name = node_name(name);
        }
        self.max_open_files = env.parsed("RABBITMQ_MAX_OPEN_FILES", "a whole number")?;

        let ip = env.parsed("RABBITMQ_NODE_IP_ADDRESS", "an IP address")?;
        let port = env.parsed("RABBITMQ_NODE_PORT", "a port up to 65535")?;
        if self.amqp.listen.plain == Listeners::Default && (ip.is_some() || port.is_some()) {
            let address = ListenAddress { ip, port: port.unwrap_or(AMQP_PORT) };
            self.amqp.listen.plain = Listeners::Configured(vec![address]);
        }
        Ok(())
    }
}
