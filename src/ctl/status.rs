//! What `warren ctl status` prints.

use super::Node;

impl Node {
    pub(super) fn status(&self) -> String {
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
        let memory = vec![
            format!("Total memory used: {} bytes", status.memory_bytes),
            format!("Memory high watermark setting: {} bytes", status.memory_watermark_bytes),
        ];
        let mut disk =
            vec![format!("Low free disk space watermark: {} bytes", status.disk_free_limit_bytes)];
        disk.extend(status.disk_free_bytes.map(|bytes| format!("Free disk space: {bytes} bytes")));
        let alarms =
            [("Memory", status.has_memory_alarm), ("Free disk space", status.has_disk_alarm)];
        let alarms = alarms.iter().filter(|(_, is_raised)| *is_raised);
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
            (
                "Alarms",
                alarms.map(|(name, _)| format!("{name} alarm on node {}", status.node)).collect(),
            ),
            ("Memory", memory),
            ("Free Disk Space", disk),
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
