//! Who a client is, and which vhost it enters.

use warren_broker::{Credentials, Identity, Locality};
use warren_config::AnonymousLogin;
use warren_net::Connection;

use crate::codec::{Connect, Reason};
use crate::fault::Fault;

const VHOST_BY_PORT: &str = "mqtt_port_to_vhost_mapping";
const VHOST_BY_CERTIFICATE: &str = "mqtt_default_vhosts";

/// Checks the credentials in a CONNECT, and returns the vhost too.
pub(super) async fn identify(
    connect: &Connect,
    connection: &Connection,
) -> Result<(Identity, String), Fault> {
    let config = connection.broker.config();
    let (vhost, user) = split_login(connect.user.as_deref().unwrap_or_default(), connection);
    let credentials = match (&connect.user, connect.password.as_deref()) {
        (None, None)
            if config.mqtt.certificate_login && connection.certificate_user().is_some() =>
        {
            Credentials::Certificate { user: connection.certificate_user() }
        }
        (None, None) if config.mqtt.allow_anonymous => Credentials::Anonymous,
        (None, None) => {
            return Err(bad_login("no credentials were given, and mqtt.allow_anonymous is false"));
        }
        (Some(_), Some(password @ [_, ..])) => Credentials::Password { user, password },
        _ => return Err(bad_login("a login needs both a user name and a password")),
    };
    let identity = connection.authenticate(credentials).await.map_err(|_| {
        let is_local_only = match credentials {
            Credentials::Anonymous => config.access.anonymous_login == AnonymousLogin::Guest,
            _ => config.access.loopback_users.iter().any(|it| it == user),
        };
        match is_local_only && connection.peer.locality == Locality::Remote {
            true => {
                Fault::new(Reason::NOT_AUTHORIZED, "the user may only connect from this machine")
            }
            false => bad_login("the login was refused"),
        }
    })?;
    Ok((identity, vhost))
}

/// The vhost and the user. What precedes the last colon of a login is the vhost, unless the client
/// has a certificate and a mapping applies. That is RabbitMQ's order.
pub(super) fn split_login<'a>(login: &'a str, connection: &Connection) -> (String, &'a str) {
    let (broker, certified) = (&connection.broker, connection.certificate_user());
    let mapped = certified
        .and_then(|user| broker.look_up(VHOST_BY_CERTIFICATE, user))
        .or_else(|| broker.look_up(VHOST_BY_PORT, connection.peer.server_port));
    match (login.rsplit_once(':'), mapped) {
        (Some((vhost, user)), mapped) if mapped.is_none() || certified.is_none() => {
            (vhost.into(), user)
        }
        (_, mapped) => (mapped.unwrap_or_else(|| broker.config().mqtt.vhost.clone()), login),
    }
}

pub(super) fn bad_login(why: &str) -> Fault {
    Fault::new(Reason::BAD_USER_NAME_OR_PASSWORD, why)
}
