//! `warren serve`: boots the broker and its plugins, and stops them on a signal.

use std::error::Error;
use std::io::{self, Write};
use std::path::{self, Path};
use std::sync::Arc;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use warren_amqp10::Amqp10;
use warren_broker::{Broker, SystemClock};
use warren_config::{Config, Environment, LogLevel};
use warren_net::{Plugin, SharedPort};
use warren_plugin_host::Host;
use warren_store::DataDir;
use warren_store::disk::OsDisk;

use crate::admin_socket::AdminSocket;
use crate::ctl::Node;

pub fn run(config_file: Option<&Path>, data_dir: Option<&Path>) -> Result<(), Box<dyn Error>> {
    let environment = Environment::from_process();
    let config = Config::load(config_file, &environment)?;
    start_logging(config.log_level);
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    raise_descriptor_limit(config.max_open_files);
    // Messages, password hashes and the admin socket are for the owner alone.
    umask(Mode::RWXG | Mode::RWXO);

    let data_dir =
        DataDir::claim(&path::absolute(warren_config::data_dir(data_dir, &environment)?)?)?;
    let admin_socket = AdminSocket::bind(data_dir.path())?;
    let broker = Broker::open(config, data_dir.path(), Arc::new(OsDisk), Arc::new(SystemClock))?;
    broker.start_housekeeping()?;
    let runtime = runtime(broker.config().worker_threads)?;
    let served = runtime.block_on(serve(&broker, &admin_socket, data_dir.path()));
    // Sessions that are still open log their last changes as they are dropped.
    drop(runtime);
    broker.close()?;
    served
}

/// One core is left to the store's threads and the kernel. A lone worker then keeps all in its own
/// cache and wakes no other, which on two cores is faster than sharing the work.
fn runtime(workers: Option<usize>) -> io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    match workers.unwrap_or(cores - 1) {
        0 | 1 => Builder::new_current_thread().enable_all().build(),
        workers => Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("worker")
            .enable_all()
            .build(),
    }
}

async fn serve(
    broker: &Arc<Broker>,
    admin_socket: &AdminSocket,
    data_dir: &Path,
) -> Result<(), Box<dyn Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let host = Host::start(broker, &built_in_plugins())?;
    let node = Arc::new(Node { broker: broker.clone(), host, data_dir: data_dir.to_owned() });
    admin_socket.spawn(node.clone())?;
    // A closed standard output is no reason to stop serving.
    announce(&node.host).ok();

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        // Closing the broker reports the fault.
        _ = broker.failure() => {}
    }
    tracing::info!("stopping");
    node.host.stop().await;
    Ok(())
}

fn built_in_plugins() -> Vec<Plugin> {
    let amqp = Plugin {
        adapter: |broker| {
            let owner = (warren_amqp091::PLUGINS[0].adapter)(broker);
            Arc::new(SharedPort { is_guests: Amqp10::recognises, guest: Arc::new(Amqp10), owner })
        },
        ..warren_amqp091::PLUGINS[0]
    };
    [
        &[amqp][..],
        &warren_amqp10::PLUGINS,
        &warren_mqtt::PLUGINS,
        &warren_stomp::PLUGINS,
        &warren_stream::PLUGINS,
    ]
    .concat()
}

fn announce(host: &Host) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for listening in host.listening() {
        writeln!(out, "Listening for {} on {}", listening.protocol, listening.address)?;
    }
    writeln!(out, "warren is ready")
}

fn start_logging(level: LogLevel) {
    let level = match level {
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::None => LevelFilter::OFF,
    };
    let logger = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    logger.with_max_level(level).with_target(false).init();
}

fn raise_descriptor_limit(wanted: Option<u64>) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // `None` is no limit. Root may raise the hard limit too.
    let raise = |to: Option<u64>| {
        let maximum = maximum.zip(to).map(|(maximum, to)| maximum.max(to));
        setrlimit(Resource::Nofile, Rlimit { current: to, maximum })
    };
    if let Some(wanted) = wanted {
        match current.filter(|current| *current < wanted).map(|_| raise(Some(wanted))) {
            None | Some(Ok(())) => return,
            Some(Err(error)) => tracing::warn!("cannot allow {wanted} open files: {error}"),
        }
    }
    // macOS reports no hard limit, and refuses to be taken at its word.
    const MACOS_LIMIT: u64 = 10_240;
    if let Err(error) = raise(maximum.or(current.map(|current| current.max(MACOS_LIMIT)))) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
