//! Taking an HTTP request to whatever answers it.

mod body;
mod outgoing;
mod rest;
mod routes;
mod rpc;
mod status;

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::dev::{Payload, ServiceFactory, ServiceRequest, ServiceResponse, fn_service};
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse};
use callboard_bundle::{Problem, ProblemKind};
use callboard_runtime::catch_panic;
use serde_json::json;

use crate::site::{Page, Site};
use crate::{openapi, socket};

/// The paths that the endpoint itself answers.
pub(crate) const OWN_PATHS: [&str; 4] = ["rpc", "health", "stats", "openapi.json"];

/// Answers every request under the place where it is mounted.
pub(crate) fn service(
    site: Arc<Site>,
) -> impl ServiceFactory<
    ServiceRequest,
    Config = (),
    Response = ServiceResponse,
    Error = actix_web::Error,
    InitError = (),
> {
    // Counted per thread, so that requests do not contend for the count.
    let site = Rc::new(site);
    fn_service(move |request: ServiceRequest| {
        let site = site.clone();
        async move {
            let (request, mut payload) = request.into_parts();
            let response = answer(&site, &request, &mut payload).await;
            let response = outgoing::track(&site, &request, payload, response);
            Ok(ServiceResponse::new(request, response))
        }
    })
}

/// A problem, and a header that says what would have been taken.
struct Refused(Problem, Option<(&'static str, String)>);

impl From<Problem> for Refused {
    fn from(problem: Problem) -> Self {
        Self(problem, None)
    }
}

impl Refused {
    fn verb(request: &HttpRequest, allowed: String) -> Self {
        let allowed = allowed.replace("GET", "GET, HEAD");
        let message = format!("this path takes {allowed}, not {}", request.method());
        Self(Problem::invalid(message).with_status(405), Some(("allow", allowed)))
    }
}

async fn answer(site: &Arc<Site>, request: &HttpRequest, payload: &mut Payload) -> HttpResponse {
    let (origin, outcome) = match site.settings.guard.check_source(request) {
        Ok(Some(origin)) if request.method() == Method::OPTIONS => {
            (Some(origin), Ok(preflight(request)))
        }
        Ok(origin) => (origin, route(site, request, payload).await),
        Err(problem) => (None, Err(problem.into())),
    };
    let mut response = outcome.unwrap_or_else(|refused| error_response(site, refused));
    let headers = response.headers_mut();
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    }
    // Also where no origin was given, or a cache would offer that answer to a page.
    if !site.settings.guard.origins.is_empty() {
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
    // A cache may otherwise keep the answer to a GET, and give it to another caller.
    if verb(request) == "GET" && !headers.contains_key(header::CACHE_CONTROL) {
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    response
}

async fn route(
    site: &Arc<Site>,
    request: &HttpRequest,
    payload: &mut Payload,
) -> Result<HttpResponse, Refused> {
    site.check_open()?;
    let (mount, path) = split_path(request);
    let identity = site.settings.guard.identify(request).await;
    let own = path.strip_prefix('/').filter(|path| OWN_PATHS.contains(path));
    let first = || path.split('/').nth(1).unwrap_or_default();
    let page = site.settings.pages.iter().find(|(name, _)| name == first()).map(|(_, page)| page);
    let only_gets = own.is_some_and(|own| own != "rpc") || matches!(page, Some(Page::Open(_)));
    if only_gets && verb(request) != "GET" {
        identity?;
        return Err(Refused::verb(request, "GET".into()));
    }
    // A load balancer has no token, so it gets the verdict without the details.
    if own == Some("health") {
        return Ok(Box::pin(status::health(site, identity.is_ok())).await?);
    }
    if let Some(Page::Open(page)) = page {
        let share = site.budget.share();
        share.admit(0)?;
        let page = Box::pin(catch_panic(async { page(request.clone(), identity.ok()).await }));
        return Ok(page.await.map_err(|panic| Problem::of_panic(&panic))?);
    }
    let metadata = identity?;
    Ok(match own {
        Some("stats") => Box::pin(status::stats(site)).await?,
        Some("openapi.json") => {
            json_response(200, openapi::document(site, mount).to_string().into())
        }
        Some(_) if request.method() == Method::POST => {
            Box::pin(rpc::answer(site, request, payload, metadata)).await?
        }
        Some(_) if request.head().upgrade() => {
            let refused = |problem| Refused(problem, Some(("sec-websocket-version", "13".into())));
            socket::upgrade(site, request, payload.take(), metadata).map_err(refused)?
        }
        Some(_) => return Err(Refused::verb(request, "POST".into())),
        None => {
            let Some(Page::Guarded(page)) = page else {
                return rest::answer(site, request, path, payload, metadata).await;
            };
            let share = site.budget.share();
            let body = body::read(site, &share, request, payload).await?;
            share.admit(body.len())?;
            let page = Box::pin(catch_panic(async { page(request.clone(), body, metadata).await }));
            page.await.map_err(|panic| Problem::of_panic(&panic))?
        }
    })
}

/// The request's path as it was sent, split where the endpoint is mounted.
fn split_path(request: &HttpRequest) -> (&str, &str) {
    // The router's own copy is partly decoded, so only its count of segments is of use.
    let (matched, path) = (request.match_info(), request.uri().path());
    let consumed = matched.as_str().len() - matched.unprocessed().len();
    let segments = matched.as_str()[..consumed].matches('/').count();
    path.split_at(path.match_indices('/').nth(segments).map_or(path.len(), |(at, _)| at))
}

fn verb(request: &HttpRequest) -> &str {
    if request.method() == Method::HEAD { "GET" } else { request.method().as_str() }
}

fn decode(text: &str) -> Result<Cow<'_, str>, Problem> {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8();
    decoded.map_err(|_| Problem::invalid(format!("{text:?} is not UTF-8 once it is decoded")))
}

fn not_found(request: &HttpRequest) -> Problem {
    Problem::new(ProblemKind::NotFound, format!("there is nothing at {:?}", request.uri().path()))
}

fn preflight(request: &HttpRequest) -> HttpResponse {
    let mut response = HttpResponse::NoContent();
    response.insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"));
    if let Some(asked) = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, asked));
    }
    response.finish()
}

fn json_response(status: u16, json: Vec<u8>) -> HttpResponse {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = HttpResponse::with_body(status, json);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.map_into_boxed_body()
}

fn error_response(site: &Site, Refused(problem, hint): Refused) -> HttpResponse {
    let reply = site.reply_to(&problem, problem.service_error());
    let body = reply.body.unwrap_or_else(|| {
        let mut error = json!({ "kind": problem.kind.name(), "message": reply.message });
        if let Some(data) = reply.data {
            error["data"] = data;
        }
        json!({ "error": error })
    });
    let mut response = json_response(reply.status, body.to_string().into());
    let fixed = [("x-content-type-options".into(), "nosniff".into())];
    let hint = hint.map(|(name, value)| (name.into(), value));
    // Here, as the error handler may have chosen the status. Its own challenge replaces this one.
    let challenge = (reply.status == 401).then(|| ("www-authenticate".into(), "Bearer".into()));
    for (name, value) in fixed.into_iter().chain(hint).chain(challenge).chain(reply.headers) {
        match (HeaderName::try_from(&name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => drop(response.headers_mut().insert(name, value)),
            _ => tracing::error!(name, "the error handler set a header that is not valid"),
        }
    }
    response
}
