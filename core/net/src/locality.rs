//! Whether a client is on this machine. A browser's socket may be, while the page that drives it
//! comes from anywhere, so an HTTP request must name local hosts too.

use std::net::IpAddr;

use tokio_tungstenite::tungstenite::http::header::{FORWARDED, HOST, ORIGIN};
use tokio_tungstenite::tungstenite::http::uri::Authority;
use tokio_tungstenite::tungstenite::http::{HeaderMap, HeaderValue, Uri};

pub(crate) fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// No `Origin` passes and `null` fails. A request that a proxy forwarded is never local.
pub(crate) fn is_local_request(headers: &HeaderMap, allow_origins: &[String]) -> bool {
    let is_local_host =
        |host: &HeaderValue| Authority::try_from(host.as_bytes()).is_ok_and(|it| is_local(&it));
    let is_local_origin = |origin: &HeaderValue| {
        let uri = Uri::try_from(origin.as_bytes()).ok().filter(|uri| uri.scheme().is_some());
        is_listed(origin, allow_origins)
            || uri.is_some_and(|uri| uri.authority().is_some_and(is_local))
    };
    !headers.contains_key(FORWARDED)
        && !headers.contains_key("x-forwarded-for")
        && headers.contains_key(HOST)
        && headers.get_all(HOST).iter().all(is_local_host)
        && headers.get_all(ORIGIN).iter().all(is_local_origin)
}

pub(crate) fn is_listed(origin: &HeaderValue, allow_origins: &[String]) -> bool {
    allow_origins.iter().any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}

fn is_local(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(headers: &[(&'static str, &'static str)], allowed: &[String]) -> bool {
        let pairs =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        is_local_request(&pairs.collect(), allowed)
    }

    #[test]
    fn the_host_must_be_localhost_or_a_loopback_literal() {
        for host in ["localhost", "LOCALHOST:15674", "127.0.0.1:1", "127.8.9.10", "[::1]:15674"] {
            assert!(passes(&[("host", host)], &[]), "{host}");
        }
        for host in [
            "example.com",
            "localhost.example.com",
            "127.0.0.1.example.com",
            "localhost@example.com",
        ] {
            assert!(!passes(&[("host", host)], &[]), "{host}");
        }
        assert!(!passes(&[], &[]));
    }

    #[test]
    fn an_origin_must_be_local_or_listed() {
        let from = |origin| [("host", "localhost"), ("origin", origin)];
        assert!(passes(&from("http://localhost:8080"), &[]) && passes(&from("https://[::1]"), &[]));
        for origin in ["null", "localhost", "https://example.com", "http://localhost.example.com"] {
            assert!(!passes(&from(origin), &[]), "{origin}");
        }
        assert!(passes(&from("https://example.com"), &["https://example.com".into()]));
    }

    #[test]
    fn a_forwarded_request_is_not_local() {
        assert!(!passes(&[("host", "localhost"), ("forwarded", "for=127.0.0.1")], &[]));
        assert!(!passes(&[("host", "localhost"), ("x-forwarded-for", "127.0.0.1")], &[]));
    }
}
