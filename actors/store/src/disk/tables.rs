//! The redb database that fills the file after the log.

use std::ops::Bound;

use redb::{
    BackendError, Durability, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition,
    TableError,
};

use super::log;
use super::medium::Medium;
use crate::write::{Change, KeyRange, TableChanges};
use crate::{Row, ScanLimit};

const ABOUT: TableDefinition<&[u8], u64> = TableDefinition::new("callboard");
const CHECKPOINT: &[u8] = b"checkpoint";
/// redb would otherwise take up to 1 GiB.
const CACHE_BYTES: usize = 4 << 20;

pub(super) struct Tables(redb::Database);

pub(super) fn create(medium: &Medium) -> Result<(), redb::Error> {
    let tables = Tables::open(medium)?;
    tables.apply(&[], Some(0))?;
    tables.close()
}

impl Tables {
    pub fn open(medium: &Medium) -> Result<Self, redb::Error> {
        Ok(Self(
            redb::Builder::new()
                .set_cache_size(CACHE_BYTES)
                .create_with_backend(AfterLog(medium.clone()))?,
        ))
    }

    /// The number of the last checkpoint.
    pub fn checkpoint(&self) -> Result<u64, redb::Error> {
        let number =
            self.0.begin_read()?.open_table(ABOUT)?.get(CHECKPOINT)?.map(|number| number.value());
        number.ok_or_else(|| redb::Error::Corrupted("there is no checkpoint".into()))
    }

    /// Applies `changes`. As a `checkpoint`, they and all before them are on disk when this
    /// returns; otherwise they can only be read.
    pub fn apply(
        &self,
        changes: &[TableChanges],
        checkpoint: Option<u64>,
    ) -> Result<(), redb::Error> {
        let mut transaction = self.0.begin_write()?;
        match checkpoint {
            Some(number) => drop(transaction.open_table(ABOUT)?.insert(CHECKPOINT, number)?),
            None => transaction.set_durability(Durability::None)?,
        }
        for run in changes.chunk_by(|a, b| a.table == b.table) {
            let mut table = transaction.open_table(table(&run[0].table))?;
            for change in run.iter().flat_map(|part| &part.changes) {
                match change {
                    Change::Put(key, value) => drop(table.insert(&key[..], &value[..])?),
                    Change::Delete(key) => drop(table.remove(&key[..])?),
                    Change::DeleteRange(range) => table.retain_in(borrowed(range), |_, _| false)?,
                }
            }
        }
        Ok(transaction.commit()?)
    }

    pub fn scan(
        &self,
        name: &str,
        range: &KeyRange,
        limit: ScanLimit,
    ) -> Result<Vec<Row>, redb::Error> {
        let table = match self.0.begin_read()?.open_table(table(name)) {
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
    }

    pub fn close(self) -> Result<(), redb::Error> {
        Ok(self.0.close()?)
    }
}

fn table(name: &str) -> TableDefinition<'_, &'static [u8], &'static [u8]> {
    TableDefinition::new(name)
}

fn borrowed((start, end): &KeyRange) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start.as_ref().map(|key| &key[..]), end.as_ref().map(|key| &key[..]))
}

/// redb's part of the medium. It offers no locks, as the medium is locked as a whole.
#[derive(Debug)]
struct AfterLog(Medium);

impl StorageBackend for AfterLog {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.bytes.len()?.saturating_sub(log::END))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.bytes.read(log::END + offset, out)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.0.bytes.set_len(log::END + length)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.bytes.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.bytes.write(log::END + offset, data)
    }
}
