//! What a store is kept on: a locked file, or the application's own backend.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;

use redb::StorageBackend;
use redb::backends::FileBackend;

use crate::StoreError;

/// The size of the blocks that a disk writes. A power cut harms none but those being written.
pub(super) const PAGE: u64 = 4 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Medium {
    /// What errors call it.
    pub path: Arc<Path>,
    pub(super) bytes: Arc<dyn StorageBackend>,
    _lock: Option<Arc<Lock>>,
}

#[derive(Debug)]
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the file.
        let _ = self.0.unlock();
    }
}

impl Medium {
    pub fn backend(name: Arc<Path>, bytes: Arc<dyn StorageBackend>) -> Self {
        Self { path: name, bytes, _lock: None }
    }

    /// Opens or makes the file, and keeps every other opener out while any clone of this lives.
    pub fn file(path: &Arc<Path>) -> Result<Self, StoreError> {
        let failed = |error: io::Error| StoreError::io("open", path, error);
        let mut options = OpenOptions::new();
        // What passes through an outbox is often private.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).open(path).map_err(failed)?;
        if !file.metadata().map_err(failed)?.is_file() {
            return Err(failed(io::Error::other("it is not a regular file")));
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(path.clone()),
            TryLockError::Error(error) => failed(error),
        })?;
        let lock = Lock(file);
        sync_name(path).map_err(failed)?;
        let bytes = Arc::new(FileBackend::new(lock.0.try_clone().map_err(failed)?));
        Ok(Self { path: path.clone(), bytes, _lock: Some(Arc::new(lock)) })
    }

    /// Describes an error from the backend or from redb.
    pub fn failed<E: Into<redb::Error>>(&self, action: &'static str) -> impl Fn(E) -> StoreError {
        move |error| StoreError::io(action, &self.path, error)
    }

    pub fn len(&self) -> Result<u64, redb::Error> {
        Ok(self.bytes.len()?)
    }

    /// Returns once the new length is on disk.
    pub(super) fn set_len(&self, length: u64) -> Result<(), redb::Error> {
        Ok(self.bytes.set_len(length).and_then(|()| self.bytes.sync_data())?)
    }

    pub(super) fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>, redb::Error> {
        let mut bytes = vec![0; length as usize];
        self.bytes.read(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Returns once `bytes`, and everything written before them, are on disk.
    pub(super) fn write_and_sync(&self, offset: u64, bytes: &[u8]) -> Result<(), redb::Error> {
        let synced = self.bytes.write(offset, bytes).and_then(|()| self.bytes.sync_data());
        Ok(synced?)
    }
}

/// Makes the file's name survive a power cut, which syncing its contents does not.
fn sync_name(path: &Path) -> io::Result<()> {
    match fs::canonicalize(path)?.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
