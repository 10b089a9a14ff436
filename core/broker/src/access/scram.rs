//! The server's side of SCRAM-SHA-256 (RFC 7677), without channel binding.
//!
//! The sasl crate's would have us store a key that is as good as the password, and compares proofs
//! in variable time.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Identity, Locality};
use crate::{Broker, Error, ErrorKind, Result};

const ITERATIONS: u32 = 4096;

type Key = [u8; 32];

/// What checks a proof. It can only be made from the password itself.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Verifier {
    salt: [u8; 16],
    stored_key: Key,
    server_key: Key,
}

/// A login that the client has begun.
pub struct Scram {
    login: String,
    header: String,
    nonce: String,
    /// The messages so far, which both proofs sign.
    transcript: String,
    /// Once it is challenged.
    user: Option<(String, Verifier)>,
}

impl Verifier {
    pub(super) fn new(password: &str, salt: [u8; 16]) -> Self {
        let salted: Key =
            pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), &salt, ITERATIONS);
        let stored_key = Sha256::digest(sign(&salted, "Client Key")).into();
        Self { salt, stored_key, server_key: sign(&salted, "Server Key") }
    }

    /// No proof passes it. Its salt is the same each time, so that it does not give away which
    /// users exist.
    fn decoy(user: &str) -> Self {
        static SECRET: LazyLock<Key> = LazyLock::new(rand::random);
        let seed = sign(&SECRET, user);
        Self {
            salt: std::array::from_fn(|at| seed[at]),
            stored_key: rand::random(),
            server_key: [0; 32],
        }
    }
}

impl Scram {
    /// The mechanism's name.
    pub const NAME: &str = "SCRAM-SHA-256";

    /// Reads the client's first message.
    pub fn begin(message: &[u8]) -> Result<Self> {
        Self::parse_first(message, &BASE64.encode(rand::random::<[u8; 18]>())).ok_or_else(malformed)
    }

    /// The name that the client gave.
    pub fn login(&self) -> &str {
        &self.login
    }

    fn parse_first(message: &[u8], own_nonce: &str) -> Option<Self> {
        let message = str::from_utf8(message).ok()?;
        let bare = message.strip_prefix("n,,").or_else(|| message.strip_prefix("y,,"))?;
        let mut fields = bare.split(',');
        let login = fields.next()?.strip_prefix("n=")?.replace("=2C", ",").replace("=3D", "=");
        let nonce =
            fields.next()?.strip_prefix("r=").filter(|it| it.len() <= 1024)?.to_owned() + own_nonce;
        let header = BASE64.encode(&message[..message.len() - bare.len()]);
        Some(Self { login, header, nonce, transcript: bare.into(), user: None })
    }

    fn challenge(&mut self, user: &str, verifier: Verifier) -> String {
        let challenge =
            format!("r={},s={},i={ITERATIONS}", self.nonce, BASE64.encode(verifier.salt));
        self.transcript += &format!(",{challenge}");
        self.user = Some((user.into(), verifier));
        challenge
    }

    /// The server's last message, if the client's holds a good proof.
    fn verify(&self, message: &[u8]) -> Option<String> {
        let (_, verifier) = self.user.as_ref()?;
        let (signed, proof) = str::from_utf8(message).ok()?.rsplit_once(",p=")?;
        let extensions = signed.strip_prefix(&format!("c={},r={}", self.header, self.nonce))?;
        let proof = Key::try_from(BASE64.decode(proof).ok()?).ok()?;
        let transcript = format!("{},{signed}", self.transcript);
        let signature = sign(&verifier.stored_key, &transcript);
        let client_key: Key = std::array::from_fn(|at| proof[at] ^ signature[at]);
        let is_good = bool::from(Sha256::digest(client_key)[..].ct_eq(&verifier.stored_key))
            && (extensions.is_empty() || extensions.starts_with(','));
        is_good.then(|| format!("v={}", BASE64.encode(sign(&verifier.server_key, &transcript))))
    }
}

impl Broker {
    /// The answer to the first message of a client that says it is `user`.
    pub async fn challenge(&self, scram: &mut Scram, user: &str) -> String {
        scram.challenge(user, self.verifier(user).unwrap_or_else(|| Verifier::decoy(user)))
    }

    /// Checks the client's proof, and gives the server's own.
    pub async fn authenticate_proof(
        &self,
        scram: &Scram,
        message: &[u8],
        locality: Locality,
    ) -> Result<(Identity, String)> {
        let (name, verifier) = scram.user.as_ref().ok_or_else(malformed)?;
        let proof =
            scram.verify(message).filter(|_| self.verifier(name).as_ref() == Some(verifier));
        let identity = self.admit_user(name, locality, |_| proof.is_some())?;
        Ok((identity, proof.unwrap_or_default()))
    }

    fn verifier(&self, user: &str) -> Option<Verifier> {
        self.access.read_user(user, |it| it.spec.password.as_ref()?.verifier.clone()).ok()?
    }
}

fn sign(key: &Key, text: &str) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().into()
}

fn malformed() -> Error {
    ErrorKind::AccessRefused.because("the SCRAM message is malformed, or asks for channel binding")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_of_the_rfc_verifies_and_no_change_to_it_does() {
        let (first, own) = (b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO", "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
        let mut scram = Scram::parse_first(first, own).unwrap();
        let salt = BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap().try_into().unwrap();
        scram.challenge("user", Verifier::new("pencil", salt));
        let proof = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
        let last = format!("c=biws,r={},p={proof}", scram.nonce).into_bytes();
        assert_eq!(scram.verify(&last).unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        for at in 0..last.len() {
            let mut changed = last.clone();
            changed[at] ^= 4;
            assert_eq!(scram.verify(&changed), None);
        }
    }
}
