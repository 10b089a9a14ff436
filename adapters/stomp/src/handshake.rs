//! CONNECT: the version, the login, the vhost and heart-beats.

use std::sync::Arc;
use std::time::Duration;

use warren_broker::{Credentials, Identity, RABBITMQ_VERSION, VERSION, unique_name};
use warren_net::{Connection, Heartbeat};

use crate::codec::{FrameWriter, Headers, parse_number};
use crate::entrance::{Claim, Entrance, Seat};
use crate::fault::Fault;

pub(crate) const VERSIONS: &str = "1.0,1.1,1.2";

/// RabbitMQ's shortest interval.
const MIN_HEARTBEAT_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Version {
    V1_0,
    V1_1,
    #[default]
    V1_2,
}

/// What CONNECTED tells the client.
#[derive(Default)]
pub(crate) struct Terms {
    pub(crate) version: Version,
    pub(crate) session_id: Box<str>,
    intervals: Intervals,
    _seat: Option<Arc<Seat>>,
}

impl Version {
    /// The highest that both sides speak.
    fn agree(headers: Headers<'_>) -> Option<Self> {
        let Some(offer) = headers.text("accept-version") else { return Some(Self::V1_0) };
        let is_offered = |version: &Self| offer.split(',').any(|it| it.trim() == version.name());
        [Self::V1_2, Self::V1_1, Self::V1_0].into_iter().find(is_offered)
    }

    fn name(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }

    /// The headers as this version means them.
    #[inline]
    pub(crate) fn read(self, headers: Headers<'_>) -> Headers<'_> {
        if self == Self::V1_0 { headers.unpadded() } else { headers }
    }
}

/// Opens the session that the headers of a CONNECT ask for.
pub(crate) async fn connect(
    headers: Headers<'_>,
    entrance: Entrance,
    connection: &mut Connection,
) -> Result<Terms, Fault> {
    let version = Version::agree(headers).ok_or_else(|| {
        Fault::fatal("Version mismatch", format_args!("Supported versions are {VERSIONS}\n"))
    })?;
    let headers = version.read(headers);
    let intervals = Intervals::agree(headers.text("heart-beat").as_deref().unwrap_or("0,0"))
        .ok_or_else(|| {
            Fault::bad_connect("'heart-beat' must be two numbers with a comma between")
        })?;
    connection.chronicle.note_protocol(&format!("{{'STOMP',{:?}}}", version.name()), None);
    let identity = log_in(entrance.claim(headers, connection.broker.config())?, connection).await?;
    let seat = entrance.take_seat(connection.broker.config())?;
    let vhost = headers.text("host");
    let vhost = vhost.unwrap_or_else(|| connection.broker.config().stomp.default_vhost.clone());
    let session = connection.open_session(identity, &vhost).await;
    session
        .map_err(|_| Fault::bad_connect(format!("Virtual host '{vhost}' access denied")))?
        .enforce_consumer_timeout();
    let idle_limit = entrance.idle_limit(connection.broker.config());
    connection.set_heartbeat(intervals.heartbeat(idle_limit));
    Ok(Terms { version, session_id: unique_name("session").into(), intervals, _seat: seat })
}

impl Terms {
    pub(crate) fn put_connected(&self, connection: &mut Connection) {
        let is_shown = !connection.broker.config().stomp.hide_server_info;
        // Clients of 1.0 may match the whole frame against RabbitMQ's, as its own tests do.
        let own_version = (is_shown && self.version != Version::V1_0).then_some(VERSION);
        let Intervals { send_ms, receive_ms } = self.intervals;
        FrameWriter::start(&mut connection.output, "CONNECTED")
            .header_if("server", is_shown.then(|| format!("RabbitMQ/{RABBITMQ_VERSION}")))
            .header("session", &*self.session_id)
            .header("heart-beat", format!("{send_ms},{receive_ms}"))
            .header("version", self.version.name())
            .header_if("warren-version", own_version)
            .finish();
    }
}

async fn log_in(
    Claim { login, passcode }: Claim,
    connection: &Connection,
) -> Result<Identity, Fault> {
    let settings = &connection.broker.config().stomp;
    let configured = settings.default_login.as_ref();
    let certified = connection.certificate_user().filter(|_| settings.certificate_login);
    let (default_user, default_password) =
        configured.map_or(("guest", "guest"), |(user, password)| (user, password));
    let user = login.as_deref().unwrap_or(default_user);
    let credentials = match passcode.as_deref() {
        _ if login.is_none() && certified.is_some() => Credentials::Certificate { user: certified },
        _ if login.is_none() && configured.is_none() => Credentials::Anonymous,
        Some(password) => Credentials::Password { user, password },
        // The default password is never tried on another account.
        None if user == default_user => {
            Credentials::Password { user, password: default_password.as_bytes() }
        }
        None => return Err(Fault::bad_connect("Missing login or passcode header(s)")),
    };
    connection.authenticate(credentials).await.map_err(|_| match login {
        Some(ref user) => Fault::bad_connect(format!("Access refused for user '{user}'")),
        None => Fault::bad_connect("Access refused without a login"),
    })
}

/// The server's side of `heart-beat`. Zero is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Intervals {
    send_ms: u64,
    receive_ms: u64,
}

impl Intervals {
    fn agree(offer: &str) -> Option<Self> {
        let interval = |text: &str| {
            let asked = parse_number(text.as_bytes())?;
            Some(if asked == 0 { 0 } else { asked.max(MIN_HEARTBEAT_MS) })
        };
        let (sends, wants) = offer.split_once(',')?;
        Some(Self { send_ms: interval(wants)?, receive_ms: interval(sends)? })
    }

    /// RabbitMQ gives up after between two and three intervals of silence.
    fn heartbeat(self, idle_limit: Option<Duration>) -> Heartbeat {
        let duration = |millis| (millis > 0).then(|| Duration::from_millis(millis));
        let silence = duration(self.receive_ms).map(|interval| interval / 2 * 5);
        Heartbeat {
            send_after: duration(self.send_ms).map(|interval| interval / 2),
            expect_within: silence.into_iter().chain(idle_limit).min(),
            // A ping that is due only at the limit never goes out, but makes the client's own count.
            ping_after: duration(self.receive_ms).or(idle_limit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heart_beats_mirror_the_offer_and_are_a_second_apart_at_least() {
        assert_eq!(
            Intervals::agree("10,2500"),
            Some(Intervals { send_ms: 2500, receive_ms: 1000 })
        );
        assert_eq!(Intervals::agree("0, 0"), Some(Intervals { send_ms: 0, receive_ms: 0 }));
        for offer in ["", "1000", "1,2,3", "-1,0", "a,b"] {
            assert_eq!(Intervals::agree(offer), None, "{offer}");
        }
    }

    #[test]
    fn the_longest_interval_does_not_overflow() {
        let heartbeat = Intervals { send_ms: u64::MAX, receive_ms: u64::MAX }.heartbeat(None);
        assert!(heartbeat.expect_within > heartbeat.ping_after);
    }
}
