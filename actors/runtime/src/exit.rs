//! Why an actor stopped running.

use std::any::Any;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

/// Any error, as a factory or a hook returns it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// Why one incarnation of an actor ended.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExitReason {
    /// It called [`Context::stop`](crate::Context::stop).
    #[error("stopped by itself")]
    Normal,
    /// Its supervisor stopped it, or its mailbox was closed and it handled what was left.
    #[error("was stopped")]
    Shutdown,
    /// Its factory or `started` hook gave this error, or it called
    /// [`Context::fail`](crate::Context::fail).
    #[error("{0}")]
    Failed(Arc<dyn Error + Send + Sync>),
    /// Its code panicked with this text.
    #[error("panicked: {0}")]
    Panicked(Arc<str>),
    /// It did not start in the time it was given.
    #[error("did not start within {0:?}")]
    StartTimedOut(Duration),
    /// It did not stop by its deadline, and was dropped at an `await`.
    #[error("was cut off at its deadline")]
    Killed,
    /// It did not stop by its deadline, and its thread did not respond.
    #[error("was left behind on a blocked thread")]
    Stuck,
    /// It is a supervisor, and gave up on a child.
    #[error("gave up: {0}")]
    GaveUp(Arc<Failure>),
}

impl ExitReason {
    /// Whether this is anything but an orderly stop.
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Normal | Self::Shutdown)
    }

    pub(crate) fn failed(error: impl Into<BoxError>) -> Self {
        Self::Failed(error.into().into())
    }

    /// Describes a panic that `catch_unwind` has caught.
    pub fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let text = literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        let reason = Self::Panicked(text.unwrap_or("a value that is not text").into());
        // The payload's destructor is the application's code too.
        if let Err(another) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            std::mem::forget(another);
        }
        reason
    }
}

/// The actor that made a tree give up, and how it ended.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path}: {reason}")]
#[non_exhaustive]
pub struct Failure {
    /// The actor at the root of the trouble, however deep it sits.
    pub path: Arc<str>,
    /// How it last ended.
    pub reason: ExitReason,
}

impl Failure {
    pub(crate) fn of(path: Arc<str>, reason: ExitReason) -> Self {
        match reason {
            ExitReason::GaveUp(cause) => Arc::unwrap_or_clone(cause),
            reason => Self { path, reason },
        }
    }

    /// The error that the actor failed with, if it is an `E`.
    pub fn cause<E: Error + 'static>(&self) -> Option<&E> {
        match &self.reason {
            ExitReason::Failed(error) => error.downcast_ref(),
            _ => None,
        }
    }
}

/// Runs `work`, and gives a panic in it as an error. A component uses this around the application's
/// code when one fault must not restart all the other work of its actor.
pub async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, ExitReason> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(ExitReason::panicked)
}

/// Like [`catch_panic`], for code that is not async. What it was changing may be left half done.
#[inline(always)]
pub fn guarded<T>(code: impl FnOnce() -> T) -> Result<T, ExitReason> {
    catch_unwind(AssertUnwindSafe(code)).map_err(ExitReason::panicked)
}
