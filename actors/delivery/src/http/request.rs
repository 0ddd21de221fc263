//! A request that is about to be sent.

use awc::http::header::{self, HeaderName, HeaderValue};
use callboard_net::SetupError;

use crate::Batch;

pub(super) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

#[derive(Clone, Default)]
pub(super) struct Headers(pub Vec<(HeaderName, HeaderValue)>);

impl Headers {
    pub fn append(&mut self, name: &str, value: &str) -> Result<(), SetupError> {
        let (checked, value) = callboard_net::header(name, value)?;
        let reserved =
            [IDEMPOTENCY_KEY, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::EXPECT];
        if reserved.contains(&checked) {
            return Err(SetupError(format!(
                "the header {name:?} cannot be set, as it depends on the batch"
            )));
        }
        self.0.push((checked, value));
        Ok(())
    }
}

/// One attempt, as [`Http::before_each`](super::Http::before_each) sees it.
pub struct Request {
    pub(super) batch: Batch,
    pub(super) body: Vec<u8>,
    pub(super) headers: Headers,
}

impl Request {
    /// The batch: its lane's tag, its key, and whether fresh credentials are called for.
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// The exact bytes that will be sent, after any compression.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Sets a header for this attempt, in place of any of that name.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), SetupError> {
        self.headers.0.retain(|(known, _)| !known.as_str().eq_ignore_ascii_case(name));
        self.headers.append(name, value)
    }
}
