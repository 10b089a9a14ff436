//! The way by which a client came, and the settings that depend on it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use warren_config::Config;

use crate::codec::Headers;
use crate::fault::Fault;

#[derive(Default)]
pub(crate) enum Entrance {
    #[default]
    Tcp,
    Web {
        authorization: Option<Box<[u8]>>,
        seats: Weak<Seat>,
    },
}

/// Each client that is logged in over WebSocket holds a reference, and so does the adapter.
pub(crate) struct Seat;

/// Who a client says it is.
#[derive(Default)]
pub(crate) struct Claim {
    pub(crate) login: Option<String>,
    pub(crate) passcode: Option<Vec<u8>>,
}

impl Entrance {
    pub(crate) fn may_skip_connect(&self, config: &Config) -> bool {
        matches!(self, Self::Tcp) && config.stomp.implicit_connect
    }

    pub(crate) fn idle_limit(&self, config: &Config) -> Option<Duration> {
        config.web_stomp.idle_timeout.filter(|_| matches!(self, Self::Web { .. }))
    }

    pub(crate) fn claim(&self, connect: Headers<'_>, config: &Config) -> Result<Claim, Fault> {
        match self {
            Self::Web { authorization, .. } if config.web_stomp.use_http_auth => {
                let claim = authorization.as_deref().map_or(Some(Claim::default()), basic_claim);
                claim.ok_or_else(|| {
                    Fault::bad_connect("'Authorization' must be of the Basic scheme")
                })
            }
            _ => Ok(Claim {
                login: connect.text("login"),
                passcode: connect.get("passcode").map(Vec::from),
            }),
        }
    }

    pub(crate) fn take_seat(&self, config: &Config) -> Result<Option<Arc<Seat>>, Fault> {
        let Self::Web { seats, .. } = self else { return Ok(None) };
        let seat = seats.upgrade();
        match config.web_stomp.max_connections {
            Some(limit) if seats.strong_count().saturating_sub(1) as u64 > limit => {
                Err(Fault::bad_connect(format_args!("The connection limit ({limit}) is reached")))
            }
            _ => Ok(seat),
        }
    }
}

fn basic_claim(authorization: &[u8]) -> Option<Claim> {
    let (scheme, encoded) = authorization.split_at_checked("Basic ".len())?;
    let pair = BASE64_STANDARD.decode(encoded.trim_ascii()).ok();
    let pair = pair.filter(|_| scheme.eq_ignore_ascii_case(b"Basic "))?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    let login = String::from_utf8_lossy(&pair[..colon]).into_owned();
    Some(Claim { login: Some(login), passcode: Some(pair[colon + 1..].to_vec()) })
}
