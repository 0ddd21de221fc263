//! The page's files, which are part of the program and hold no data.

use callboard_endpoint::actix_web::http::header;
use callboard_endpoint::actix_web::{HttpRequest, HttpResponse};
use callboard_runtime::Fault;

use super::{not_found, respond, rest_of_path};

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "actors.js",
    "api.js",
    "components.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "lists.js",
    "main.js",
    "state.js",
    "style.css",
    "widgets.js"
];

pub(super) fn index(request: &HttpRequest) -> HttpResponse {
    match request.path().rsplit_once('/') {
        // The page's addresses are relative, so where it is mounted its own must end in a slash.
        Some((_, last)) if !last.is_empty() => HttpResponse::TemporaryRedirect()
            .insert_header((header::LOCATION, format!("./{last}/")))
            .finish(),
        _ => respond(200, "text/html; charset=utf-8").body(include_str!("../../assets/index.html")),
    }
}

pub(super) fn file(request: &HttpRequest) -> Result<HttpResponse, Fault> {
    let file = FILES.iter().find(|(name, _)| *name == rest_of_path(request));
    let (name, text) = file.ok_or_else(|| not_found(request))?;
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(respond(200, content_type).body(*text))
}
