//! How a component hands work to code that it does not know.

use std::time::Duration;

/// Takes one piece of work at a time and says how it went. Async closures are listeners.
#[allow(async_fn_in_trait)]
pub trait Listener<T>: 'static {
    /// Does the work. It is offered again if the outcome asks for that.
    async fn receive(&mut self, work: T) -> Outcome;
}

impl<T, F: AsyncFnMut(T) -> Outcome + 'static> Listener<T> for F {
    async fn receive(&mut self, work: T) -> Outcome {
        self(work).await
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
