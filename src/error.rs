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
    /// A store could not be read or written.
    #[cfg(feature = "store")]
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
    /// A scheduler was not made or changed.
    #[cfg(feature = "priority")]
    #[error(transparent)]
    Scheduler(#[from] crate::priority::SchedulerError),
    /// A URL, header or certificate cannot be used.
    #[cfg(feature = "delivery")]
    #[error(transparent)]
    Setup(#[from] crate::delivery::SetupError),
    /// An item was not acknowledged.
    #[cfg(feature = "delivery")]
    #[error(transparent)]
    Push(#[from] crate::delivery::PushError),
    /// A bulk push stopped part of the way.
    #[cfg(feature = "delivery")]
    #[error(transparent)]
    PushAll(#[from] crate::delivery::PushAllError),
    /// An outbox could not deliver its backlog.
    #[cfg(feature = "delivery")]
    #[error(transparent)]
    Outbox(#[from] crate::delivery::OutboxError),
    /// A batcher did not take an item.
    #[cfg(feature = "delivery")]
    #[error(transparent)]
    Batch(crate::delivery::BatchError<()>),
    /// A duration, cron text or time zone cannot be used.
    #[cfg(feature = "alarms")]
    #[error(transparent)]
    Schedule(#[from] crate::alarms::ScheduleError),
    /// A request about alarms was not acknowledged.
    #[cfg(feature = "alarms")]
    #[error(transparent)]
    Alarm(#[from] crate::alarms::AlarmError),
    /// A bulk set of alarms stopped part of the way.
    #[cfg(feature = "alarms")]
    #[error(transparent)]
    SetAll(#[from] crate::alarms::SetAllError),
    /// A space did not do what it was asked.
    #[cfg(feature = "space")]
    #[error(transparent)]
    Space(#[from] crate::space::SpaceError),
    /// A service was not found, added or removed.
    #[cfg(feature = "bundle")]
    #[error(transparent)]
    Bundle(#[from] crate::bundle::BundleError),
    /// A call by name gave no value.
    #[cfg(feature = "bundle")]
    #[error(transparent)]
    Problem(#[from] crate::bundle::Problem),
    /// The application's own I/O failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl<M> From<SendError<M>> for Error {
    fn from(error: SendError<M>) -> Self {
        Self::Send(error.without_message())
    }
}

#[cfg(feature = "delivery")]
impl<T> From<crate::delivery::BatchError<T>> for Error {
    fn from(error: crate::delivery::BatchError<T>) -> Self {
        Self::Batch(error.without_item())
    }
}

/// The plain sentence, since this is what a failed `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
