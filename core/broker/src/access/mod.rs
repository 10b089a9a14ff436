//! Users, and who may log in from where.

mod grant;
mod password;
mod scram;
mod topics;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use warren_config::{AnonymousLogin, Limits};

use crate::limits::Counter;
use crate::{Broker, ErrorKind, Result};
pub(crate) use grant::{Grant, Pattern, Right};
pub(crate) use password::PasswordHash;
pub use scram::Scram;
pub(crate) use topics::TopicRule;

/// What a client offers at login.
#[derive(Clone, Copy)]
pub enum Credentials<'a> {
    /// Nothing: the configured anonymous user is meant.
    Anonymous,
    /// A name and password.
    #[allow(missing_docs)]
    Password { user: &'a str, password: &'a [u8] },
    /// A certificate that the transport has verified, and the user that it names, if any.
    #[allow(missing_docs)]
    Certificate { user: Option<&'a str> },
}

/// Whether a connection, and the web page behind it if there is one, is on the broker's machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Locality {
    Local,
    Remote,
}

/// Proof of a login.
#[derive(Clone, Debug)]
pub struct Identity {
    pub(crate) account: Arc<Account>,
}

impl Identity {
    /// The name of the user.
    pub fn user(&self) -> &str {
        &self.account.name
    }
}

/// What all of one user's sessions share.
#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(crate) name: Arc<str>,
    pub(crate) connections: Counter,
    pub(crate) channels: Counter,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UserSpec {
    pub(crate) name: Arc<str>,
    pub(crate) password: Option<PasswordHash>,
    pub(crate) tags: Vec<String>,
}

pub(crate) struct User {
    pub(crate) spec: UserSpec,
    /// By vhost.
    pub(crate) grants: HashMap<Arc<str>, Arc<Grant>>,
    pub(crate) limits: Limits,
    account: Arc<Account>,
}

impl User {
    pub(crate) fn new(spec: UserSpec) -> Self {
        let account = Arc::new(Account { name: spec.name.clone(), ..Account::default() });
        Self { spec, grants: HashMap::default(), limits: Limits::default(), account }
    }
}

#[derive(Default)]
pub(crate) struct Access {
    users: RwLock<HashMap<Arc<str>, User>>,
    generation: AtomicU64,
}

impl Access {
    /// Changes whenever any right does, so that a session knows when its copy is stale.
    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn grant(&self, user: &str, vhost: &str) -> Option<Arc<Grant>> {
        self.users.read().get(user)?.grants.get(vhost).filter(|it| it.patterns.is_some()).cloned()
    }

    pub(crate) fn limits(&self, user: &str) -> Limits {
        self.read_user(user, |user| user.limits).unwrap_or_default()
    }

    pub(crate) fn has_tag(&self, user: &str, tag: &str) -> bool {
        self.read_user(user, |user| user.spec.tags.iter().any(|it| it == tag)).unwrap_or(false)
    }

    pub(crate) fn read_user<T>(&self, name: &str, read: impl FnOnce(&User) -> T) -> Result<T> {
        self.users.read().get(name).map(read).ok_or_else(|| no_such_user(name))
    }

    pub(crate) fn read_all<T>(&self, read: impl FnMut(&User) -> T) -> Vec<T> {
        self.users.read().values().map(read).collect()
    }

    pub(crate) fn change_user<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut User) -> T,
    ) -> Result<T> {
        self.change(|users| users.get_mut(name).map(change)).ok_or_else(|| no_such_user(name))
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut HashMap<Arc<str>, User>) -> T) -> T {
        let result = change(&mut self.users.write());
        self.generation.fetch_add(1, Ordering::Release);
        result
    }
}

fn no_such_user(name: &str) -> crate::Error {
    ErrorKind::NoSuchUser.because(format!("User \"{name}\" does not exist"))
}

impl Broker {
    /// Checks a login. The error's text is for the log: a client is told only that it failed.
    pub async fn authenticate(
        &self,
        credentials: Credentials<'_>,
        locality: Locality,
    ) -> Result<Identity> {
        let refuse = |text: String| Err(ErrorKind::AccessRefused.because(text));
        let settings = &self.config.access;
        let (name, password) = match (credentials, &settings.anonymous_login) {
            (Credentials::Password { user, password }, _) => (user, Some(password)),
            (Credentials::Certificate { user: Some(user) }, _) => (user, None),
            (Credentials::Certificate { user: None }, _) => {
                return refuse("the certificate has no name where ssl_cert_login_from says".into());
            }
            (_, AnonymousLogin::User { name, password }) => (&**name, Some(password.as_bytes())),
            (_, AnonymousLogin::Guest) if locality == Locality::Local => {
                ("guest", Some(&b"guest"[..]))
            }
            (_, AnonymousLogin::Guest) => {
                return refuse(
                    "anonymous login is local only until anonymous_login_user is set".into(),
                );
            }
            (_, AnonymousLogin::Disabled) => return refuse("anonymous login is disabled".into()),
        };
        self.admit_user(name, locality, |user| {
            let hash = user.spec.password.as_ref();
            password.is_none_or(|password| hash.is_some_and(|hash| hash.matches(password)))
        })
    }

    fn admit_user(
        &self,
        name: &str,
        locality: Locality,
        is_proven: impl FnOnce(&&User) -> bool,
    ) -> Result<Identity> {
        let refuse = |text: String| Err(ErrorKind::AccessRefused.because(text));
        let (settings, users) = (&self.config.access, self.access.users.read());
        let Some(user) = users.get(name).filter(is_proven) else {
            return refuse(format!("user '{name}' - invalid credentials"));
        };
        if locality == Locality::Remote && settings.loopback_users.iter().any(|it| it == name) {
            return refuse(format!("user '{name}' can only connect via localhost"));
        }
        Ok(Identity { account: user.account.clone() })
    }
}
