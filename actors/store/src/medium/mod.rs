//! What a store is kept on: a locked file, or the application's own backend.

mod blocks;
mod file;
mod reserve;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use redb::StorageBackend;

pub(crate) use self::file::LockedFile;
pub(crate) use self::reserve::Reserve;
use crate::fault::Fault;

/// The size of the blocks that a disk writes. A power cut harms none but those being written.
pub(crate) const PAGE: u64 = 4 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Medium {
    /// What errors call it.
    pub path: Arc<Path>,
    bytes: Arc<dyn StorageBackend>,
    pub file: Option<Arc<LockedFile>>,
}

impl Medium {
    pub fn backend(name: Arc<Path>, bytes: Arc<dyn StorageBackend>) -> Self {
        Self { path: name, bytes, file: None }
    }

    /// Opens or makes the file, and keeps every other opener out while any clone of this lives.
    pub fn file(path: &Arc<Path>) -> Result<Self, Fault> {
        let file = LockedFile::open(path)?;
        Ok(Self { path: path.clone(), bytes: file.backend()?, file: Some(Arc::new(file)) })
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(self.bytes.len()?)
    }

    pub fn set_len(&self, length: u64) -> io::Result<()> {
        Ok(self.bytes.set_len(length)?)
    }

    pub fn read_into(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        Ok(self.bytes.read(offset, out)?)
    }

    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_into(range.start, &mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        Ok(self.bytes.write(offset, bytes)?)
    }

    /// Returns once everything written so far is on disk.
    pub fn sync(&self) -> io::Result<()> {
        Ok(self.bytes.sync_data()?)
    }

    /// The disk space that it takes, if the system says.
    pub fn blocks(&self) -> io::Result<Option<u64>> {
        self.file.as_ref().map_or(Ok(None), |locked| blocks::used(&locked.file))
    }

    /// Gives the blocks of `range` back, so that it reads as zeros. `false` means that this medium
    /// cannot.
    pub fn punch(&self, range: Range<u64>) -> io::Result<bool> {
        self.file.as_ref().map_or(Ok(false), |locked| blocks::punch(&locked.file, range))
    }

    pub fn can_punch(&self) -> io::Result<bool> {
        let end = self.len()?;
        self.punch(end..end + PAGE)
    }
}
