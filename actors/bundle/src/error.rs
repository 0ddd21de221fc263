//! Why a bundle or its event bus did not do what was asked.

use callboard_runtime::{CallError, ShutdownError, StartError};

/// Why a service was not found, added or removed, or a channel not opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// A name, a type or a setting cannot be used. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// No service has this address.
    #[error("there is no service at {0:?}")]
    NotFound(String),
    /// The service did not start, and was not added.
    #[error(transparent)]
    Start(#[from] StartError),
    /// The service was removed, but did not stop cleanly.
    #[error(transparent)]
    Stop(#[from] ShutdownError),
    /// The bundle did not answer.
    #[error(transparent)]
    Call(#[from] CallError),
}
