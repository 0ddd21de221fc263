//! One attempt over HTTP.

use std::io::Write;
use std::time::Duration;

use awc::error::PayloadError;
use awc::http::{StatusCode, header};
use bytes::Bytes;
use callboard_net::{Cause, SetupError, Uploader};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{Stream, StreamExt};
use tokio::time::timeout;

use super::request::{Headers, IDEMPOTENCY_KEY};
use super::spare::Spare;
use super::{Http, Request, Response};
use crate::verdict::clip;
use crate::{Answer, Batch, Transport, Verdict};

/// The slowest link that a request's deadline allows for, in bytes per second.
const SLOWEST_LINK: u64 = 1024;
const BODY_BYTES: usize = 64 << 10;
const BODY_WITHIN: Duration = Duration::from_secs(1);
/// A request of this size fits in a connection's first window, and so leaves at once.
const SURELY_GONE: u64 = 8 << 10;
/// After a larger one, the rest of a long or slow success is read up to these limits.
const MOST_DISCARDED: usize = 16 << 20;
const LONGEST_LINGER: Duration = Duration::from_secs(30);
/// Shorter text is not taken for a credential, or hiding it would garble a response.
const SHORTEST_SECRET: usize = 6;

pub struct Poster {
    http: Http,
    spare: Spare,
    /// The server has been seen to report success before it had the whole body.
    answers_early: bool,
}

impl Poster {
    pub(super) fn new(http: Http) -> Result<Self, SetupError> {
        let mut spare = Spare::default();
        spare.put(Uploader::new(&http.target, &http.access)?);
        Ok(Self { http, spare, answers_early: false })
    }

    /// Gives the response, or the cause of there being none.
    async fn exchange(&mut self, request: &mut Request) -> Result<Response, (Cause, String)> {
        let Http { target, access, hook, gzip, judge, .. } = &self.http;
        if let Some(hook) = hook {
            let failed = |error| (Cause::Passing, format!("the request was not prepared: {error}"));
            hook(request).await.map_err(failed)?;
        }
        let client = self.spare.take().map_or_else(|| Uploader::new(target, access), Ok);
        let client = client.map_err(|error| (Cause::Barred, error.0))?;
        let Request { batch, body, headers } = request;
        let mut post = client.post(target).insert_header((IDEMPOTENCY_KEY, batch.key()));
        post = headers.0.iter().cloned().fold(post, awc::ClientRequest::append_header);
        post = post.insert_header_if_none((header::CONTENT_TYPE, batch.content_type()));
        if *gzip {
            post = post.insert_header((header::CONTENT_ENCODING, "gzip"));
        }
        let length = body.len() as u64;
        // Forgotten if no answer comes, since that may be an early refusal which was held back.
        let answers_early = std::mem::take(&mut self.answers_early);
        let sent = post.send_body(client.body(std::mem::take(body), answers_early)).await;
        let mut answer = sent.map_err(|error| callboard_net::explain(&error))?;
        let status = answer.status();
        if status.is_informational() {
            // awc reads past all but 101. The client is dropped, as its connection is no longer HTTP.
            return Err((Cause::Passing, format!("it sent {status} in place of an answer")));
        }
        let mut body = Vec::new();
        let reading = async {
            while body.len() < BODY_BYTES
                && let Some(chunk) = answer.next().await
            {
                body.extend(chunk?.iter().take(BODY_BYTES - body.len()));
            }
            Ok::<_, PayloadError>(())
        };
        let is_read = if judge.is_some() {
            // It may look for a failure in the body, and would miss one in a part that never came.
            let cut = |error| (Cause::Passing, format!("its answer was cut short: {error}"));
            reading.await.map_err(cut)?;
            true
        } else {
            timeout(BODY_WITHIN, reading).await.is_ok()
        };
        if status.is_success() && length > SURELY_GONE && !(is_read && body.len() < BODY_BYTES) {
            let wait = Duration::from_secs(length / SLOWEST_LINK / 2).min(LONGEST_LINGER);
            let _ = timeout(wait, discard(&mut answer)).await;
        }
        let is_premature = status.is_success() && !client.has_sent_all();
        self.answers_early = answers_early || is_premature;
        if is_premature {
            return Err((
                Cause::Passing,
                format!("it answered {status} before it had the whole body"),
            ));
        }
        // That status says that this connection leads to the wrong server.
        if status != StatusCode::MISDIRECTED_REQUEST {
            self.spare.put(client);
        }
        Ok(Response { from: target.to_string(), status, headers: answer.headers().clone(), body })
    }

    /// The start of a response, without any credential that the server has echoed.
    fn excerpt(&self, response: &Response, headers: &Headers) -> String {
        let uri = self.http.target.uri();
        let values = headers.0.iter().filter(|(name, _)| name != header::CONTENT_TYPE);
        let values = values
            .filter_map(|(_, value)| value.to_str().ok())
            .flat_map(|value| value.split([' ', ',', ';']));
        let query = uri
            .query()
            .unwrap_or_default()
            .split('&')
            .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        // Only a long part of a path looks like a token.
        let path = uri.path().split('/').filter(|part| part.len() >= 2 * SHORTEST_SECRET);
        let secrets =
            values.chain(query).chain(path).filter(|secret| secret.len() >= SHORTEST_SECRET);
        let text = String::from_utf8_lossy(&response.body).into_owned();
        clip(&secrets.fold(text, |text, secret| text.replace(secret, "[hid]")))
    }
}

/// Closing a socket with an answer unread resets it, which drops what the system has not sent yet.
/// A server may begin its answer and only then read the request.
async fn discard(answer: &mut (impl Stream<Item = Result<Bytes, PayloadError>> + Unpin)) {
    let mut left = MOST_DISCARDED;
    while left > 0
        && let Some(Ok(chunk)) = answer.next().await
    {
        left = left.saturating_sub(chunk.len());
    }
}

impl Transport for Poster {
    async fn send(&mut self, batch: Batch) -> Answer {
        let body = if self.http.gzip { gzip(&batch.body()) } else { batch.body() };
        let limit =
            self.http.timeout.saturating_add(Duration::from_secs(body.len() as u64 / SLOWEST_LINK));
        let mut request = Request { batch, body, headers: self.http.headers.clone() };
        let exchanged = timeout(limit, self.exchange(&mut request)).await;
        match exchanged.unwrap_or_else(|_| Err((Cause::Passing, "no answer came in time".into()))) {
            Ok(response) => {
                let judged = self.http.judge.as_ref().and_then(|judge| judge(&response));
                Answer {
                    verdict: judged.unwrap_or_else(|| response.verdict()),
                    status: Some(response.status()),
                    response: self.excerpt(&response, &request.headers),
                }
            }
            Err((cause, why)) => {
                let verdict = match cause {
                    Cause::Offline => Verdict::Offline,
                    Cause::Barred => Verdict::Pause,
                    Cause::Passing => Verdict::Retry,
                };
                verdict(format!("{}: {why}", self.http.target)).into()
            }
        }
    }
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).and_then(|()| encoder.finish()).expect("a vector takes any write")
}
