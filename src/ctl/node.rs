//! The node's side of `warren ctl`: each verb is one of the broker's administrative operations.

use std::path::PathBuf;
use std::sync::Arc;

use warren_broker::{Broker, Error, ErrorKind};
use warren_config::Permissions;
use warren_plugin_host::Host;

use super::{Answer, Failure, NO_USER, Reply, SOFTWARE, Table, UNAVAILABLE, Verb};

pub struct Node {
    pub broker: Arc<Broker>,
    pub host: Host,
    pub data_dir: PathBuf,
}

impl Node {
    pub async fn execute(&self, verb: Verb) -> Answer {
        let admin = self.broker.admin();
        match verb {
            Verb::Status => return Ok(Reply::Text(self.status())),
            Verb::AddUser { username, password } => admin.add_user(&username, &password).await?,
            Verb::SetPermissions { scope, username, configure, write, read } => {
                let permissions = Permissions { configure, write, read };
                admin.set_permissions(&username, &scope.vhost, permissions).await?;
            }
            Verb::AddVhost { name } => admin.add_vhost(&name).await?,
            Verb::ListQueues { scope, columns } => {
                return Table::select(&admin.list_queues(&scope.vhost)?, &columns)
                    .map(Reply::Table);
            }
        }
        Ok(Reply::Done)
    }

    fn status(&self) -> String {
        let status = self.broker.admin().status();
        let runtime = vec![
            format!("OS PID: {}", std::process::id()),
            format!("Uptime (seconds): {}", status.uptime_seconds),
            format!("warren version: {}", status.version),
            format!("RabbitMQ version: {}", status.rabbitmq_version),
            format!("Node name: {}", status.node),
        ];
        let storage = vec![
            format!("Node data directory: {}", self.data_dir.display()),
            format!("Sync before confirm: {}", status.sync_before_confirm),
            format!(
                "Message cache: {} of {} bytes",
                status.message_cache_bytes, status.message_cache_limit_bytes
            ),
        ];
        let totals = vec![
            format!("Connection count: {}", status.connections),
            format!("Queue count: {}", status.queues),
            format!("Virtual host count: {}", status.vhosts),
        ];
        let dropped = status.dropped.iter().map(|(reason, count)| format!("{reason}: {count}"));
        let listeners = self.host.listening().map(|it| {
            format!(
                "Interface: {}, port: {}, protocol: {}",
                it.address.ip(),
                it.address.port(),
                it.protocol
            )
        });
        let sections = [
            ("Runtime", runtime),
            ("Plugins", self.host.enabled().map(|name| format!(" * {name}")).collect()),
            ("Config files", status.config_files.iter().map(|path| format!(" * {path}")).collect()),
            ("Storage", storage),
            ("Totals", totals),
            ("Dropped messages", dropped.collect()),
            ("Listeners", listeners.collect()),
        ];
        let sections = sections.map(|(title, lines)| match lines.is_empty() {
            true => format!("{title}\n\n(none)\n"),
            false => format!("{title}\n\n{}\n", lines.join("\n")),
        });
        format!("Status of node {} ...\n{}", status.node, sections.join("\n"))
    }
}

impl From<Error> for Failure {
    fn from(Error { kind, text }: Error) -> Self {
        let status = match kind {
            ErrorKind::NoSuchUser => NO_USER,
            ErrorKind::NotFound => UNAVAILABLE,
            _ => SOFTWARE,
        };
        Self { status, text }
    }
}
