//! The server's end of a WebSocket.

mod closing;
mod connection;
mod dialect;
mod flight;
mod flows;
mod json;
mod native;
mod outlet;

use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use callboard_bundle::Problem;
use callboard_runtime::Metadata;

use self::connection::Connection;
use self::outlet::Outlet;
use crate::budget::busy;
use crate::protocol::{LARGEST_HEADER, VERSION, WINDOW_HEADER};
use crate::site::Site;

/// Answers the handshake, and starts the task that serves the socket.
pub(crate) fn upgrade(
    site: &Arc<Site>,
    request: &HttpRequest,
    input: Payload,
    metadata: Metadata,
) -> Result<HttpResponse, Problem> {
    let mut response = actix_http::ws::handshake(request.head())
        .map_err(|error| Problem::invalid(format!("this is not a WebSocket handshake: {error}")))?;
    let (limits, native) = (&site.settings.limits, asks_for_native(request)?);
    let place = site.sockets.clone().try_acquire_owned();
    let place = place.map_err(|_| busy(limits.sockets as u64, "WebSockets"))?;
    if native {
        response.insert_header((header::SEC_WEBSOCKET_PROTOCOL, VERSION));
        response.insert_header((LARGEST_HEADER, limits.body));
        response.insert_header((WINDOW_HEADER, limits.per_socket));
    }
    let largest = request.headers().get(LARGEST_HEADER);
    let largest = largest.and_then(|largest| largest.to_str().ok()?.parse().ok());
    let (outlet, body) = Outlet::new(largest.unwrap_or(usize::MAX));
    let site = site.clone();
    actix_web::rt::spawn(async move {
        let _place = place;
        match native {
            true => Connection::<native::Native>::serve(&site, metadata, input, outlet).await,
            false => Connection::<json::Json>::serve(&site, metadata, input, outlet).await,
        }
    });
    Ok(HttpResponse::from(response.body(body).map_into_boxed_body()))
}

fn asks_for_native(request: &HttpRequest) -> Result<bool, Problem> {
    let offers = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL);
    let offers = offers.filter_map(|offer| offer.to_str().ok()).flat_map(|offer| offer.split(','));
    let ours: Vec<_> =
        offers.map(str::trim).filter(|offer| offer.starts_with("callboard.")).collect();
    if ours.is_empty() || ours.contains(&VERSION) {
        return Ok(!ours.is_empty());
    }
    Err(Problem::invalid(format!("this endpoint speaks {VERSION}, not {}", ours.join(" or "))))
}
