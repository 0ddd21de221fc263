//! Failures of the disk or the file, sorted by what the store does about them.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use crate::StoreError;

#[derive(Debug)]
pub(crate) enum Fault {
    /// The disk is full.
    NoRoom(String),
    /// The disk failed in another way, and may work again later.
    Io(String),
    /// The disk gave other bytes than were written.
    Damaged(String),
    /// The file is not for this store to use.
    Refused(StoreError),
}

impl Fault {
    /// The error for a caller who wanted to `action` the store at `path`.
    pub fn into_error(self, action: &'static str, path: &Arc<Path>) -> StoreError {
        match self {
            Self::NoRoom(cause) | Self::Io(cause) => {
                StoreError::Io { action, path: path.clone(), cause: cause.into() }
            }
            Self::Damaged(how) => StoreError::Damaged(format!("{how}, in {}", path.display())),
            Self::Refused(error) => error,
        }
    }
}

impl<E: Into<redb::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        match error.into() {
            redb::Error::Io(cause) => match cause.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    Self::NoRoom(cause.to_string())
                }
                ErrorKind::UnexpectedEof => Self::Damaged("the file has been cut short".into()),
                ErrorKind::InvalidData => Self::Damaged(cause.to_string()),
                _ => Self::Io(cause.to_string()),
            },
            error @ redb::Error::PreviousIo => Self::Io(error.to_string()),
            redb::Error::Corrupted(how) => Self::Damaged(how),
            // The store uses redb in one fixed way, so any other complaint is about the bytes.
            other => Self::Damaged(other.to_string()),
        }
    }
}
