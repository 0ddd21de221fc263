//! What can go wrong with a scheduler.

use callboard_runtime::CallError;

/// Why a scheduler was not made or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SchedulerError {
    /// A name or setting breaks a rule. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// The scheduler's actor did not answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}
