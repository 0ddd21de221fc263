//! What can go wrong with an outbox.

use std::error::Error;
use std::sync::Arc;

use callboard_runtime::CallError;
use callboard_store::StoreError;

use super::MAX_ITEM_BYTES;

/// Why an item was not acknowledged. [`never_stored`](Self::never_stored) says whether pushing it
/// again is free of repeats.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PushError {
    /// The codec could not encode it.
    #[error("the item cannot be encoded: {0}")]
    Encode(Arc<dyn Error + Send + Sync>),
    /// Its encoded size, which is over [`MAX_ITEM_BYTES`].
    #[error("an item may have at most {MAX_ITEM_BYTES} bytes, got {0}")]
    TooLarge(usize),
    /// There is no room, and `try_push` does not wait for any.
    #[error("the item was not stored, as the backlog and the dead letters leave no room")]
    Full,
    /// There is no such lane: its tag is unknown or not allowed, or it was removed.
    #[error("the item was not stored in the lane {tag:?}: {why}")]
    #[non_exhaustive]
    NoLane {
        /// The tag.
        tag: Arc<str>,
        /// Which of those.
        why: String,
    },
    /// The resolver failed, or gave settings that cannot be used. The next push asks it again.
    #[error("the item was not stored in the lane {tag:?}: {why}")]
    #[non_exhaustive]
    Unresolved {
        /// The tag.
        tag: Arc<str>,
        /// What went wrong.
        why: String,
    },
    /// The lane failed for too long, and takes nothing until it is resumed.
    #[error("the item was not stored in the lane {tag:?}: {why}")]
    #[non_exhaustive]
    Disabled {
        /// The tag.
        tag: Arc<str>,
        /// Its last failure.
        why: String,
    },
    /// The write failed.
    #[error(transparent)]
    Store(StoreError),
    /// The outbox has stopped, or it failed before it could answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}

impl PushError {
    /// Whether the same push may work later, with no change of settings.
    pub fn is_transient(&self) -> bool {
        match self {
            // Pushes wait for the quota, so this item would not fit even in an empty store.
            Self::Store(StoreError::Full { .. }) => false,
            Self::Full | Self::Unresolved { .. } | Self::Store(_) | Self::Unavailable(_) => true,
            Self::Encode(_) | Self::TooLarge(_) | Self::NoLane { .. } | Self::Disabled { .. } => {
                false
            }
        }
    }

    /// Whether the item is certain not to be stored. Otherwise it may yet be delivered.
    pub fn never_stored(&self) -> bool {
        match self {
            Self::Encode(_) | Self::TooLarge(_) | Self::Full => true,
            Self::NoLane { .. } | Self::Unresolved { .. } | Self::Disabled { .. } => true,
            Self::Store(StoreError::Unavailable(error)) | Self::Unavailable(error) => {
                error.never_ran()
            }
            Self::Store(error) => error.is_full(),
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

/// Why an outbox could not do what it was asked, other than store an item.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutboxError {
    /// A lane's backlog cannot be delivered as things stand. It is kept as it is.
    #[error("the backlog of the lane {tag:?} is held: {why}")]
    #[non_exhaustive]
    Held {
        /// The lane.
        tag: Arc<str>,
        /// It has no settings, or is disabled.
        why: String,
    },
    /// The request breaks a rule. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// An export could not be written.
    #[error("the export cannot be written: {0}")]
    Export(Arc<std::io::Error>),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The outbox has stopped, or it failed before it could answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}
