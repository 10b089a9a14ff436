//! Who may log in, and the user and vhost that a new node starts with.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::CertificateField;

/// Login rules, and what is created on a node's first boot.
#[derive(Clone, PartialEq, Eq)]
pub struct Access {
    /// The first user.
    pub default_user: String,
    /// The first user's password.
    pub default_pass: String,
    /// The first vhost.
    pub default_vhost: String,
    /// The first user's tags.
    pub default_user_tags: Vec<String>,
    /// The first user's rights in the first vhost.
    pub default_permissions: Permissions,
    /// Users who may connect from this machine only.
    pub loopback_users: Vec<String>,
    /// Who a client with no credentials is.
    pub anonymous_login: AnonymousLogin,
    /// The SASL mechanisms on offer, in order.
    pub mechanisms: Vec<Mechanism>,
    /// Where a certificate names its user.
    pub certificate_user: CertificateField,
    /// How new passwords are hashed.
    pub password_hashing: HashAlgorithm,
}

/// Regular expressions for the names that a user may configure, write to and read from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions {
    /// Declare and delete.
    pub configure: String,
    /// Publish, and be the destination of a binding.
    pub write: String,
    /// Consume, purge, and be the source of a binding.
    pub read: String,
}

/// Who a client with no credentials is.
#[derive(Clone, PartialEq, Eq)]
pub enum AnonymousLogin {
    /// Nothing was configured: `guest`, from loopback only.
    Guest,
    /// Nobody: the client is refused.
    Disabled,
    /// The configured user.
    User {
        /// The user's name.
        name: String,
        /// The user's password.
        password: String,
    },
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// A name and a password.
    Plain,
    /// The same, in an AMQP 0-9-1 field table.
    AmqPlain,
    /// No credentials.
    Anonymous,
    /// The client's TLS certificate.
    External,
}

/// The digest in RabbitMQ's salted password hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HashAlgorithm {
    /// SHA-256.
    #[default]
    Sha256,
    /// SHA-512.
    Sha512,
    /// MD5, from RabbitMQ before 3.6.
    Md5,
}

/// The name and password that RabbitMQ uses wherever none is given.
pub(crate) const GUEST: &str = "guest";

/// Stands for a secret in `Debug` output.
pub(crate) const HIDDEN: &str = "<hidden>";

impl Mechanism {
    pub(crate) const ALL: [Self; 4] =
        [Self::Plain, Self::AmqPlain, Self::Anonymous, Self::External];

    /// Its name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::AmqPlain => "AMQPLAIN",
            Self::Anonymous => "ANONYMOUS",
            Self::External => "EXTERNAL",
        }
    }
}

impl HashAlgorithm {
    /// RabbitMQ's name for each algorithm.
    pub(crate) const MODULES: &[(&str, Self)] = &[
        ("rabbit_password_hashing_sha256", Self::Sha256),
        ("rabbit_password_hashing_sha512", Self::Sha512),
        ("rabbit_password_hashing_md5", Self::Md5),
    ];

    /// The length of a stored hash: four bytes of salt, then the digest.
    pub(crate) fn salted_len(self) -> usize {
        4 + match self {
            Self::Sha256 => 32,
            Self::Sha512 => 64,
            Self::Md5 => 16,
        }
    }
}

impl Default for Access {
    fn default() -> Self {
        Self {
            default_user: GUEST.into(),
            default_pass: GUEST.into(),
            default_vhost: "/".into(),
            default_user_tags: vec!["administrator".into()],
            default_permissions: Permissions {
                configure: ".*".into(),
                write: ".*".into(),
                read: ".*".into(),
            },
            loopback_users: vec![GUEST.into()],
            anonymous_login: AnonymousLogin::Guest,
            mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain, Mechanism::Anonymous],
            certificate_user: CertificateField::DistinguishedName,
            password_hashing: HashAlgorithm::default(),
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("default_user", &self.default_user)
            .field("default_pass", &HIDDEN)
            .field("default_vhost", &self.default_vhost)
            .field("default_user_tags", &self.default_user_tags)
            .field("default_permissions", &self.default_permissions)
            .field("loopback_users", &self.loopback_users)
            .field("anonymous_login", &self.anonymous_login)
            .field("mechanisms", &self.mechanisms)
            .field("certificate_user", &self.certificate_user)
            .field("password_hashing", &self.password_hashing)
            .finish()
    }
}

impl fmt::Debug for AnonymousLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Guest => f.write_str("Guest"),
            Self::Disabled => f.write_str("Disabled"),
            Self::User { name, .. } => {
                f.debug_struct("User").field("name", name).field("password", &HIDDEN).finish()
            }
        }
    }
}
