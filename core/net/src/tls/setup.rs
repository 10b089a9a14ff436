//! From settings and their files to rustls's configuration.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ALL_VERSIONS, ServerConfig};
use warren_config::Tls;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::revocation::{self, Revocation};
use super::verifier::Verifier;
use super::{pem, private_key};

/// Why TLS cannot be set up. It names the setting and its file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TlsError(String);

/// Tells whether a file has changed: its inode, size, and time of last change.
pub(super) type Stamp = Option<(u64, u64, i64, i64)>;

/// A certificate from a file, as it is sent and as it is read.
pub(super) struct Loaded {
    pub(super) der: CertificateDer<'static>,
    parsed: Certificate,
}

/// A file, and the setting that names it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) settings: &'a Tls,
    pub(super) option: &'static str,
    pub(super) path: &'a Path,
}

pub(super) fn stamps(settings: &Tls) -> Vec<Stamp> {
    let files = [&settings.certfile, &settings.keyfile, &settings.cacertfile];
    let lists = settings.crl_directories.iter().flat_map(|it| revocation::files_in(it)).flatten();
    let stamp = |path: PathBuf| {
        path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
    };
    files.into_iter().flatten().cloned().chain(lists).map(stamp).collect()
}

pub(super) fn load(settings: &Tls) -> Result<Arc<ServerConfig>, TlsError> {
    let source = |option, path| Source { settings, option, path };
    let unset = |option| TlsError(format!("{}.{option} is not set", settings.prefix));
    let certfile =
        source("certfile", settings.certfile.as_deref().ok_or_else(|| unset("certfile"))?);
    let keyfile = settings.keyfile.as_deref().map_or(certfile, |path| source("keyfile", path));
    let cacertfile = settings.cacertfile.as_deref().map(|path| source("cacertfile", path));
    let authorities = cacertfile.map(Source::certificates).transpose()?.unwrap_or_default();

    let provider = Arc::new(provider(settings));
    let identity = identity(certfile, keyfile, &authorities, &provider)?;
    let has_suite = |version: &_| provider.cipher_suites.iter().any(|it| it.version() == *version);
    let versions: Vec<_> = ALL_VERSIONS.iter().copied().filter(has_suite).collect();
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(|error| TlsError(format!("{}.ciphers: {error}", settings.prefix)))?;
    let builder = if settings.verify_peer {
        let cacertfile = cacertfile.ok_or_else(|| unset("cacertfile"))?;
        let verifier = Verifier::new(settings, authorities, Revocation::load(settings)?, &provider);
        builder.with_client_cert_verifier(Arc::new(verifier.map_err(|it| cacertfile.error(it))?))
    } else {
        builder.with_no_client_auth()
    };

    let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    config.ignore_client_order = settings.honor_cipher_order;
    // A resumed session is not verified again, so it would outlive its certificate.
    if !settings.reuse_sessions || settings.verify_peer {
        config.session_storage = Arc::new(NoServerSessionStorage {});
    }
    Ok(Arc::new(config))
}

fn provider(settings: &Tls) -> CryptoProvider {
    let suite = |number: &u16| {
        aws_lc_rs::ALL_CIPHER_SUITES.iter().find(|it| u16::from(it.suite()) == *number).copied()
    };
    let cipher_suites = settings.cipher_suites.iter().filter_map(suite).collect();
    CryptoProvider { cipher_suites, ..aws_lc_rs::default_provider() }
}

/// The server's key and chain. As in Erlang, `authorities` completes the chain.
fn identity(
    certfile: Source<'_>,
    keyfile: Source<'_>,
    authorities: &[Loaded],
    provider: &CryptoProvider,
) -> Result<CertifiedKey, TlsError> {
    let own = certfile.certificates()?;
    let key = keyfile.parse(|file| {
        let key = private_key::read(file, keyfile.settings.password.as_ref())?;
        provider.key_provider.load_private_key(key).map_err(|_| {
            "is not RSA of 2048 bits or more, ECDSA on a NIST curve, or Ed25519".to_owned()
        })
    })?;
    // rustls would check this too, but refuses a certificate of version 1 as it does.
    let certified = own[0].parsed.tbs_certificate().subject_public_key_info().to_der().ok();
    if key.public_key().as_deref() != certified.as_deref() {
        let certificate = certfile.path.display();
        return Err(
            keyfile.error(format_args!("is not the key of the certificate in {certificate}"))
        );
    }
    let issuer = |it: &&Loaded| authorities.iter().find(|ca| !ca.is_root() && ca.is_issuer_of(it));
    let missing = std::iter::successors(own.last(), issuer).skip(1).take(authorities.len());
    Ok(CertifiedKey::new(own.iter().chain(missing).map(|it| it.der.clone()).collect(), key))
}

impl Loaded {
    pub(super) fn is_root(&self) -> bool {
        self.is_issuer_of(self)
    }

    fn is_issuer_of(&self, other: &Self) -> bool {
        self.parsed.tbs_certificate().subject() == other.parsed.tbs_certificate().issuer()
    }
}

impl Source<'_> {
    pub(super) fn error(self, problem: impl Display) -> TlsError {
        let Self { settings, option, path } = self;
        TlsError(format!("{}.{option}: {} {problem}", settings.prefix, path.display()))
    }

    pub(super) fn parse<T>(
        self,
        parse: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, TlsError> {
        let file = std::fs::read(self.path).map_err(|error| format!("cannot be read: {error}"));
        file.and_then(|file| parse(&file)).map_err(|problem| self.error(problem))
    }

    /// At least one.
    fn certificates(self) -> Result<Vec<Loaded>, TlsError> {
        let mut certificates = Vec::new();
        for section in self.parse(pem::sections)?.into_iter().filter(|it| it.label == "CERTIFICATE")
        {
            let parsed = Certificate::from_der(&section.der)
                .map_err(|error| self.error(format_args!("holds a bad certificate: {error}")))?;
            certificates.push(Loaded { der: section.der.into(), parsed });
        }
        if certificates.is_empty() {
            return Err(self.error("holds no PEM certificate"));
        }
        Ok(certificates)
    }
}
