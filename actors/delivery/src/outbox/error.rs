//! What can go wrong with an outbox.

use callboard_runtime::{BoxError, CallError};
use callboard_store::StoreError;

use super::MAX_ITEM_BYTES;

/// Why an item was not acknowledged. [`never_stored`](Self::never_stored) says whether pushing it
/// again is free of repeats.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PushError {
    /// The codec could not encode it.
    #[error("the item cannot be encoded: {0}")]
    Encode(BoxError),
    /// Its encoded size, which is over [`MAX_ITEM_BYTES`].
    #[error("an item may have at most {MAX_ITEM_BYTES} bytes, got {0}")]
    TooLarge(usize),
    /// The outbox was full when it stopped.
    #[error("the outbox was full when it stopped, so the item was not stored")]
    FullAtStop,
    /// The write failed.
    #[error(transparent)]
    Store(StoreError),
    /// The outbox has stopped, or it failed before it could answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}

impl PushError {
    /// Whether the item is certain not to be stored. Otherwise it may yet be delivered.
    pub fn never_stored(&self) -> bool {
        match self {
            Self::Encode(_) | Self::TooLarge(_) | Self::FullAtStop => true,
            Self::Store(StoreError::Unavailable(error)) | Self::Unavailable(error) => {
                error.never_ran()
            }
            Self::Store(_) => false,
        }
    }
}

/// A bulk push that stopped part of the way.
#[derive(Debug, thiserror::Error)]
#[error("{error} (the {stored} items before that are stored)")]
#[non_exhaustive]
pub struct PushAllError {
    /// How many of the first items are on disk.
    pub stored: u64,
    /// Why the next one was not acknowledged.
    pub error: PushError,
}

/// Why an outbox could not flush, report or deliver.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutboxError {
    /// The backlog cannot be read. It is kept as it is.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The outbox has stopped, or it failed before it could answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}
