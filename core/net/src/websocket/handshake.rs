//! The HTTP upgrade: path, origin and subprotocol.

use tokio_tungstenite::tungstenite;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use warren_broker::Locality;

use super::{WebSocket, WebSocketOptions};
use crate::stream::Stream;
use crate::{Peer, locality};

/// Upgrades the connection, and marks `peer` remote if the request is not local.
#[allow(clippy::result_large_err, reason = "tungstenite fixes the callback's type")]
pub(crate) async fn accept(
    stream: Stream,
    options: &WebSocketOptions,
    peer: &mut Peer,
) -> Result<WebSocket, tungstenite::Error> {
    let mut authorization = None;
    let answer = |request: &Request, mut response: Response| {
        if request.uri().path() != options.path {
            return Err(refusal(StatusCode::NOT_FOUND));
        }
        let origins = request.headers().get_all(ORIGIN);
        let is_listed = |origin| locality::is_listed(origin, &options.allow_origins);
        if !options.allow_origins.is_empty() && !origins.iter().all(is_listed) {
            return Err(refusal(StatusCode::FORBIDDEN));
        }
        if !locality::is_local_request(request.headers(), &options.allow_origins) {
            peer.locality = Locality::Remote;
        }
        if let Some(chosen) = choose_subprotocol(request, options.subprotocols) {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(chosen));
        }
        authorization = request.headers().get(AUTHORIZATION).map(|it| it.as_bytes().into());
        Ok(response)
    };
    // A request with bytes behind it is refused, so nothing is lost with the library's buffer.
    let config = Some(WebSocketConfig::default().read_buffer_size(0));
    let upgraded = tokio_tungstenite::accept_hdr_async_with_config(stream, answer, config).await?;
    Ok(WebSocket::new(upgraded.into_inner(), options, authorization))
}

fn choose_subprotocol(request: &Request, known: &[&'static str]) -> Option<&'static str> {
    let lists = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL);
    let offered =
        || lists.iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
    known.iter().copied().find(|name| offered().any(|offer| offer.trim() == *name))
}

fn refusal(status: StatusCode) -> ErrorResponse {
    let mut response = ErrorResponse::new(status.canonical_reason().map(str::to_owned));
    *response.status_mut() = status;
    response
}
