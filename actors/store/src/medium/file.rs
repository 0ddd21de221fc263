//! A locked file, and the files beside it.

use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::StorageBackend;
use redb::backends::FileBackend;

use crate::StoreError;
use crate::fault::Fault;

#[derive(Debug)]
pub(crate) struct LockedFile {
    pub(super) file: File,
    /// Where it really is, whatever links led there.
    path: PathBuf,
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the file.
        let _ = self.file.unlock();
    }
}

impl LockedFile {
    pub(super) fn open(path: &Arc<Path>) -> Result<Self, Fault> {
        let in_use = || Fault::Refused(StoreError::InUse(path.clone()));
        let file = private().create(true).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(Fault::Io("it is not a regular file".into()));
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => in_use(),
            TryLockError::Error(error) => error.into(),
        })?;
        let locked = Self { file, path: fs::canonicalize(path)? };
        // Its owner may have put a salvaged file in its place, and only then let go of it.
        if is_same(&locked.file.metadata()?, &fs::metadata(path)?) == Some(false) {
            return Err(in_use());
        }
        Ok(locked)
    }

    pub(super) fn backend(&self) -> io::Result<Arc<dyn StorageBackend>> {
        Ok(Arc::new(FileBackend::new(self.file.try_clone()?)))
    }

    /// This file's path, with `suffix` added to its name.
    pub fn beside(&self, suffix: &str) -> Arc<Path> {
        let mut name = self.path.clone().into_os_string();
        name.push(suffix);
        Path::new(&name).into()
    }

    /// Makes the file's name survive a power cut, which syncing its contents does not.
    pub fn sync_name(&self) -> io::Result<()> {
        match self.path.parent() {
            Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }

    /// Gives the file a second name that no other file has, under which it stays when replaced.
    pub fn keep_aside(&self) -> io::Result<Arc<Path>> {
        let (ours, mut number) = (self.file.metadata()?, 0);
        let aside = loop {
            number += 1;
            let aside = self.beside(&format!(".damaged-{number}"));
            match fs::symlink_metadata(&aside) {
                // An earlier salvage was cut short after this step.
                Ok(other) if is_same(&ours, &other) == Some(true) => break aside,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    fs::hard_link(&self.path, &aside).or_else(|_| self.copy_to(&aside))?;
                    break aside;
                }
                Err(error) => return Err(error),
            }
        };
        self.sync_name()?;
        Ok(aside)
    }

    fn copy_to(&self, path: &Path) -> io::Result<()> {
        let (mut original, mut copy) = (&self.file, private().create_new(true).open(path)?);
        io::Seek::rewind(&mut original)?;
        let copied = io::copy(&mut original, &mut copy).and_then(|_| copy.sync_all());
        copied.inspect_err(|_| drop(fs::remove_file(path)))
    }

    /// Moves this file, still locked, to where `old` is, and gives it the same owner and mode.
    pub fn replace(&mut self, old: &Self) -> io::Result<()> {
        let metadata = old.file.metadata()?;
        // Only a privileged process can give a file away, and only it has need to.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(&self.file, Some(metadata.uid()), Some(metadata.gid()));
        }
        self.file.set_permissions(metadata.permissions())?;
        fs::rename(&self.path, &old.path)?;
        self.path.clone_from(&old.path);
        Ok(())
    }
}

/// What passes through an outbox is often private.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

/// Whether two names lead to one file, if the system says.
fn is_same(_a: &Metadata, _b: &Metadata) -> Option<bool> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        Some((_a.dev(), _a.ino()) == (_b.dev(), _b.ino()))
    }
    #[cfg(not(unix))]
    None
}
