//! Starts and stops the warren binary.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{Listeners, Node, Process};
use crate::PATIENCE;

const CONFIG_FILE: &str = "rabbitmq.conf";
const LOG_FILE: &str = "stderr.log";
const CONFIG: &str = "\
listeners.tcp.1 = 127.0.0.1:0
mqtt.listeners.tcp.1 = 127.0.0.1:0
stomp.listeners.tcp.1 = 127.0.0.1:0
stream.listeners.tcp.1 = 127.0.0.1:0
web_stomp.tcp.ip = 127.0.0.1
web_stomp.tcp.port = 0
web_amqp.tcp.ip = 127.0.0.1
web_amqp.tcp.port = 0
web_mqtt.tcp.ip = 127.0.0.1
web_mqtt.tcp.port = 0
mqtt.prefetch = 1000
";
const TLS_LISTENERS: &str = "\
listeners.ssl.1 = 127.0.0.1:0
mqtt.listeners.ssl.1 = 127.0.0.1:0
";

/// A temporary directory with a broker's configuration, data and log.
pub struct Home {
    binary: PathBuf,
    directory: TempDir,
}

impl Home {
    pub fn create(binary: &Path, data_root: &Path) -> Result<Self> {
        let directory = fs::create_dir_all(data_root)
            .and_then(|()| TempDir::with_prefix_in("warren-", data_root))
            .with_context(|| format!("cannot make a directory in {}", data_root.display()))?;
        fs::write(directory.path().join(CONFIG_FILE), CONFIG)?;
        Ok(Self { binary: binary.to_owned(), directory })
    }

    /// Adds TLS listeners for the next start, and returns the file of their self-signed certificate.
    pub fn configure_tls(&self) -> Result<PathBuf> {
        let (made, file) =
            (rcgen::generate_simple_self_signed(["localhost".into()])?, self.path("server.pem"));
        fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem())?;
        let config = format!("{CONFIG}{TLS_LISTENERS}ssl_options.certfile = {}\n", file.display());
        fs::write(self.path(CONFIG_FILE), config)?;
        Ok(file)
    }

    /// Starts the broker, and waits until it is ready.
    pub fn serve(&self) -> Result<Server> {
        Server::start(&mut self.command()?)
            .with_context(|| format!("cannot start {}", self.binary.display()))
            .inspect_err(|_| self.print_log_tail())
    }

    pub fn print_log_tail(&self) {
        const LINES: usize = 20;
        let log = fs::read_to_string(self.path(LOG_FILE)).unwrap_or_default();
        for line in log.lines().skip(log.lines().count().saturating_sub(LINES)) {
            eprintln!("warren: {line}");
        }
    }

    fn command(&self) -> Result<Command> {
        let mut command = Command::new(&self.binary);
        command.arg("serve");
        command.arg("--config").arg(self.path(CONFIG_FILE));
        command.arg("--data-dir").arg(self.path("data"));
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(File::create(self.path(LOG_FILE))?);
        // warren reads RabbitMQ's variables, and any that are set here are meant for RabbitMQ.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"RABBITMQ_") {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

/// A warren process, which is killed if it is dropped before it has been stopped.
pub struct Server {
    child: Child,
    pub node: Node,
}

impl Server {
    fn start(command: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let child = command.spawn()?;
        let process = Process(Pid::from_raw(child.id().try_into()?));
        let node = Node { process, listeners: Listeners::default(), start_time: None };
        let mut server = Self { child, node };
        server.node.listeners = server.read_announcements()?;
        server.node.start_time = Some(started.elapsed());
        Ok(server)
    }

    /// Stops the broker as a service manager would, and requires a clean exit.
    pub fn stop(&mut self) -> Result<()> {
        kill(self.node.process.0, Signal::SIGTERM)?;
        let asked = Instant::now();
        while asked.elapsed() < PATIENCE {
            if let Some(status) = self.child.try_wait()? {
                ensure!(status.success(), "warren ended with {status}");
                return Ok(());
            }
            thread::sleep(Duration::from_millis(5));
        }
        bail!("warren is still running {PATIENCE:?} after SIGTERM")
    }

    fn read_announcements(&mut self) -> Result<Listeners> {
        let stdout = BufReader::new(self.child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        // Reads on when nobody listens any more, so that the broker never blocks on a full pipe.
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        });

        let mut listeners = Listeners::default();
        loop {
            let line = lines.recv_timeout(PATIENCE).ok().context("it never said it was ready")?;
            if line == "warren is ready" {
                return Ok(listeners);
            }
            let listener = line.strip_prefix("Listening for ").and_then(|l| l.split_once(" on "));
            match listener {
                Some(("amqp", address)) => listeners.amqp = Some(address.parse()?),
                Some(("mqtt", address)) => listeners.mqtt = Some(address.parse()?),
                Some(("amqp/ssl", address)) => listeners.amqps = Some(address.parse()?),
                Some(("mqtt/ssl", address)) => listeners.mqtts = Some(address.parse()?),
                Some(("stream", address)) => listeners.stream = Some(address.parse()?),
                Some(("stomp", address)) => listeners.stomp = Some(address.parse()?),
                Some(("http/web-stomp", address)) => listeners.web_stomp = Some(address.parse()?),
                Some(("http/web-mqtt", address)) => listeners.web_mqtt = Some(address.parse()?),
                Some(("http/web-amqp", address)) => listeners.web_amqp = Some(address.parse()?),
                _ => {}
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Both do nothing to a child that has already been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
