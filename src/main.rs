//! The `warren` command: it parses the command line and wires the crates together.

mod admin_socket;
mod ctl;
mod serve;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    /// The node's data directory [default: $WARREN_DATA_DIR, else /var/lib/warren for root and
    /// ~/.local/share/warren for others]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the broker until SIGTERM or SIGINT
    Serve {
        /// A file in rabbitmq.conf syntax [default: $RABBITMQ_CONFIG_FILE, else RabbitMQ's usual
        /// place]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Administers a running node, as rabbitmqctl does
    Ctl(ctl::Arguments),
}

fn main() -> ExitCode {
    let Arguments { data_dir, command } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            error.print().ok();
            return if error.use_stderr() { ctl::USAGE.into() } else { ExitCode::SUCCESS };
        }
    };
    match command {
        Command::Ctl(arguments) => ctl::run(arguments, data_dir.as_deref()),
        Command::Serve { config } => match serve::run(config.as_deref(), data_dir.as_deref()) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("warren: {error}");
                ExitCode::FAILURE
            }
        },
    }
}
