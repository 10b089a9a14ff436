//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{ArgGroup, Parser, value_parser};

use crate::broker::Listeners;
use crate::workload::WORKLOADS;

const RUNNING: &str = "A broker that is already running";
const STARTED: &str = "A warren that is started afresh for each run";

/// Measures a message broker. With both --pid and --warren, compares RabbitMQ with warren.
#[derive(Parser)]
#[command(group = ArgGroup::new("broker").required(true).multiple(true).args(["pid", "warren"]))]
pub struct Options {
    /// The workloads to run [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = workload_names())]
    pub workloads: Vec<String>,
    /// How long to measure each workload
    #[arg(long, default_value = "3", value_parser = parse_seconds)]
    pub seconds: Duration,
    /// How many times to run each workload; the median counts
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// Messages in the backlog
    #[arg(long, value_name = "COUNT", default_value_t = 2_000_000, value_parser = parse_count)]
    pub backlog: u64,
    /// Idle MQTT connections
    #[arg(long, value_name = "COUNT", default_value_t = 10_000, value_parser = parse_count)]
    pub connections: u64,
    /// Write this many bytes of bodies to the stream, however long that takes, and then time a seek
    #[arg(long, value_name = "BYTES", value_parser = parse_count)]
    pub stream_bytes: Option<u64>,

    /// The warren binary
    #[arg(long, value_name = "PATH", help_heading = STARTED)]
    pub warren: Option<PathBuf>,
    /// Where its temporary data directories go: a real disk, or syncs cost nothing
    #[arg(long, value_name = "DIR", default_value = "target/bench", help_heading = STARTED)]
    pub data_root: PathBuf,
    /// Restart it between filling and draining the backlog, and before the seek in a stream
    #[arg(long, requires = "warren", help_heading = STARTED)]
    pub restart: bool,

    /// Its process id
    #[arg(long, value_parser = value_parser!(i32).range(1..), help_heading = RUNNING)]
    pub pid: Option<i32>,
    #[command(flatten, next_help_heading = RUNNING)]
    pub listeners: Listeners,
    /// The CA of its TLS certificate, which must be for localhost
    #[arg(long, value_name = "PATH", requires = "pid", help_heading = RUNNING)]
    pub ca_file: Option<PathBuf>,

    #[command(flatten, next_help_heading = "RabbitMQ's side of a comparison")]
    pub rabbitmq: RabbitMqOptions,
}

/// RabbitMQ takes minutes over the full counts, so it has its own.
#[derive(clap::Args)]
pub struct RabbitMqOptions {
    /// Messages in the backlog
    #[arg(long, value_name = "COUNT", default_value_t = 500_000, value_parser = parse_count)]
    pub rabbitmq_backlog: u64,
    /// Idle MQTT connections
    #[arg(long, value_name = "COUNT", default_value_t = 2_000, value_parser = parse_count)]
    pub rabbitmq_connections: u64,
    /// How long it took from start to ready, which cannot be measured from here
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub rabbitmq_start: Option<Duration>,
}

fn workload_names() -> PossibleValuesParser {
    let names = WORKLOADS.iter().map(|w| PossibleValue::new(w.name).help(w.rows[0].title));
    PossibleValuesParser::new(names)
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "must be above zero");
    Ok(duration)
}

fn parse_count(text: &str) -> Result<u64> {
    Ok(text.parse::<std::num::NonZeroU64>()?.get())
}
