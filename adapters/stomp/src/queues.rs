//! The queues behind destinations, declared as a frame's headers say.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use foldhash::HashSet;
use md5::{Digest, Md5};
use warren_broker::{QueueSpec, Session, unique_name};

use crate::arguments;
use crate::codec::Headers;
use crate::destination::{Destination, Kind, MAX_NAME_BYTES};
use crate::fault::Fault;

const SUBSCRIPTION_PREFIX: &str = "stomp-subscription";

/// Past this many, a connection forgets which queues it has declared.
const MAX_DECLARED: usize = 1 << 16;

/// The `/queue` destinations that a connection has declared. Its later frames need not repeat the
/// headers of the first.
#[derive(Default)]
pub(crate) struct Declared(HashSet<Box<str>>);

impl Declared {
    #[inline]
    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Makes sure that the queue of a `/queue` destination exists.
    pub(crate) async fn ensure(
        &mut self,
        name: &str,
        headers: Headers<'_>,
        session: &mut Session,
    ) -> Result<Arc<str>, Fault> {
        if self.contains(name)
            && let Ok(queue) = session.inspect_queue(name).await
        {
            return Ok(queue.name);
        }
        let durable = headers.flag("durable").unwrap_or(true);
        let (exclusive, auto_delete) = (!durable, !durable);
        let defaults =
            QueueSpec { name: name.into(), durable, exclusive, auto_delete, ..Default::default() };
        let queue = declare(defaults, headers, session).await?;
        if self.0.len() >= MAX_DECLARED {
            self.0.clear();
        }
        self.0.insert(name.into());
        Ok(queue)
    }
}

/// Declares the queue of a subscription to a topic or an exchange.
pub(crate) async fn declare_for_subscription(
    destination: &Destination<'_>,
    headers: Headers<'_>,
    session: &mut Session,
) -> Result<Arc<str>, Fault> {
    let durable = is_durable(headers);
    let name = match headers.text("x-queue-name") {
        Some(name) if name.len() > MAX_NAME_BYTES => {
            return Err(Fault::header_too_long("x-queue-name"));
        }
        Some(name) => Some(name),
        None if durable => {
            let missing = "Header 'id' is required for durable subscriptions";
            let id = headers.get("id").ok_or_else(|| Fault::mistake("Missing Header", missing))?;
            Some(durable_name(destination.key.as_bytes(), &id))
        }
        None => None,
    };
    // A queue that nobody can name again goes with the connection, however that ends.
    let exclusive = name.is_none() || destination.kind == Kind::Exchange;
    let name = name.unwrap_or_else(|| unique_name(SUBSCRIPTION_PREFIX)).into();
    let defaults = QueueSpec { name, durable, exclusive, auto_delete: true, ..Default::default() };
    declare(defaults, headers, session).await
}

/// Whether a SUBSCRIBE or UNSUBSCRIBE means a durable subscription.
pub(crate) fn is_durable(headers: Headers<'_>) -> bool {
    ["durable", "persistent"].iter().any(|name| headers.flag(name) == Some(true))
}

/// Declares the queue behind a `/temp-queue`, under a name that cannot be guessed.
pub(crate) async fn declare_for_replies(session: &mut Session) -> Result<Arc<str>, Fault> {
    let spec = QueueSpec { exclusive: true, auto_delete: true, ..Default::default() };
    Ok(session.declare_queue(spec).await?.name)
}

async fn declare(
    defaults: QueueSpec,
    headers: Headers<'_>,
    session: &mut Session,
) -> Result<Arc<str>, Fault> {
    let spec = QueueSpec {
        exclusive: headers.flag("exclusive").unwrap_or(defaults.exclusive),
        auto_delete: headers.flag("auto-delete").unwrap_or(defaults.auto_delete),
        arguments: arguments::of_queue(headers)?,
        ..defaults
    };
    Ok(session.declare_queue(spec).await?.name)
}

/// RabbitMQ's name, so that a subscriber finds the queue that came with imported definitions. It is
/// the MD5 of the pair in Erlang's external term format.
fn durable_name(key: &[u8], id: &[u8]) -> String {
    const PAIR: [u8; 3] = [131, 104, 2];
    const EMPTY_LIST: u8 = 106;
    const STRING: u8 = 107;
    let mut term = PAIR.to_vec();
    for text in [key, id] {
        if text.is_empty() {
            term.push(EMPTY_LIST);
        } else {
            term.push(STRING);
            term.extend((text.len() as u16).to_be_bytes());
            term.extend(text);
        }
    }
    format!("{SUBSCRIPTION_PREFIX}-{}", BASE64_URL_SAFE_NO_PAD.encode(Md5::digest(term)))
}
