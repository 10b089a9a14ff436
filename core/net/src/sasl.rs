//! SASL mechanisms that take one response.

use std::cell::Cell;

use sasl::common::Identity;
use sasl::secret;
use sasl::server::mechanisms::Plain;
use sasl::server::{Mechanism as _, Validator, ValidatorError};
use warren_broker::Credentials;
pub use warren_config::Mechanism;
use warren_message::table::{Table, Value};

use crate::Connection;

/// The mechanisms on offer to a client, best first. EXTERNAL is for one with a certificate.
pub fn offered(connection: &Connection) -> impl Iterator<Item = Mechanism> {
    let mechanisms = connection.broker.config().access.mechanisms.iter().copied();
    mechanisms.filter(|it| *it != Mechanism::External || connection.peer.certificate.is_some())
}

/// What a client's response claims. The broker has yet to check it.
pub struct Claim(Login);

#[cfg_attr(test, derive(Debug, PartialEq))]
enum Login {
    Anonymous,
    Password(String, Vec<u8>),
    Certificate(Option<String>),
}

/// Why a response holds no claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaslError {
    /// The mechanism is not one of those [`offered`].
    UnknownMechanism,
    /// The response does not follow its mechanism.
    Malformed,
}

impl Claim {
    /// Reads the response to a mechanism.
    pub fn parse(
        mechanism: &[u8],
        response: &[u8],
        connection: &Connection,
    ) -> Result<Self, SaslError> {
        let chosen = offered(connection).find(|it| it.name().as_bytes() == mechanism);
        let mechanism = chosen.ok_or(SaslError::UnknownMechanism)?;
        read(mechanism, response, connection.certificate_user())
            .map(Self)
            .ok_or(SaslError::Malformed)
    }

    /// What to show the broker.
    pub fn credentials(&self) -> Credentials<'_> {
        match &self.0 {
            Login::Anonymous => Credentials::Anonymous,
            Login::Password(user, password) => Credentials::Password { user, password },
            Login::Certificate(user) => Credentials::Certificate { user: user.as_deref() },
        }
    }
}

fn read(mechanism: Mechanism, response: &[u8], certificate_user: Option<&str>) -> Option<Login> {
    let (user, password) = match mechanism {
        Mechanism::Anonymous => return Some(Login::Anonymous),
        // Clients put all sorts in this response, and RabbitMQ reads none of it.
        Mechanism::External => return Some(Login::Certificate(certificate_user.map(Into::into))),
        Mechanism::Plain => parse_plain(response)?,
        Mechanism::AmqPlain => parse_amqplain(response)?,
    };
    Some(Login::Password(user, password))
}

/// The library validates as it parses, and the broker's check is async. So this only records.
struct Recorder<'a>(&'a Cell<Option<(String, Vec<u8>)>>);

impl Validator<secret::Plain> for Recorder<'_> {
    fn validate(
        &self,
        identity: &Identity,
        password: &secret::Plain,
    ) -> Result<(), ValidatorError> {
        if let Identity::Username(user) = identity {
            self.0.set(Some((user.clone(), password.0.clone().into_bytes())));
        }
        Ok(())
    }
}

fn parse_plain(response: &[u8]) -> Option<(String, Vec<u8>)> {
    let login = Cell::new(None);
    Plain::new(Recorder(&login)).respond(response).ok()?;
    // The library ignores the identity to act as. Asking to be someone else must not succeed.
    let act_as = response.split(|byte| *byte == 0).next()?;
    login.take().filter(|(user, _)| act_as.is_empty() || act_as == user.as_bytes())
}

fn parse_amqplain(response: &[u8]) -> Option<(String, Vec<u8>)> {
    let table = Table::parse(response).ok()?;
    let Value::Text(password) = table.get("PASSWORD")? else { return None };
    Some((table.get("LOGIN")?.as_str()?.to_owned(), password.to_vec()))
}

#[cfg(test)]
mod tests {
    use warren_message::table::TableBuf;

    use super::*;

    fn login(mechanism: Mechanism, response: &[u8]) -> Option<Login> {
        read(mechanism, response, Some("device"))
    }

    #[test]
    fn each_mechanism_gives_its_claim() {
        let ann = Some(Login::Password("ann".into(), b"pw".to_vec()));
        assert_eq!(login(Mechanism::Plain, b"\0ann\0pw"), ann);
        assert_eq!(login(Mechanism::Plain, b"ann\0ann\0pw"), ann);
        let table = TableBuf::default().with("LOGIN", "ann").with("PASSWORD", "pw");
        assert_eq!(login(Mechanism::AmqPlain, table.as_table().as_bytes()), ann);
        assert_eq!(login(Mechanism::Anonymous, b"a trace"), Some(Login::Anonymous));
        let device = Login::Certificate(Some("device".into()));
        assert_eq!(login(Mechanism::External, b"admin"), Some(device));
    }

    #[test]
    fn plain_cannot_act_as_another_user() {
        assert_eq!(login(Mechanism::Plain, b"admin\0ann\0pw"), None);
    }
}
