//! The console's routes, as pages of an endpoint.

mod api;
mod assets;
mod probes;

use std::time::Duration;

use callboard_endpoint::Endpoint;
use callboard_endpoint::actix_web::http::{StatusCode, header};
use callboard_endpoint::actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use callboard_runtime::{CallError, CallErrorKind, Fault, Refusal};
use serde::Serialize;
use serde_json::json;

pub(crate) use self::probes::Pulse;
use self::probes::PulseHandle;
use crate::observer::ObserverHandle;
use crate::prometheus;

/// The page runs only its own files, can make no markup from text, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(crate) fn add_pages(
    endpoint: Endpoint,
    observer: ObserverHandle,
    pulse: PulseHandle,
    stuck_after: Duration,
) -> Endpoint {
    let (for_api, for_metrics) = (observer.clone(), observer.clone());
    endpoint
        .open_page("", async |request, _| assets::index(&request))
        .open_page("assets", async |request, _| or_refusal(assets::file(&request)))
        .open_page("live", move |_, _| probes::live(pulse.clone(), stuck_after))
        .open_page("ready", move |_, caller| probes::ready(observer.clone(), caller.is_some()))
        .page("api", move |request, body, _| {
            let observer = for_api.clone();
            async move { or_refusal(api::answer(&observer, &request, &body).await) }
        })
        .page("metrics", move |_, _, _| {
            let observer = for_metrics.clone();
            async move {
                let text = observer.prometheus().unless_full().await.map_err(unanswered);
                or_refusal(text.map(|text| respond(200, prometheus::CONTENT_TYPE).body(text)))
            }
        })
}

fn respond(status: u16, content_type: &'static str) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(StatusCode::from_u16(status).unwrap_or_default());
    response
        .content_type(content_type)
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    response
}

fn respond_json(status: u16, body: impl Serialize) -> HttpResponse {
    respond(status, "application/json").json(body)
}

/// An error has the form of the endpoint's own.
fn or_refusal(outcome: Result<HttpResponse, Fault>) -> HttpResponse {
    outcome.unwrap_or_else(|Fault { status, message, .. }| {
        let kind = match status {
            404 => "not_found",
            422 => "service",
            429 => "busy",
            503 => "unavailable",
            504 => "timed_out",
            _ => "invalid",
        };
        respond_json(status, json!({ "error": { "kind": kind, "message": message } }))
    })
}

fn unanswered(error: CallError) -> Fault {
    match error.kind {
        CallErrorKind::Refused(Refusal::Full) => Fault::new(429, "the console is busy"),
        _ => Fault::new(503, "the console has no figures just now"),
    }
}

/// What follows the page's name in the request's path.
fn rest_of_path(request: &HttpRequest) -> &str {
    request.match_info().unprocessed().splitn(3, '/').nth(2).unwrap_or_default()
}

fn not_found(request: &HttpRequest) -> Fault {
    Fault::new(404, format!("there is nothing at {:?}", request.path()))
}
