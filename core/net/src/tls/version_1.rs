//! X.509 certificates of version 1, which webpki refuses. Many devices have one: before OpenSSL
//! 3.2, `openssl x509 -req` made them unless it was given extensions.
//!
//! Having no extensions, such a certificate is simple to judge if a root signed it directly.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime,
};
use rustls::{CertificateError, DigitallySignedStruct};
use webpki::{Error, RawPublicKeyEntity};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::{Certificate, Version};

use super::revocation::Revocation;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(super) struct Version1 {
    certificate: Certificate,
    pub(super) key: SubjectPublicKeyInfoDer<'static>,
}

impl Version1 {
    /// Gives nothing for any other certificate.
    pub(super) fn parse(der: &[u8]) -> Option<Self> {
        let certificate = Certificate::from_der(der).ok()?;
        let fields = certificate.tbs_certificate();
        let key = fields.subject_public_key_info().to_der().ok()?.into();
        (fields.version() == Version::V1 && fields.extensions().is_none())
            .then_some(Self { certificate, key })
    }

    pub(super) fn verify(
        &self,
        roots: &[TrustAnchor<'_>],
        algorithms: &[Algorithm],
        revocation: &Revocation,
        now: UnixTime,
    ) -> Result<(), Error> {
        let fields = self.certificate.tbs_certificate();
        let (issuer, algorithm) = (contents(fields.issuer())?, contents(fields.signature())?);
        let signed = fields.to_der().or(Err(Error::BadDer))?;
        let signature = self.certificate.signature().as_bytes().ok_or(Error::BadDer)?;
        let has_signed = |root: &TrustAnchor<'_>| {
            let named = algorithms.iter().filter(|it| *it.signature_alg_id() == algorithm[..]);
            is_signed(&webpki::spki_for_anchor(root), named, &signed, signature)
        };
        // A root's limits on names cannot be checked here, so such a root vouches for none.
        let mut issuers =
            roots.iter().filter(|it| *it.subject == issuer[..] && it.name_constraints.is_none());
        if !issuers.any(has_signed) {
            return Err(Error::UnknownIssuer);
        }
        let [not_before, not_after] = [fields.validity().not_before, fields.validity().not_after]
            .map(|time| UnixTime::since_unix_epoch(time.to_unix_duration()));
        if now < not_before {
            return Err(Error::CertNotValidYet { time: now, not_before });
        }
        if now > not_after {
            return Err(Error::CertExpired { time: now, not_after });
        }
        // webpki keeps a serial number as it is encoded.
        revocation.look_up(&issuer, &contents(fields.serial_number())?, now)
    }

    /// rustls checks a bare key's signature for TLS 1.3 only.
    pub(super) fn verify_tls12_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let schemes = algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        is_signed(&self.key, schemes.flat_map(|(_, all)| *all), message, signed.signature())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }
}

fn is_signed<'a>(
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'a Algorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key)
        .is_ok_and(|key| algorithms.any(|it| key.verify_signature(*it, message, signature).is_ok()))
}

/// A value's DER without its tag and length, which is how webpki holds names and algorithms.
fn contents(value: &impl EncodeValue) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    value.encode_value(&mut bytes).or(Err(Error::BadDer))?;
    Ok(bytes)
}
