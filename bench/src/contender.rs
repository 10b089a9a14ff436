//! A column of the table: a broker, and the settings that it is run with.

use std::path::PathBuf;

use anyhow::Result;
use nix::unistd::Pid;

use crate::broker::{Broker, Node, Process};
use crate::measure::Reading;
use crate::options::Options;
use crate::workload::{Settings, Trial, Workload};

pub struct Contender {
    pub name: &'static str,
    source: Source,
    settings: Settings,
}

enum Source {
    Running { node: Box<Node>, ca_file: Option<PathBuf> },
    Binary { path: PathBuf, data_root: PathBuf },
}

impl Contender {
    /// One broker, or RabbitMQ and then warren.
    pub fn all(options: &Options) -> Vec<Self> {
        let settings = Settings {
            duration: options.seconds,
            backlog: options.backlog,
            connections: options.connections,
            stream_bytes: options.stream_bytes,
            restart: options.restart,
        };
        let warren = options.warren.clone().map(|path| {
            let source = Source::Binary { path, data_root: options.data_root.clone() };
            Self { name: "warren", source, settings }
        });
        let running = options.pid.map(|pid| {
            let node = Node {
                process: Process(Pid::from_raw(pid)),
                listeners: options.listeners,
                start_time: options.rabbitmq.rabbitmq_start,
            };
            let source = Source::Running { node: Box::new(node), ca_file: options.ca_file.clone() };
            if warren.is_none() {
                return Self { name: "Broker", source, settings };
            }
            let settings = Settings {
                backlog: options.rabbitmq.rabbitmq_backlog,
                connections: options.rabbitmq.rabbitmq_connections,
                ..settings
            };
            Self { name: "RabbitMQ", source, settings }
        });
        running.into_iter().chain(warren).collect()
    }

    /// Runs `workload` once, and returns a reading for each of its rows.
    pub fn run(&self, workload: &Workload) -> Result<Vec<Reading>> {
        let broker = match &self.source {
            Source::Running { node, ca_file } => {
                Broker::Running { node: **node, ca_file: ca_file.clone() }
            }
            Source::Binary { path, data_root } => Broker::start(path, data_root)?,
        };
        let mut trial = Trial { broker, settings: self.settings, trust: None };
        let readings = (workload.run)(&mut trial).and_then(|readings| {
            // Whatever it still has to do must not slow down the next run, on either broker.
            trial.node().process.wait_until_quiet()?;
            trial.broker.stop()?;
            Ok(readings)
        });
        readings.inspect_err(|_| trial.broker.print_log_tail())
    }
}
