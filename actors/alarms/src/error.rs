//! What can go wrong with ranges, schedules and alarms.

use callboard_runtime::CallError;
use callboard_store::StoreError;

/// A duration, a boundary, cron text or a time zone that cannot be used. It names the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScheduleError(pub(crate) String);

/// Why a request about alarms was not acknowledged. [`changed_nothing`](Self::changed_nothing) says
/// whether making it again is free of repeats.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AlarmError {
    /// The alarm breaks a rule, which this names.
    #[error("{0}")]
    Refused(String),
    /// The holder has as many alarms as its limit, which this is.
    #[error("the holder is at its limit of {0} pending alarms")]
    Full(u64),
    /// The store is full, or failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The holder has stopped, or did not answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}

impl AlarmError {
    /// Whether the request is certain to have had no effect.
    pub fn changed_nothing(&self) -> bool {
        match self {
            Self::Refused(_) | Self::Full(_) => true,
            Self::Store(StoreError::Unavailable(error)) | Self::Unavailable(error) => {
                error.never_ran()
            }
            Self::Store(error) => error.is_full(),
        }
    }
}

/// A bulk set that stopped part of the way.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error} (the {set} alarms before that are set)")]
#[non_exhaustive]
pub struct SetAllError {
    /// How many of the first alarms are set.
    pub set: u64,
    /// Why the next one was not acknowledged.
    pub error: AlarmError,
}
