//! Delivery by HTTP POST.

use std::time::Duration;

use awc::http::header::{self, HeaderName, HeaderValue};
use callboard_net::{SetupError, Target, Trust};
use callboard_runtime::{BoxError, Listener, Outcome};

use crate::{Batch, Destination};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// The slowest link that a request's deadline allows for, in bytes per second.
const SLOWEST_LINK: u64 = 1024;
/// An answer's body is read only so that its connection can be used again.
const ANSWER_BYTES: usize = 64 << 10;
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// A destination that posts each batch to a URL, with its key in an `Idempotency-Key` header.
///
/// A 2xx answer finishes the batch. Any other answer, or none, keeps it for another attempt.
/// Redirects are not followed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Http {
    target: Target,
    headers: Vec<(HeaderName, HeaderValue)>,
    trust: Trust,
    timeout: Duration,
}

impl Http {
    /// Posts to `url`, which is `http` or `https`.
    pub fn post(url: impl AsRef<str>) -> Result<Self, SetupError> {
        let target = Target::parse(url.as_ref())?;
        Ok(Self {
            target,
            headers: Vec::new(),
            trust: Trust::default(),
            timeout: Duration::from_secs(30),
        })
    }

    /// Adds a header to every request. A `Content-Type` replaces the codec's.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, SetupError> {
        let (checked, value) = callboard_net::header(name, value)?;
        let reserved =
            [IDEMPOTENCY_KEY, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::EXPECT];
        if reserved.contains(&checked) {
            return Err(SetupError(format!(
                "the header {name:?} cannot be set, as it depends on the batch"
            )));
        }
        self.headers.push((checked, value));
        Ok(self)
    }

    /// Trusts the certificates in `pem`, besides the system's certificate authorities.
    pub fn trust_pem(mut self, pem: impl AsRef<[u8]>) -> Result<Self, SetupError> {
        self.trust.add_pem(pem.as_ref())?;
        Ok(self)
    }

    /// How long an attempt may take, plus a second for each KiB of its body, so that a slow link
    /// still delivers. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

impl Destination for Http {
    type Listener = Poster;

    fn open(&self) -> Result<Poster, BoxError> {
        Ok(Poster {
            client: Some(callboard_net::client(&self.target, &self.trust)?),
            http: self.clone(),
        })
    }
}

pub struct Poster {
    http: Http,
    /// `None` once its connections cannot be trusted.
    client: Option<awc::Client>,
}

impl Poster {
    async fn post(&mut self, batch: Batch) -> Result<(), String> {
        let Http { target, headers, trust, timeout } = &self.http;
        let client = match &self.client {
            Some(client) => client,
            None => {
                self.client.insert(callboard_net::client(target, trust).map_err(|error| error.0)?)
            }
        };
        let body = batch.body();
        let mut request = client
            .post(target.uri())
            .timeout(timeout.saturating_add(Duration::from_secs(body.len() as u64 / SLOWEST_LINK)))
            .insert_header((IDEMPOTENCY_KEY, batch.key()));
        for header in headers {
            request = request.append_header(header.clone());
        }
        let request = request.insert_header_if_none((header::CONTENT_TYPE, batch.content_type()));
        let response =
            request.send_body(body).await.map_err(|error| callboard_net::explain(&error))?;
        let status = response.status();
        if status.is_informational() {
            // The real answer is still to come, and must not be taken for the next request's.
            self.client = None;
            return Err(format!(
                "it sent {status} ahead of its answer, which this client cannot read past"
            ));
        }
        let _ = response.timeout(ANSWER_WITHIN).body().limit(ANSWER_BYTES).await;
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
    }
}

impl Listener<Batch> for Poster {
    async fn receive(&mut self, batch: Batch) -> Outcome {
        match self.post(batch).await {
            Ok(()) => Outcome::Done,
            Err(why) => Outcome::Retry(format!("{}: {why}", self.http.target)),
        }
    }
}
