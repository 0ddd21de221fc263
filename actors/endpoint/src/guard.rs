//! Deciding who may call.

use std::net::IpAddr;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderValue};
use callboard_bundle::Problem;
use callboard_runtime::{Fault, Metadata, catch_panic};
use futures_util::future::LocalBoxFuture;
use subtle::ConstantTimeEq;

pub(crate) type Check =
    Box<dyn Fn(HttpRequest) -> LocalBoxFuture<'static, Result<String, Fault>> + Send + Sync>;

/// These stay with the endpoint, so that passing metadata on cannot leak them.
const CREDENTIALS: [header::HeaderName; 3] =
    [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE];

/// A proxy adds one of these to a request that it passes on.
const FORWARDED: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

#[derive(Default)]
pub(crate) struct Guard {
    /// Each caller's name and token.
    pub tokens: Vec<(Arc<str>, String)>,
    pub check: Option<Check>,
    pub allows_anyone: bool,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

fn forbidden(message: String) -> Problem {
    Fault::new(403, message).into()
}

impl Guard {
    pub fn authenticates(&self) -> bool {
        !self.tokens.is_empty() || self.check.is_some()
    }

    /// Whether a peer at `address`, or a server bound to it, is allowed.
    pub fn allows(&self, address: IpAddr) -> bool {
        address.to_canonical().is_loopback() || self.serves_beyond_loopback()
    }

    fn serves_beyond_loopback(&self) -> bool {
        self.authenticates() || self.allows_anyone
    }

    pub fn check_settings(&self) -> Result<(), String> {
        let usable = |token: &str| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic());
        if let Some((caller, _)) = self.tokens.iter().find(|(_, token)| !usable(token)) {
            return Err(format!("the token of {caller:?} must be printable ASCII, without spaces"));
        }
        let is_origin = |origin: &&String| {
            origin
                .split_once("://")
                .is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']))
        };
        match self.origins.iter().find(|origin| !is_origin(origin)) {
            Some(bad) => Err(format!(
                "an origin is a scheme and a host, such as https://example.com, got {bad:?}"
            )),
            None => Ok(()),
        }
    }

    /// Turns away what a web page could send without the user's consent. It gives the request's
    /// origin if that is another one, and allowed.
    pub fn check_source(&self, request: &HttpRequest) -> Result<Option<HeaderValue>, Problem> {
        // An application that mounts the endpoint may listen anywhere.
        if request.peer_addr().is_some_and(|peer| !self.allows(peer.ip())) {
            return Err(forbidden(
                "this endpoint has no authentication, so it serves only loopback".into(),
            ));
        }
        let headers = request.headers();
        // Through a proxy on this machine, anyone's request comes from loopback.
        if !self.serves_beyond_loopback()
            && headers.keys().any(|name| FORWARDED.contains(&name.as_str()))
        {
            return Err(forbidden(
                "a request through a proxy needs `bearer`, `authenticate` or `allow_anyone` on this endpoint".into(),
            ));
        }
        let host = request.uri().authority().map(|authority| authority.as_str());
        let host = host.or_else(|| Some(headers.get(header::HOST)?.to_str().unwrap_or("?")));
        // A page whose own name has been pointed at this address would pass the check of origins.
        if let Some(host) = host.filter(|host| !self.knows_host(host)) {
            return Err(forbidden(format!(
                "the host {host:?} is not one that this endpoint allows"
            )));
        }
        let Some(origin) = headers.get(header::ORIGIN) else {
            // An image or a link makes a GET with no origin.
            let site = headers.get("sec-fetch-site");
            if site.is_some_and(|site| site != "same-origin" && site != "none") {
                return Err(forbidden(
                    "a page from another origin may not call this endpoint".into(),
                ));
            }
            return Ok(None);
        };
        let text = origin.to_str().unwrap_or("?");
        if self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(text)) {
            return Ok(Some(origin.clone()));
        }
        match text.split_once("://").zip(host) {
            Some(((_, from), host)) if from.eq_ignore_ascii_case(host) => Ok(None),
            _ => Err(forbidden(format!("a page from {text:?} may not call this endpoint"))),
        }
    }

    fn knows_host(&self, host: &str) -> bool {
        let name = match host.strip_prefix('[') {
            Some(bracketed) => bracketed.split(']').next(),
            None => host.split(':').next(),
        };
        let name = name.unwrap_or_default();
        // A page cannot know a token, so where one is always needed the name does not matter.
        (!self.tokens.is_empty() && self.check.is_none() && self.hosts.is_empty())
            || name.parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    /// Authenticates the request, and gives the metadata for its calls.
    pub async fn identify(&self, request: &HttpRequest) -> Result<Metadata, Problem> {
        let metadata = match (self.bearer(request), &self.check) {
            (Some(caller), _) => Metadata::default().with_caller(caller),
            (None, Some(check)) => {
                let checked = Box::pin(catch_panic(async { check(request.clone()).await })).await;
                Metadata::default().with_caller(checked.map_err(|panic| {
                    tracing::error!(%panic, "the authentication hook failed");
                    Fault::new(500, "the request could not be checked")
                })??)
            }
            (None, None) if self.tokens.is_empty() => Metadata::default(),
            (None, None) => return Err(Fault::new(401, "a valid bearer token is needed").into()),
        };
        let headers = request.headers().iter().filter(|(name, _)| !CREDENTIALS.contains(name));
        Ok(headers.fold(metadata, |metadata, (name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            let metadata = metadata.with_header(name.as_str(), &value);
            if name == "traceparent" { metadata.with_trace(value) } else { metadata }
        }))
    }

    fn bearer(&self, request: &HttpRequest) -> Option<Arc<str>> {
        self.tokens.first()?;
        let (scheme, given) =
            request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let given = scheme.eq_ignore_ascii_case("bearer").then(|| given.trim_start().as_bytes())?;
        let matching = self.tokens.iter().filter(|(_, token)| token.as_bytes().ct_eq(given).into());
        matching.fold(None, |_, (caller, _)| Some(caller.clone()))
    }
}
