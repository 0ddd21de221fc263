//! The redb file: opening it, committing to it and reading from it.

use std::io::ErrorKind;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use redb::{
    DatabaseError, ReadableDatabase, ReadableTable, StorageError, TableDefinition, TableError,
};

use crate::write::{Change, KeyRange};
use crate::{StoreError, WriteBatch, create};

const FORMAT_VERSION: u64 = 1;
const ABOUT: TableDefinition<&[u8], u64> = TableDefinition::new("callboard");
/// redb would otherwise take up to 1 GiB.
const CACHE_BYTES: usize = 4 << 20;

/// Which store this is, and which opening of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Chosen at random when the file was made.
    pub id: u64,
    /// Chosen at random each time the file is opened.
    pub epoch: u64,
}

/// One key and its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The key.
    pub key: Vec<u8>,
    /// The value.
    pub value: Vec<u8>,
}

/// Where a scan stops. It gives at least one row if there is one, however large.
#[derive(Clone, Copy, Debug)]
pub struct ScanLimit {
    /// The most rows.
    pub rows: usize,
    /// No further row is added once the keys and values come to this many bytes.
    pub bytes: usize,
}

impl Default for ScanLimit {
    /// 1,024 rows or 1 MiB.
    fn default() -> Self {
        Self { rows: 1024, bytes: 1 << 20 }
    }
}

pub(crate) struct Database {
    redb: redb::Database,
    path: Arc<Path>,
    pub identity: Identity,
}

impl Database {
    pub fn open(path: &Arc<Path>) -> Result<Self, StoreError> {
        let mut builder = redb::Builder::new();
        builder.set_cache_size(CACHE_BYTES);
        create::unless_present(path, |file| {
            let redb = builder.create_with_backend(redb::backends::FileBackend::new(file))?;
            let transaction = redb.begin_write()?;
            let mut about = transaction.open_table(ABOUT)?;
            about.insert(&b"format"[..], FORMAT_VERSION)?;
            about.insert(&b"id"[..], crate::queue::random_id())?;
            drop(about);
            transaction.commit()?;
            Ok(redb.close()?)
        })
        .map_err(|error| StoreError::io("open", path, error))?;

        let refusal = |error| match error {
            DatabaseError::UpgradeRequired(_) => StoreError::NotAStore(path.clone()),
            DatabaseError::Storage(StorageError::Io(error))
                if error.kind() == ErrorKind::InvalidData =>
            {
                StoreError::NotAStore(path.clone())
            }
            other => StoreError::io("open", path, other),
        };
        // Opening for writing changes the file's header, so look first. A file that was not closed
        // cleanly can only be read after its repair.
        match builder.open_read_only(path) {
            Ok(preview) => drop(read_id(&preview, path)?),
            Err(DatabaseError::RepairAborted) => {}
            Err(error) => return Err(refusal(error)),
        }
        let redb = builder.open(path).map_err(refusal)?;
        let identity = Identity { id: read_id(&redb, path)?, epoch: crate::queue::random_id() };
        create::sync_name(path).map_err(|error| StoreError::io("open", path, error))?;
        Ok(Self { redb, path: path.clone(), identity })
    }

    /// Applies `batches` in one transaction, and returns once it is on disk.
    pub fn commit<'a>(
        &self,
        batches: impl Iterator<Item = &'a WriteBatch>,
    ) -> Result<(), StoreError> {
        let commit = || -> Result<(), redb::Error> {
            let transaction = self.redb.begin_write()?;
            for (name, changes) in batches.flat_map(|batch| &batch.tables) {
                let mut table = transaction.open_table(table(name))?;
                for change in changes {
                    match change {
                        Change::Put(key, value) => drop(table.insert(&key[..], &value[..])?),
                        Change::Delete(key) => drop(table.remove(&key[..])?),
                        Change::DeleteRange(range) => {
                            table.retain_in(borrowed(range), |_, _| false)?
                        }
                    }
                }
            }
            Ok(transaction.commit()?)
        };
        commit().map_err(|error| StoreError::io("write to", &self.path, error))
    }

    pub fn scan(
        &self,
        name: &str,
        range: &KeyRange,
        limit: ScanLimit,
    ) -> Result<Vec<Row>, StoreError> {
        let scan = || -> Result<Vec<Row>, redb::Error> {
            let table = match self.redb.begin_read()?.open_table(table(name)) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(Vec::new()),
                table => table?,
            };
            let (mut rows, mut bytes) = (Vec::new(), 0);
            for row in table.range(borrowed(range))? {
                let (key, value) = row?;
                bytes += key.value().len() + value.value().len();
                rows.push(Row { key: key.value().to_vec(), value: value.value().to_vec() });
                if rows.len() >= limit.rows || bytes >= limit.bytes {
                    break;
                }
            }
            Ok(rows)
        };
        scan().map_err(|error| StoreError::io("read", &self.path, error))
    }

    pub fn close(self) -> Result<(), StoreError> {
        self.redb.close().map_err(|error| StoreError::io("write to", &self.path, error))
    }
}

fn table(name: &str) -> TableDefinition<'_, &'static [u8], &'static [u8]> {
    TableDefinition::new(name)
}

fn borrowed((start, end): &KeyRange) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice))
}

/// The store's id, if this is a store that this release can use.
fn read_id(redb: &impl ReadableDatabase, path: &Arc<Path>) -> Result<u64, StoreError> {
    let read = |key: &[u8]| -> Result<Option<u64>, redb::Error> {
        match redb.begin_read()?.open_table(ABOUT) {
            Ok(about) => Ok(about.get(key)?.map(|value| value.value())),
            Err(TableError::Storage(error)) => Err(error.into()),
            Err(_) => Ok(None),
        }
    };
    let read = |key| read(key).map_err(|error| StoreError::io("open", path, error));
    match (read(b"format")?, read(b"id")?) {
        (Some(FORMAT_VERSION), Some(id)) => Ok(id),
        (Some(version), _) if version > FORMAT_VERSION => {
            Err(StoreError::NewerFormat { path: path.clone(), version })
        }
        _ => Err(StoreError::NotAStore(path.clone())),
    }
}
