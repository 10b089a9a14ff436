//! Certificate revocation lists.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::UnixTime;
use warren_config::{CrlCheck, Tls};
use webpki::{
    CertRevocationList, ExpirationPolicy, OwnedCertRevocationList, RevocationCheckDepth,
    RevocationOptions, RevocationOptionsBuilder, UnknownStatusPolicy,
};
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use super::pem;
use super::setup::{Source, TlsError};

/// The lists, and how strictly they are applied.
#[derive(Debug)]
pub(super) struct Revocation {
    check: CrlCheck,
    /// Newest first, because only an issuer's first list is consulted.
    lists: Vec<List>,
}

#[derive(Debug)]
struct List {
    entries: CertRevocationList<'static>,
    /// Both since the epoch.
    this_update: Duration,
    next_update: Option<Duration>,
}

/// Leaves out hidden files, which are often half written.
pub(super) fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

impl Revocation {
    pub(super) fn load(settings: &Tls) -> Result<Self, TlsError> {
        let (check, mut lists) = (settings.crl_check, Vec::new());
        for path in settings.crl_directories.iter().filter(|_| check != CrlCheck::Off) {
            let directory = Source { settings, option: "crl_sources", path };
            let unreadable = |error| directory.error(format_args!("cannot be read: {error}"));
            for path in &files_in(path).map_err(unreadable)? {
                lists.extend(Source { path, ..directory }.parse(parse_lists)?);
            }
        }
        lists.sort_by_key(|list| Reverse(list.this_update));
        Ok(Self { check, lists })
    }

    /// Runs `verify` with the options that webpki is to apply.
    pub(super) fn apply(
        &self,
        verify: impl FnOnce(Option<RevocationOptions<'_>>) -> Result<(), webpki::Error>,
    ) -> Result<(), webpki::Error> {
        let lists: Vec<_> = self.lists.iter().map(|list| &list.entries).collect();
        let Ok(options) = RevocationOptionsBuilder::new(&lists) else {
            return verify(None).and(self.without_list());
        };
        let options = match self.check {
            CrlCheck::BestEffort => options.with_status_policy(UnknownStatusPolicy::Allow),
            CrlCheck::Peer => options
                .with_depth(RevocationCheckDepth::EndEntity)
                .with_expiration_policy(ExpirationPolicy::Enforce),
            _ => options.with_expiration_policy(ExpirationPolicy::Enforce),
        };
        verify(Some(options.build()))
    }

    /// Looks up a certificate that webpki cannot read. The lists are the operator's own files, so
    /// they are believed without their signatures.
    pub(super) fn look_up(
        &self,
        issuer: &[u8],
        serial: &[u8],
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        let Some(list) = self.lists.iter().find(|list| list.entries.issuer() == issuer) else {
            return self.without_list();
        };
        if list.entries.find_serial(serial)?.is_some() {
            return Err(webpki::Error::CertRevoked);
        }
        match list.next_update.map(UnixTime::since_unix_epoch) {
            Some(next_update) if self.is_strict() && next_update <= now => {
                Err(webpki::Error::CrlExpired { time: now, next_update })
            }
            _ => Ok(()),
        }
    }

    fn without_list(&self) -> Result<(), webpki::Error> {
        if self.is_strict() { Err(webpki::Error::UnknownRevocationStatus) } else { Ok(()) }
    }

    fn is_strict(&self) -> bool {
        matches!(self.check, CrlCheck::Chain | CrlCheck::Peer)
    }
}

/// PEM, in which certificates may lie among the lists, or else one list in DER.
fn parse_lists(file: &[u8]) -> Result<Vec<List>, String> {
    let sections = pem::sections(file)?;
    if sections.is_empty() {
        return parse_list(file).map(|list| vec![list]);
    }
    sections.iter().filter(|it| it.label == "X509 CRL").map(|it| parse_list(&it.der)).collect()
}

fn parse_list(der: &[u8]) -> Result<List, String> {
    let bad =
        |error: &dyn std::fmt::Display| format!("is not a revocation list of version 2: {error}");
    let entries = OwnedCertRevocationList::from_der(der).map_err(|error| bad(&error))?.into();
    let list: CertificateList = CertificateList::from_der(der).map_err(|error| bad(&error))?;
    let this_update = list.tbs_cert_list.this_update.to_unix_duration();
    let next_update = list.tbs_cert_list.next_update.map(|time| time.to_unix_duration());
    Ok(List { entries, this_update, next_update })
}
