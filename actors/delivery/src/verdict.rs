//! How an attempt ended.

use std::fmt::Display;
use std::time::Duration;

use callboard_runtime::{IntoOutcome, Outcome};

/// The most that is kept of a reason or a response.
const LONGEST_TEXT: usize = 1 << 10;

/// What is to become of a batch after an attempt. All but `Done` carry the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is delivered.
    Done,
    /// Try again after the lane's backoff.
    Retry(String),
    /// Try again after this long, within the lane's limits.
    RetryAfter(Duration, String),
    /// There is no network. Try again after the backoff, or as soon as the network changes. This
    /// uses no attempt.
    Offline(String),
    /// Something has to be put right, such as a credential. Try again slowly.
    Pause(String),
    /// It is too large. Send its halves, under new keys. A lone item becomes a dead letter.
    Split(String),
    /// It will never be taken. It becomes a dead letter.
    Reject(String),
}

impl Verdict {
    /// Why the batch was not delivered.
    pub fn reason(&self) -> Option<&str> {
        use Verdict::{Done, Offline, Pause, Reject, Retry, RetryAfter, Split};
        match self {
            Done => None,
            Retry(why)
            | RetryAfter(_, why)
            | Offline(why)
            | Pause(why)
            | Split(why)
            | Reject(why) => Some(why),
        }
    }
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Done => Self::Done,
            Outcome::Retry(why) => Self::Retry(why),
            Outcome::RetryAfter(wait, why) => Self::RetryAfter(wait, why),
            Outcome::Reject(why) => Self::Reject(why),
        }
    }
}

/// A verdict, and what the destination said. A [`Verdict`] or an [`Outcome`] converts into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// What is to become of the batch.
    pub verdict: Verdict,
    /// The HTTP status, or the transport's like of it.
    pub status: Option<u16>,
    /// The start of the response. A dead letter keeps 1 KiB of it.
    pub response: String,
}

impl<V: Into<Verdict>> From<V> for Answer {
    fn from(verdict: V) -> Self {
        Self { verdict: verdict.into(), status: None, response: String::new() }
    }
}

/// As much of `text` as is stored.
pub(crate) fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].into()
}

impl<T: IntoOutcome, E: Display> From<Result<T, E>> for Answer {
    fn from(result: Result<T, E>) -> Self {
        result.into_outcome().into()
    }
}
