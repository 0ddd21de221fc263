//! What can go wrong with a store.

use std::path::Path;
use std::sync::Arc;

use callboard_runtime::CallError;

/// Why a store could not be opened, read or written.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another process, or another store in this one, has the file open.
    #[error("the store {} is in use by another process or system", .0.display())]
    InUse(Arc<Path>),
    /// The file holds something else. It was left as it was.
    #[error("{} is not a Callboard store, so it was left as it was", .0.display())]
    NotAStore(Arc<Path>),
    /// A later release wrote the file. It was left as it was.
    #[error("the store {} has format version {version}, which needs a newer release of Callboard", .path.display())]
    NewerFormat {
        /// The file.
        path: Arc<Path>,
        /// Its format version.
        version: u64,
    },
    /// The file has an earlier format, which this release does not read. It was left as it was.
    #[error("the store {} has format version {version}, which this release of Callboard no longer reads", .path.display())]
    OlderFormat {
        /// The file.
        path: Arc<Path>,
        /// Its format version.
        version: u64,
    },
    /// The disk or the file failed. A write that fails this way may have been stored all the same.
    #[error("cannot {action} the store {}: {cause}", .path.display())]
    Io {
        /// `open`, `read` or `write to`.
        action: &'static str,
        /// The file.
        path: Arc<Path>,
        /// What the system or redb said.
        cause: Arc<str>,
    },
    /// The write would take the store over its quota. Nothing of it was written, and the other
    /// writes of its commit are not affected.
    #[error("the store {} is full: a write of {needed} bytes does not fit in its quota of {quota}", .path.display())]
    #[non_exhaustive]
    Full {
        /// The file.
        path: Arc<Path>,
        /// The store's quota.
        quota: u64,
        /// What the write's rows would take, as [`charge`](crate::charge) counts them.
        needed: u64,
    },
    /// The disk has no room. Nothing of the write was written.
    #[error("the disk that holds the store {} is full", .0.display())]
    DiskFull(Arc<Path>),
    /// Stored bytes are not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The request breaks a rule of the store. Nothing was written.
    #[error("{0}")]
    Refused(String),
    /// The store's actor did not answer.
    #[error(transparent)]
    Unavailable(#[from] CallError),
}

impl StoreError {
    /// Whether a write was refused for lack of room, in the quota or on the disk. It was not
    /// stored, and can be tried again once something has been removed.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Full { .. } | Self::DiskFull(_))
    }
}
