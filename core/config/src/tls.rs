//! TLS settings, and how a certificate names its holder.

use std::fmt;
use std::path::PathBuf;

use crate::access::HIDDEN;

/// A listener's TLS settings. The files are read by whoever listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    /// What the keys of these settings start with, so that an error can name one.
    pub prefix: String,
    /// The server's certificate, and perhaps its chain and key.
    pub certfile: Option<PathBuf>,
    /// The server's key, unless it is in `certfile`.
    pub keyfile: Option<PathBuf>,
    /// The key's password.
    pub password: Option<KeyPassword>,
    /// The authorities that clients' certificates, and perhaps the server's, come from.
    pub cacertfile: Option<PathBuf>,
    /// Whether clients are asked for a certificate.
    pub verify_peer: bool,
    /// Whether a client that is asked must have one.
    pub fail_if_no_peer_cert: bool,
    /// The most certificates between a client's and the root.
    pub depth: u8,
    /// Which certificates are looked up in revocation lists.
    pub crl_check: CrlCheck,
    /// Where those lists are.
    pub crl_directories: Vec<PathBuf>,
    /// IANA's numbers of the cipher suites, best first. They decide the versions of TLS too.
    pub cipher_suites: Vec<u16>,
    /// Whether the server's order of suites beats the client's.
    pub honor_cipher_order: bool,
    /// Whether a client may resume an earlier session.
    pub reuse_sessions: bool,
}

/// The password of a private key. Its `Debug` output hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct KeyPassword(pub String);

/// Which certificates are looked up in revocation lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrlCheck {
    /// None.
    Off,
    /// The whole chain, and each needs a current list.
    Chain,
    /// The client's own, which needs a current list.
    Peer,
    /// The whole chain, as far as there are lists.
    BestEffort,
}

/// The part of a certificate that serves as a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateField {
    /// The whole subject.
    DistinguishedName,
    /// The subject's common name.
    CommonName,
    /// Of the alternative names of this type, the one at this index.
    AlternativeName(SanType, usize),
}

/// A type of subject alternative name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SanType {
    Dns,
    Ip,
    Email,
    Uri,
    OtherName,
}

/// A cipher suite that warren has.
pub(crate) struct Suite {
    pub number: u16,
    pub version: &'static str,
    /// As Erlang reads it: OpenSSL's name.
    pub name: &'static str,
}

pub(crate) const SUITES: [Suite; 9] = [
    Suite { number: 0x1302, version: "tlsv1.3", name: "TLS_AES_256_GCM_SHA384" },
    Suite { number: 0x1301, version: "tlsv1.3", name: "TLS_AES_128_GCM_SHA256" },
    Suite { number: 0x1303, version: "tlsv1.3", name: "TLS_CHACHA20_POLY1305_SHA256" },
    Suite { number: 0xc02c, version: "tlsv1.2", name: "ECDHE-ECDSA-AES256-GCM-SHA384" },
    Suite { number: 0xc02b, version: "tlsv1.2", name: "ECDHE-ECDSA-AES128-GCM-SHA256" },
    Suite { number: 0xcca9, version: "tlsv1.2", name: "ECDHE-ECDSA-CHACHA20-POLY1305" },
    Suite { number: 0xc030, version: "tlsv1.2", name: "ECDHE-RSA-AES256-GCM-SHA384" },
    Suite { number: 0xc02f, version: "tlsv1.2", name: "ECDHE-RSA-AES128-GCM-SHA256" },
    Suite { number: 0xcca8, version: "tlsv1.2", name: "ECDHE-RSA-CHACHA20-POLY1305" },
];

impl Default for Tls {
    fn default() -> Self {
        Self {
            prefix: "ssl_options".into(),
            certfile: None,
            keyfile: None,
            password: None,
            cacertfile: None,
            verify_peer: false,
            fail_if_no_peer_cert: true,
            depth: 10,
            crl_check: CrlCheck::Off,
            crl_directories: Vec::new(),
            cipher_suites: SUITES.iter().map(|suite| suite.number).collect(),
            honor_cipher_order: false,
            reuse_sessions: true,
        }
    }
}

impl fmt::Debug for KeyPassword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}
