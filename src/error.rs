//! One error type for `main`.

use std::fmt;

use crate::{CallError, Failure, InspectError, SendError, ShutdownError, StartError};

/// Any of Callboard's errors, so that `main` can use `?` on all of them.
///
/// Each operation has a narrower error of its own, which says whether a retry is safe.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A tree or a child did not start.
    #[error(transparent)]
    Start(#[from] StartError),
    /// A call got no answer.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A one-way message was refused.
    #[error(transparent)]
    Send(SendError<()>),
    /// The root gave up.
    #[error(transparent)]
    GaveUp(#[from] Failure),
    /// A system did not stop cleanly.
    #[error(transparent)]
    Shutdown(#[from] ShutdownError),
    /// An actor could not be asked.
    #[error(transparent)]
    Inspect(#[from] InspectError),
    /// The application's own I/O failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl<M> From<SendError<M>> for Error {
    fn from(error: SendError<M>) -> Self {
        Self::Send(error.without_message())
    }
}

/// The plain sentence, since this is what a failed `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
