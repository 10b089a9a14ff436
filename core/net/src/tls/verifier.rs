//! Judges a client's certificate, and logs why it refuses one.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use warren_config::Tls;
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};

use super::ClientCertificate;
use super::revocation::Revocation;
use super::setup::Loaded;
use super::version_1::Version1;

#[derive(Debug)]
pub(super) struct Verifier {
    roots: Vec<TrustAnchor<'static>>,
    root_names: Vec<DistinguishedName>,
    /// They complete a client's chain, and are themselves checked against a root.
    intermediates: Vec<CertificateDer<'static>>,
    revocation: Revocation,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
    depth: usize,
}

impl Verifier {
    pub(super) fn new(
        settings: &Tls,
        authorities: Vec<Loaded>,
        revocation: Revocation,
        provider: &CryptoProvider,
    ) -> Result<Self, String> {
        let has_root = authorities.iter().any(Loaded::is_root);
        let (mut roots, mut root_names, mut intermediates) = (Vec::new(), Vec::new(), Vec::new());
        for authority in &authorities {
            let anchor = webpki::anchor_from_trusted_cert(&authority.der)
                .map_err(|error| format!("holds a bad certificate: {error}"))?;
            root_names.push(DistinguishedName::in_sequence(&anchor.subject));
            if authority.is_root() || !has_root {
                roots.push(anchor.to_owned());
            } else {
                intermediates.push(authority.der.clone());
            }
        }
        Ok(Self {
            roots,
            root_names,
            intermediates,
            revocation,
            algorithms: provider.signature_verification_algorithms,
            is_mandatory: settings.fail_if_no_peer_cert,
            depth: settings.depth.into(),
        })
    }

    fn verify(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        let (algorithms, roots) = (self.algorithms.all, &self.roots);
        if let Some(old) = Version1::parse(certificate) {
            return old.verify(roots, algorithms, &self.revocation, now);
        }
        let certificate = EndEntityCert::try_from(certificate)?;
        let chain: Vec<_> =
            chain.iter().chain(&self.intermediates).map(|it| it[..].into()).collect();
        let check_depth = |path: &VerifiedPath<'_>| {
            let fits = path.intermediate_certificates().count() <= self.depth;
            if fits { Ok(()) } else { Err(webpki::Error::MaximumPathDepthExceeded) }
        };
        self.revocation.apply(|lists| {
            let usage = KeyUsage::client_auth();
            certificate
                .verify_for_usage(algorithms, roots, &chain, now, usage, lists, Some(&check_depth))
                .map(drop)
        })
    }
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.root_names
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let Err(error) = self.verify(certificate, chain, now) else {
            return Ok(ClientCertVerified::assertion());
        };
        let (alert, reason) = explain(&error);
        let subject = ClientCertificate::from_der(certificate).map(|it| it.subject);
        let subject = subject.as_deref().unwrap_or("an unreadable subject");
        tracing::warn!("refused the certificate of {subject:.500}: {reason} ({error})");
        Err(alert.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match Version1::parse(certificate) {
            Some(old) => old.verify_tls12_signature(message, signed, &self.algorithms),
            None => crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.algorithms;
        match Version1::parse(certificate) {
            Some(old) => {
                crypto::verify_tls13_signature_with_raw_key(message, &old.key, signed, algorithms)
            }
            None => crypto::verify_tls13_signature(message, certificate, signed, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// What decides the client's alert, and the reason for the log.
fn explain(error: &webpki::Error) -> (CertificateError, &'static str) {
    use {CertificateError as Alert, webpki::Error as Why};
    match error {
        Why::UnknownIssuer => (Alert::UnknownIssuer, "no CA in cacertfile issued it"),
        Why::CertExpired { .. } => (Alert::Expired, "it has expired"),
        Why::CertNotValidYet { .. } => (Alert::NotValidYet, "it is not valid yet"),
        Why::CertRevoked => (Alert::Revoked, "it is revoked"),
        Why::UnknownRevocationStatus => {
            (Alert::UnknownRevocationStatus, "there is no revocation list of its issuer")
        }
        Why::CrlExpired { .. } => {
            (Alert::ExpiredRevocationList, "its issuer's revocation list has expired")
        }
        Why::RequiredEkuNotFoundContext(_) => (Alert::InvalidPurpose, "it is not for clients"),
        Why::CaUsedAsEndEntity => (Alert::InvalidPurpose, "it is a CA's"),
        Why::MaximumPathDepthExceeded => (Alert::UnknownIssuer, "its chain is longer than depth"),
        Why::InvalidSignatureForPublicKey => (Alert::BadSignature, "its signature is wrong"),
        _ => (Alert::BadEncoding, "it is malformed, or uses a weak or unknown algorithm"),
    }
}
