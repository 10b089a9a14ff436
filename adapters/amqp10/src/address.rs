//! RabbitMQ's addresses, in both of their versions.

use std::borrow::Cow;

use warren_message::amqp10::address::{EXCHANGES, QUEUES, decode};

use crate::fault::{Fault, INVALID_FIELD};

pub(crate) const MANAGEMENT: &str = "/management";
const TOPIC_EXCHANGE: &str = "amq.topic";

/// Names and keys must fit AMQP 0-9-1, which shows them too.
pub(crate) const MAX_NAME_BYTES: usize = 255;

/// Where a message is published.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Route<'a> {
    pub(crate) exchange: Cow<'a, str>,
    /// Absent if each message's subject is its key.
    pub(crate) key: Option<Cow<'a, str>>,
}

impl Route<'_> {
    pub(crate) fn into_owned(self) -> Route<'static> {
        let key = self.key.map(|key| key.into_owned().into());
        Route { exchange: self.exchange.into_owned().into(), key }
    }

    /// Whether it leads to one queue by name.
    pub(crate) fn is_to_queue(&self) -> bool {
        self.exchange.is_empty() && self.key.is_some()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Address<'a> {
    /// A queue that must exist.
    Queue(Cow<'a, str>),
    /// A queue that is made if it does not.
    AnyQueue(Cow<'a, str>),
    /// An exchange in version 2, which only a sender may use.
    Exchange(Route<'a>),
    /// An exchange in version 1, to which a receiver gets a queue of its own bound.
    Subscription(Route<'a>),
}

impl<'a> Address<'a> {
    #[inline]
    pub(crate) fn parse(text: &'a str) -> Result<Self, Fault> {
        let address = match (text.strip_prefix(QUEUES), text.strip_prefix(EXCHANGES)) {
            (Some(queue), _) => name(queue).map(Self::Queue),
            (_, Some(path)) => exchange(path).map(Self::Exchange),
            _ => version_1(text),
        };
        address.ok_or_else(|| INVALID_FIELD.because(format_args!("bad address '{text}'")))
    }

    #[inline]
    pub(crate) fn into_route(self) -> Route<'a> {
        match self {
            Self::Queue(name) | Self::AnyQueue(name) => {
                Route { exchange: "".into(), key: Some(name) }
            }
            Self::Exchange(route) | Self::Subscription(route) => route,
        }
    }
}

/// Undoes the percent-encoding of a name or key.
#[inline]
pub(crate) fn unescaped(encoded: &str) -> Option<Cow<'_, str>> {
    let text = match decode(encoded.as_bytes())? {
        Cow::Borrowed(_) => Cow::Borrowed(encoded),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok()?.into(),
    };
    Some(text).filter(|it| it.len() <= MAX_NAME_BYTES)
}

#[inline]
fn name(encoded: &str) -> Option<Cow<'_, str>> {
    unescaped(encoded).filter(|name| !name.is_empty())
}

#[inline]
fn exchange(path: &str) -> Option<Route<'_>> {
    let (exchange, key) = path.split_once('/').unwrap_or((path, ""));
    let exchange = name(exchange).filter(|it| it != "amq.default" && !key.contains('/'))?;
    Some(Route { exchange, key: Some(unescaped(key)?) })
}

/// In this version only the slash is escaped.
fn version_1(text: &str) -> Option<Address<'static>> {
    let parts = text.split('/').map(|part| Cow::from(part.replace("%2F", "/")));
    let parts: Vec<_> = parts.take(5).collect();
    if parts.iter().any(|part| part.len() > MAX_NAME_BYTES) {
        return None;
    }
    let route = |exchange: &str, key: &str| {
        let key = (!key.is_empty()).then(|| key.to_owned().into());
        Address::Subscription(Route { exchange: exchange.to_owned().into(), key })
    };
    Some(match parts.iter().map(|part| &**part).collect::<Vec<_>>()[..] {
        ["", "queue"] => route("", ""),
        ["", "exchange", exchange] => route(exchange, ""),
        ["", "exchange", exchange, key] => route(exchange, key),
        ["", "topic", key] => route(TOPIC_EXCHANGE, key),
        [.., ""] => return None,
        ["", "amq", "queue", name] => Address::Queue(name.to_owned().into()),
        ["", "queue", name] | [name] => Address::AnyQueue(name.to_owned().into()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_address_has_its_route() {
        for (text, exchange, key) in [
            ("/queues/a%20b", "", Some("a b")),
            ("/exchanges/x", "x", Some("")),
            ("/exchanges/x%2F/k", "x/", Some("k")),
            ("/exchange/x", "x", None),
            ("/exchange/x/a%2Fb", "x", Some("a/b")),
            ("/topic/a.b", "amq.topic", Some("a.b")),
            ("/amq/queue/q", "", Some("q")),
            ("/queue", "", None),
            ("q", "", Some("q")),
        ] {
            let expected = Route { exchange: exchange.into(), key: key.map(Cow::from) };
            assert_eq!(Address::parse(text).unwrap().into_route(), expected);
        }
    }

    #[test]
    fn a_malformed_address_is_refused() {
        let long = "q".repeat(256);
        let paths = ["/queues/", "/queues/%f", "/queues/%ff", "/exchanges//k", "/exchanges/x/k/l"];
        for text in paths.into_iter().chain(["", "/exchanges/amq.default/q", "/other/q", &long]) {
            assert_eq!(Address::parse(text).unwrap_err().condition(), INVALID_FIELD, "{text}");
        }
    }
}
