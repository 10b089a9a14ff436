//! `warren ctl`: rabbitmqctl's verbs, output and exit codes.

mod node;
mod status;
mod table;
mod verb;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use warren_config::Environment;

use crate::admin_socket;
pub use node::Node;
use table::Table;
pub use verb::Verb;

pub const USAGE: u8 = 64;
const NO_USER: u8 = 67;
const UNAVAILABLE: u8 = 69;
const SOFTWARE: u8 = 70;

#[derive(clap::Args)]
pub struct Arguments {
    /// Leaves out informational messages
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Leaves out informational messages and table headers
    #[arg(short, long, global = true)]
    silent: bool,
    /// Leaves out table headers
    #[arg(long, global = true)]
    no_table_headers: bool,
    #[command(subcommand)]
    verb: Verb,
}

pub type Answer = Result<Reply, Failure>;

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    Text(String),
    Table(Table),
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    status: u8,
    text: String,
}

pub fn run(arguments: Arguments, data_dir: Option<&Path>) -> ExitCode {
    let Arguments { quiet, silent, no_table_headers, verb } = arguments;
    // A reader that has seen enough, such as `head`, is no failure.
    let print = |text: &str| io::stdout().write_all(text.as_bytes()).ok();
    if !quiet && !silent {
        verb.banner().map(|banner| print(&format!("{banner} ...\n")));
    }
    match ask(data_dir, &verb) {
        Ok(Reply::Done) => None,
        Ok(Reply::Text(text)) => print(&text),
        Ok(Reply::Table(table)) => print(&table.render(!silent && !no_table_headers)),
        Err(Failure { status, text }) => {
            eprintln!("Error:\n{text}");
            return status.into();
        }
    };
    ExitCode::SUCCESS
}

fn ask(data_dir: Option<&Path>, verb: &Verb) -> Answer {
    let data_dir = warren_config::data_dir(data_dir, &Environment::from_process())
        .map_err(|error| Failure { status: USAGE, text: error.to_string() })?;
    admin_socket::ask(&data_dir, verb).map_err(|error| Failure {
        status: UNAVAILABLE,
        text: format!("no node answers in the data directory {}: {error}", data_dir.display()),
    })?
}
