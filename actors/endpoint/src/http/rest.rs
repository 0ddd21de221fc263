//! A REST call.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::{HttpRequest, HttpResponse};
use callboard_bundle::Problem;
use callboard_bundle::wire::{Arguments, Format, Raw, Source};
use callboard_runtime::Metadata;

use super::routes::{self, Match, argument_in, parts};
use super::{Refused, body, decode, json_response, not_found, verb};
use crate::caller::{Caller, refuse_stream};
use crate::site::Site;

/// No route is this deep, so a longer path is not worth decoding.
const MOST_SEGMENTS: usize = 64;

pub(super) async fn answer(
    site: &Site,
    request: &HttpRequest,
    path: &str,
    payload: &mut Payload,
    metadata: Metadata,
) -> Result<HttpResponse, Refused> {
    let directory = site.bundle.directory();
    let path = path.strip_prefix(directory.root()).and_then(|path| path.strip_prefix('/'));
    let mut segments = path.ok_or_else(|| not_found(request))?.split_terminator('/');
    let entry = directory.exposed(segments.next().unwrap_or_default())?;
    let segments = segments.take(MOST_SEGMENTS).map(decode).collect::<Result<Vec<_>, _>>()?;
    let found = routes::find(entry, verb(request), &segments).map_err(|verbs| match verbs[..] {
        [] => not_found(request).into(),
        _ => Refused::verb(request, verbs.join(", ")),
    })?;
    refuse_stream(found.method)?;

    // Nothing is queued behind this request, so a full mailbox is its own client's to wait out.
    let caller = Caller::new(site, metadata, Duration::ZERO);
    let body = body::read(site, &caller.share, request, payload).await?;
    let begun = {
        let arguments = gather(&found, &segments, request.query_string(), &body)?;
        caller.begin(entry, &arguments, body.len(), None)?
    };
    let size = body.len();
    drop(body);
    let sent = caller.wait_for_room(begun, size).await?;
    if prefers_async(request) {
        return Ok(HttpResponse::Accepted()
            .insert_header(("preference-applied", "respond-async"))
            .finish());
    }
    let mut json = Vec::new();
    sent.await.write(Format::Json, &mut json)?;
    Ok(match found.declared.map_or(200, |route| route.status) {
        204 => HttpResponse::NoContent().finish(),
        205 => HttpResponse::ResetContent().finish(),
        status => json_response(status, json),
    })
}

fn prefers_async(request: &HttpRequest) -> bool {
    let headers = request.headers().get_all("prefer").filter_map(|header| header.to_str().ok());
    let mut names = headers.flat_map(elements).filter_map(|wish| wish.split([';', '=']).next());
    names.any(|name| name.trim().eq_ignore_ascii_case("respond-async"))
}

/// Splits a header at each comma that is not inside quotes.
fn elements(header: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    header.split(move |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && is_quoted && !is_escaped;
        character == ',' && !is_quoted
    })
}

fn gather<'a>(
    found: &Match<'a>,
    segments: &'a [Cow<'_, str>],
    query: &str,
    body: &'a [u8],
) -> Result<Arguments<'a>, Problem> {
    let name = if found.declared.is_some() { found.method.name } else { &segments[0] };
    let mut arguments = Arguments::new(name, found.method);
    for (part, segment) in found.declared.into_iter().flat_map(parts).zip(segments) {
        if let Some(name) = argument_in(part) {
            arguments.set(arguments.position(name)?, Raw::Texts(vec![segment.to_string()]))?;
        }
    }
    let sources = found.declared.map_or(&[][..], |route| route.sources);
    let mut values = BTreeMap::<usize, Vec<String>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let pair = pair.replace('+', " ");
        let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
        values.entry(arguments.position(&decode(name)?)?).or_default().push(decode(value)?.into());
    }
    values
        .into_iter()
        .try_for_each(|(position, texts)| arguments.set(position, Raw::Texts(texts)))?;

    let json = str::from_utf8(body).map_err(|_| Problem::invalid("the body is not UTF-8"))?;
    match sources.iter().position(|source| *source == Source::Body) {
        _ if json.is_empty() => {}
        Some(position) => arguments.set(position, Raw::Json(json))?,
        None => arguments.fill_json(json)?,
    }
    Ok(arguments)
}
