//! From CONNECT to CONNACK: who the client is, which vhost it enters, and what it left there.

use std::fmt::Display;
use std::time::Duration;

use warren_broker::{Credentials, Error, ErrorKind};
use warren_config::Mqtt;
use warren_message::Message;
use warren_net::{Connection, Heartbeat};

use crate::codec::ConnectReturnCode::{
    self, BadClientId, BadUserNamePassword, NotAuthorized, RefusedProtocolVersion,
    ServiceUnavailable, Success,
};
use crate::codec::{Connect, Greeting, QoS, Reply};
use crate::publish::with_envelope;
use crate::subscriptions::Subscriptions;

/// What a connection starts with.
pub(crate) struct Admitted {
    pub(crate) subscriptions: Subscriptions,
    pub(crate) will: Option<Message>,
}

/// Writes the CONNACK, and closes the connection if that is a refusal.
pub(crate) async fn answer(greeting: Greeting, connection: &mut Connection) -> Option<Admitted> {
    let admitted = match greeting {
        Greeting::Connect(connect) => admit(&connect, connection).await,
        Greeting::UnknownLevel(level) => {
            let why = format!("protocol level {level} is not MQTT 3.1.1");
            Err(refuse(RefusedProtocolVersion, why, connection))
        }
    };
    let (code, session_present) = match &admitted {
        Ok(admitted) => (Success, admitted.subscriptions.has_queue()),
        Err(code) => (*code, false),
    };
    Reply::ConnAck { code, session_present }.put(connection.output.bytes());
    admitted.inspect_err(|_| connection.close()).ok()
}

async fn admit(
    connect: &Connect,
    connection: &mut Connection,
) -> Result<Admitted, ConnectReturnCode> {
    let broker = connection.broker.clone();
    let settings = &broker.config().mqtt;
    if connect.client_id.is_empty() && !connect.clean_session {
        return Err(refuse(BadClientId, "a persistent session needs a client id", connection));
    }
    if let Some((field, certificate)) =
        settings.certificate_client_id.zip(connection.peer.certificate.as_ref())
        && certificate.name(field).is_some_and(|id| id != &*connect.client_id)
    {
        return Err(refuse(BadClientId, "the client id is not the certificate's", connection));
    }
    let certified =
        connection.certificate_user().filter(|_| settings.certificate_login).map(str::to_owned);
    let (vhost, credentials) = read_login(connect, certified.as_deref(), settings)
        .map_err(|why| refuse(BadUserNamePassword, why, connection))?;
    connection.chronicle.note_protocol("{'MQTT',{3,1,1}}", None);
    let identity = connection.authenticate(credentials).await.map_err(|_| BadUserNamePassword)?;
    let entered = async {
        let session = connection.open_session(identity, vhost).await?;
        Subscriptions::open(&connect.client_id, connect.clean_session, session, settings).await
    };
    let subscriptions =
        entered.await.map_err(|error| refuse(code_for(&error), error, connection))?;

    let keep_alive = Duration::from_secs(connect.keep_alive_seconds.into());
    let expect_within = Some(keep_alive * 3 / 2).filter(|limit| !limit.is_zero());
    connection.set_heartbeat(Heartbeat { expect_within, ..Heartbeat::default() });
    let will = connect.will.as_ref().map(|will| {
        let durable = will.qos != QoS::AtMostOnce;
        with_envelope(&will.topic, durable, &settings.exchange, broker.now_ms(), |envelope| {
            Message::new(envelope, &will.payload)
        })
    });
    Ok(Admitted { subscriptions, will })
}

/// The vhost, which is what precedes the last colon of the user name, and the credentials.
fn read_login<'a>(
    connect: &'a Connect,
    certified: Option<&'a str>,
    settings: &'a Mqtt,
) -> Result<(&'a str, Credentials<'a>), &'static str> {
    match (connect.user.as_deref(), connect.password.as_deref()) {
        (None, None) if certified.is_some() => {
            Ok((&settings.vhost, Credentials::Certificate { user: certified }))
        }
        (None, None) if settings.allow_anonymous => Ok((&settings.vhost, Credentials::Anonymous)),
        (None, None) => Err("no credentials were given, and mqtt.allow_anonymous is false"),
        (Some(login), Some(password @ [_, ..])) => {
            let (vhost, user) = login.rsplit_once(':').unwrap_or((&settings.vhost, login));
            Ok((vhost, Credentials::Password { user, password }))
        }
        _ => Err("a login needs both a user name and a password"),
    }
}

fn code_for(error: &Error) -> ConnectReturnCode {
    match error.kind {
        ErrorKind::AccessRefused | ErrorKind::NotAllowed => NotAuthorized,
        _ => ServiceUnavailable,
    }
}

fn refuse(
    code: ConnectReturnCode,
    why: impl Display,
    connection: &Connection,
) -> ConnectReturnCode {
    connection.log_fault(format_args!("MQTT connection refused: {why}"));
    code
}
