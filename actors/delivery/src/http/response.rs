//! A server's answer, and what it usually leads to.

use std::time::{Duration, SystemTime};

use awc::http::StatusCode;
use awc::http::header::HeaderMap;

use crate::Verdict;

/// With the usual backoff, this gives an earlier request about 100 s to finish. There is a limit, as
/// some servers answer every repeat with 409.
const LAST_CONFLICT: u32 = 12;

/// A server's answer, as [`Http::judge`](super::Http::judge) sees it.
pub struct Response {
    /// The scheme, host and port that it came from.
    pub(super) from: String,
    /// Which attempt it answers, from 1.
    pub(super) attempt: u32,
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
    /// | 408, 421, 425, 429, 5xx | `Retry`, or `RetryAfter` if it has that header |
    /// | 3xx, 401, 403, 404, 405, 407, 414, 426, 428, 431 | `Pause` |
    /// | 413 | `Split`, or `RetryAfter` if it has that header |
    /// | 409 | `RetryAfter` if it has that header, or else `Retry` for attempts 2 to 11 |
    /// | Any other 4xx | `Reject` |
    pub fn verdict(&self) -> Verdict {
        let why = || format!("{}: it answered {}", self.from, self.status);
        let unless_asked_to_wait = |usual: fn(String) -> Verdict| match self.retry_after() {
            Some(wait) => Verdict::RetryAfter(wait, why()),
            None => usual(why()),
        };
        match self.status() {
            200..300 => Verdict::Done,
            // These are about the URL or the headers, so every other batch would meet them too.
            300..400 | 401 | 403..=405 | 407 | 414 | 426 | 428 | 431 => Verdict::Pause(why()),
            // The server may still be at work on an earlier request with the same key.
            409 if (2..LAST_CONFLICT).contains(&self.attempt) => {
                unless_asked_to_wait(Verdict::Retry)
            }
            409 => unless_asked_to_wait(Verdict::Reject),
            413 => unless_asked_to_wait(Verdict::Split),
            408 | 421 | 425 | 429 => unless_asked_to_wait(Verdict::Retry),
            400..500 => Verdict::Reject(why()),
            _ => unless_asked_to_wait(Verdict::Retry),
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
