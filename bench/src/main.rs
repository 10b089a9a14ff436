//! A load generator for message brokers, and a side-by-side run of warren and RabbitMQ.

mod broker;
mod client;
mod contender;
mod flow;
mod measure;
mod message;
mod options;
mod report;
mod workload;

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use contender::Contender;
use measure::Reading;
use options::Options;
use report::Outcome;
use workload::{WORKLOADS, Workload};

/// How long a broker may make no progress before the run fails.
const PATIENCE: Duration = Duration::from_secs(20);

/// One broker's readings from each round of a workload, or `None` if any round failed.
type Rounds = Option<Vec<Vec<Reading>>>;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    raise_descriptor_limit()?;
    let contenders = Contender::all(&options);
    let is_chosen = |workload: &&Workload| {
        options.workloads.is_empty() || options.workloads.iter().any(|name| name == workload.name)
    };

    let names = Vec::from_iter(contenders.iter().map(|contender| contender.name));
    writeln!(stdout(), "{}", report::header(&names))?;
    let mut exit_code = ExitCode::SUCCESS;
    for workload in WORKLOADS.iter().filter(is_chosen) {
        let results = run_rounds(workload, &contenders, options.rounds);
        if results.iter().any(Option::is_none) {
            exit_code = ExitCode::FAILURE;
        }
        for (index, row) in workload.rows.iter().enumerate() {
            let outcomes = Vec::from_iter(results.iter().map(|rounds| outcome(rounds, index)));
            writeln!(stdout(), "{}", report::row(row, &outcomes))?;
        }
    }
    Ok(exit_code)
}

/// The brokers take turns, so that a change in the machine's speed falls on both.
fn run_rounds(workload: &Workload, contenders: &[Contender], rounds: u32) -> Vec<Rounds> {
    let mut results = vec![Some(Vec::new()); contenders.len()];
    for _ in 0..rounds {
        for (contender, result) in contenders.iter().zip(&mut results) {
            let Some(rounds) = result else { continue };
            match contender.run(workload) {
                Ok(readings) => rounds.push(readings),
                Err(error) => {
                    eprintln!("{} failed {}: {error:#}", contender.name, workload.name);
                    *result = None;
                }
            }
        }
    }
    results
}

fn outcome(rounds: &Rounds, row: usize) -> Outcome<'_> {
    let Some(rounds) = rounds else { return Outcome::Failed };
    let readings = rounds.iter().filter_map(|readings| readings.get(row)).collect();
    Reading::median(readings).map_or(Outcome::NotMeasured, Outcome::Measured)
}

fn raise_descriptor_limit() -> Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?)
}
