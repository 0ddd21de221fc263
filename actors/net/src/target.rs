//! Checked URLs and headers.

use std::fmt;

use awc::http::Uri;
use awc::http::header::{HeaderName, HeaderValue};

use crate::SetupError;

/// An `http` or `https` URL. It displays without its path and query, which may hold a token.
#[derive(Clone)]
pub struct Target(Uri);

impl Target {
    /// Checks `url`.
    pub fn parse(url: &str) -> Result<Self, SetupError> {
        let bad = |rule: &str| SetupError(format!("the URL {:?} {rule}", redact(url)));
        let (scheme, _) = url.split_once("://").unwrap_or_default();
        if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err(bad("must start with http:// or https://"));
        }
        let uri: Uri = url.parse().map_err(|error| bad(&format!("is not valid: {error}")))?;
        let (authority, host) =
            (uri.authority().map_or("", |a| a.as_str()), uri.host().unwrap_or(""));
        if authority.contains('@') {
            return Err(bad("must not hold a user name or password; use an Authorization header"));
        }
        if host.is_empty() {
            return Err(bad("must name a host"));
        }
        // A port that does not parse would otherwise count as the default one.
        if authority != host && uri.port_u16().is_none_or(|port| port == 0) {
            return Err(bad("must have a port from 1 to 65535"));
        }
        match uri.path_and_query().map(|rest| rest.as_str()) {
            // It would be sent as it is, and a request's target must start with a slash.
            Some(query) if query.starts_with('?') => {
                Self::parse(&format!("{scheme}://{authority}/{query}"))
            }
            _ => Ok(Self(uri)),
        }
    }

    /// The whole URL.
    pub fn uri(&self) -> &Uri {
        &self.0
    }

    /// Its host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// Its port, or its scheme's.
    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_secure() { 443 } else { 80 })
    }

    /// Whether it is `https`.
    pub fn is_secure(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.0.authority().map_or("", |authority| authority.as_str());
        write!(f, "{}://{authority}", self.0.scheme_str().unwrap_or(""))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The scheme and host of text that may not be a URL at all.
fn redact(url: &str) -> String {
    let scheme =
        url.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
    let (scheme, rest) = url.split_at(scheme.map_or(0, |(scheme, _)| scheme.len() + "://".len()));
    // A password may hold any character, so there is no telling where the host begins.
    let rest = if rest.contains('@') { "..." } else { rest };
    let (host, more) = rest.find(['/', '?', '#']).map_or((rest, ""), |at| (&rest[..at], "/..."));
    format!("{scheme}{host}{more}").chars().take(200).collect()
}

/// Checks a header. Its value is marked as sensitive, so that it never shows in a log.
pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), SetupError> {
    let checked_name = HeaderName::try_from(name).map_err(|_| {
        // What follows may be a credential that lost its colon.
        let shown =
            name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or_default();
        SetupError(format!(
            "the header name starting {shown:?} must be one word, without spaces or separators"
        ))
    })?;
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        SetupError(format!(
            "the value of the header {name:?} must not hold a line break or control character"
        ))
    })?;
    value.set_sensitive(true);
    Ok((checked_name, value))
}
