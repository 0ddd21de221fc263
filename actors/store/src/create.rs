//! Making a new store file in one step.
//!
//! redb cannot open a file whose creation was interrupted, and cannot tell it from a stranger's. So
//! a store is built under another name and renamed into place.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;

/// Has `build` fill a new store, if `path` is missing or empty.
pub(crate) fn unless_present(
    path: &Path,
    build: impl FnOnce(File) -> Result<(), redb::Error>,
) -> Result<(), redb::Error> {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    // What passes through an outbox is often private.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);

    let placeholder = options.clone().create(true).open(path)?;
    let metadata = placeholder.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file").into());
    }
    if metadata.len() > 0 {
        return Ok(());
    }
    placeholder.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => redb::Error::DatabaseAlreadyOpen,
        TryLockError::Error(error) => error.into(),
    })?;
    let path = fs::canonicalize(path)?;
    // Whoever held the lock before may have finished the job.
    if fs::metadata(&path)?.len() > 0 {
        return Ok(());
    }

    let draft = path.with_added_extension("creating");
    let _ = fs::remove_file(&draft);
    let file = options.create_new(true).open(&draft)?;
    // Some file systems have no permissions to copy.
    let _ = file.set_permissions(metadata.permissions());
    build(file).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(fs::rename(&draft, &path)?)
}

/// Makes the file's name survive a power cut, which syncing its contents does not.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    match fs::canonicalize(path)?.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
