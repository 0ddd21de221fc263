//! A server's answer, and what it usually leads to.

use std::time::{Duration, SystemTime};

use awc::http::StatusCode;
use awc::http::header::HeaderMap;

use crate::Verdict;

/// A server's answer, as [`Http::judge`](super::Http::judge) sees it.
pub struct Response {
    /// The scheme, host and port that it came from.
    pub(super) from: String,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Response {
    /// Its status.
    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    /// The first header called `name`, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Its body, or the first 64 KiB of a longer one.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The usual verdict.
    ///
    /// | Status | Verdict |
    /// |---|---|
    /// | 2xx | `Done` |
    /// | 408, 425, 429, 5xx | `Retry`, or `RetryAfter` if it has that header |
    /// | 3xx, 401, 403, 404, 405, 407 | `Pause` |
    /// | 413 | `Split` |
    /// | Any other 4xx | `Reject` |
    pub fn verdict(&self) -> Verdict {
        let why = || format!("{}: it answered {}", self.from, self.status);
        match self.status() {
            200..300 => Verdict::Done,
            300..400 | 401 | 403..=405 | 407 => Verdict::Pause(why()),
            413 => Verdict::Split(why()),
            status @ 400..500 if !matches!(status, 408 | 425 | 429) => Verdict::Reject(why()),
            _ => self
                .retry_after()
                .map_or_else(|| Verdict::Retry(why()), |wait| Verdict::RetryAfter(wait, why())),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        let asked = self.header("retry-after")?.trim();
        if !asked.is_empty() && asked.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(asked.parse().unwrap_or(u64::MAX)));
        }
        // By the server's own clock where it gives that, as this machine's may be far off.
        let now = self.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        httpdate::parse_http_date(asked)
            .ok()?
            .duration_since(now.unwrap_or_else(SystemTime::now))
            .ok()
    }
}
