//! How a component hands work to code that it does not know.

use std::fmt::Display;
use std::time::Duration;

/// Takes one piece of work at a time and says how it went.
///
/// An async closure is one if it gives an [`Outcome`], or a `Result` of that or of `()`.
#[allow(async_fn_in_trait)]
pub trait Listener<T>: 'static {
    /// Does the work. It is offered again if the outcome asks for that.
    async fn receive(&mut self, work: T) -> Outcome;
}

impl<T, R: Into<Outcome>, F: AsyncFnMut(T) -> R + 'static> Listener<T> for F {
    async fn receive(&mut self, work: T) -> Outcome {
        self(work).await.into()
    }
}

/// What a [`Listener`] made of its work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is finished, and can be forgotten.
    Done,
    /// It failed for this reason. Offer it again after the usual backoff.
    Retry(String),
    /// It failed for this reason. Offer it again after this long.
    RetryAfter(Duration, String),
    /// It can never be done, for this reason. Do not offer it again.
    Reject(String),
}

/// An answer that says how work went.
pub trait IntoOutcome {
    /// How the work went.
    fn into_outcome(self) -> Outcome;
}

impl IntoOutcome for Outcome {
    fn into_outcome(self) -> Self {
        self
    }
}

impl IntoOutcome for () {
    fn into_outcome(self) -> Outcome {
        Outcome::Done
    }
}

/// An error asks for a retry.
impl<T: IntoOutcome, E: Display> IntoOutcome for Result<T, E> {
    fn into_outcome(self) -> Outcome {
        // In its alternate form, an error such as anyhow's gives its causes too.
        self.map_or_else(|error| Outcome::Retry(format!("{error:#}")), T::into_outcome)
    }
}

// There is none from a bare `()`, so that a stray semicolon cannot pass for success.
impl<T: IntoOutcome, E: Display> From<Result<T, E>> for Outcome {
    fn from(result: Result<T, E>) -> Self {
        result.into_outcome()
    }
}
