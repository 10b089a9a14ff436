//! The client's side of TLS, with no I/O of its own once the handshake is done.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

/// The authorities that a broker's certificate, for `localhost`, may come from.
pub struct Trust(Arc<ClientConfig>);

impl Trust {
    pub fn load(ca_file: &Path) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        let unreadable = || format!("cannot read {}", ca_file.display());
        for certificate in CertificateDer::pem_file_iter(ca_file).with_context(unreadable)? {
            roots.add(certificate.with_context(unreadable)?)?;
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Self(Arc::new(builder.with_root_certificates(roots).with_no_client_auth())))
    }
}

pub(super) struct Session {
    connection: ClientConnection,
    /// Records that the socket has yet to take.
    pub(super) unsent: Vec<u8>,
}

impl Session {
    pub(super) fn open(socket: &mut TcpStream, trust: &Trust) -> Result<Self> {
        let mut connection = ClientConnection::new(trust.0.clone(), "localhost".try_into()?)?;
        connection.set_buffer_limit(None);
        connection.complete_io(socket).context("the TLS handshake failed")?;
        Ok(Self { connection, unsent: Vec::new() })
    }

    pub(super) fn wrap(&mut self, plaintext: &[u8]) -> Result<()> {
        self.connection.writer().write_all(plaintext)?;
        while self.connection.wants_write() {
            self.connection.write_tls(&mut self.unsent)?;
        }
        Ok(())
    }

    /// Takes all of `records`, and appends what they hold to `plaintext`.
    pub(super) fn unwrap(&mut self, mut records: &[u8], plaintext: &mut Vec<u8>) -> Result<usize> {
        let size = records.len();
        while !records.is_empty() {
            self.connection.read_tls(&mut records)?;
            self.connection.process_new_packets()?;
            match self.connection.reader().read_to_end(plaintext) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => bail!("the broker closed the connection"),
            }
        }
        Ok(size)
    }
}
