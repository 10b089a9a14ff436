//! TLS on rustls.
//!
//! `setup` turns settings and files into rustls's configuration, with `pem` and `private_key` to
//! read them and `verifier` to judge clients. `stream` carries a connection's bytes, and `names`
//! tells who its certificate says the client is.

mod names;
mod pem;
mod private_key;
mod revocation;
mod setup;
mod stream;
#[cfg(test)]
mod tests;
mod verifier;
mod version_1;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::net::TcpStream;
use warren_config::Tls;

use crate::layers::OpenError;
pub use names::ClientCertificate;
use setup::Stamp;
pub use setup::TlsError;
pub(crate) use stream::TlsStream;

/// A new connection looks for renewed files, unless another did so within this time.
const RENEWAL_CHECK: Duration = Duration::from_secs(1);

/// The server's side of TLS for one set of settings. It follows changes to their files.
pub struct TlsAcceptor {
    settings: Tls,
    current: Mutex<Current>,
    /// The files as they were last read. Locked while they are read, off the workers.
    stamps: Mutex<Vec<Stamp>>,
}

struct Current {
    config: Arc<ServerConfig>,
    checked_at: Instant,
}

impl TlsAcceptor {
    /// Reads and checks the files that `settings` names.
    pub fn new(settings: &Tls) -> Result<Self, TlsError> {
        let stamps = Mutex::new(setup::stamps(settings));
        let current = Current { config: setup::load(settings)?, checked_at: Instant::now() };
        Ok(Self { settings: settings.clone(), current: Mutex::new(current), stamps })
    }

    pub(crate) async fn accept(
        self: &Arc<Self>,
        socket: TcpStream,
    ) -> Result<Box<TlsStream>, OpenError> {
        if self.claim_check() {
            let acceptor = self.clone();
            tokio::task::spawn_blocking(move || acceptor.renew()).await.ok();
        }
        let config = self.current.lock().config.clone();
        TlsStream::accept(socket, config).await
    }

    fn claim_check(&self) -> bool {
        let checked_at = &mut self.current.lock().checked_at;
        let is_due = checked_at.elapsed() >= RENEWAL_CHECK;
        if is_due {
            *checked_at = Instant::now();
        }
        is_due
    }

    /// Files are replaced one at a time, so a set that does not fit together is no reason to stop.
    fn renew(&self) {
        let Some(mut known) = self.stamps.try_lock() else { return };
        let stamps = setup::stamps(&self.settings);
        if std::mem::replace(&mut *known, stamps) == *known {
            return;
        }
        match setup::load(&self.settings) {
            Ok(config) => {
                self.current.lock().config = config;
                tracing::info!("read the changed files of {}", self.settings.prefix);
            }
            Err(error) => tracing::error!("the earlier TLS files stay in use: {error}"),
        }
    }
}
