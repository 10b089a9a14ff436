//! RabbitMQ's password hashes: four bytes of salt, then the digest of the salt and the password.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::Digest;
use subtle::ConstantTimeEq;
use warren_config::HashAlgorithm;

use super::scram::Verifier;

const SALT_LEN: usize = 4;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PasswordHash {
    pub(crate) algorithm: HashAlgorithm,
    pub(crate) bytes: Vec<u8>,
    /// Absent if only the hash was ever known.
    pub(crate) verifier: Option<Verifier>,
}

impl PasswordHash {
    pub(crate) fn new(algorithm: HashAlgorithm, password: &str) -> Self {
        let salt: [u8; SALT_LEN] = rand::random();
        let bytes = [&salt, &*digest(algorithm, &salt, password.as_bytes())].concat();
        let verifier = (!password.is_empty()).then(|| Verifier::new(password, rand::random()));
        Self { algorithm, bytes, verifier }
    }

    /// As in RabbitMQ, an empty password never passes.
    pub(crate) fn matches(&self, password: &[u8]) -> bool {
        let Some((salt, expected)) = self.bytes.split_at_checked(SALT_LEN) else { return false };
        bool::from(digest(self.algorithm, salt, password).ct_eq(expected)) && !password.is_empty()
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PasswordHash").field("algorithm", &self.algorithm).finish_non_exhaustive()
    }
}

fn digest(algorithm: HashAlgorithm, salt: &[u8], password: &[u8]) -> Vec<u8> {
    fn with<D: Digest>(salt: &[u8], password: &[u8]) -> Vec<u8> {
        D::new().chain_update(salt).chain_update(password).finalize().to_vec()
    }
    match algorithm {
        HashAlgorithm::Sha256 => with::<sha2::Sha256>(salt, password),
        HashAlgorithm::Sha512 => with::<sha2::Sha512>(salt, password),
        HashAlgorithm::Md5 => with::<md5::Md5>(salt, password),
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    #[test]
    fn the_worked_example_of_rabbitmqs_documentation_verifies() {
        let bytes = BASE64_STANDARD.decode("kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR");
        let hash = PasswordHash {
            algorithm: HashAlgorithm::Sha256,
            bytes: bytes.unwrap(),
            verifier: None,
        };
        assert!(hash.matches(b"test12"));
        assert!(!hash.matches(b"test13"));
    }

    #[test]
    fn every_algorithm_accepts_its_password_and_never_an_empty_one() {
        for algorithm in [HashAlgorithm::Sha256, HashAlgorithm::Sha512, HashAlgorithm::Md5] {
            assert!(PasswordHash::new(algorithm, "secret").matches(b"secret"));
            assert!(!PasswordHash::new(algorithm, "").matches(b""));
        }
    }
}
