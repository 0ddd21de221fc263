//! The store's file: a header, a short log, and a redb database.
//!
//! A commit is on disk once it is in the log. When the log is full, a checkpoint puts all of it in
//! the tables. Every change sets or removes keys outright, so applying one twice does no harm.

mod header;
mod log;
mod medium;
mod tables;

use self::log::Log;
pub(crate) use self::medium::Medium;
use self::tables::Tables;
use crate::queue::random_id;
use crate::write::{KeyRange, TableChanges};
use crate::{Identity, Row, ScanLimit, StoreError};

/// An open store. After any error it must be dropped and opened again.
pub(crate) struct Disk {
    medium: Medium,
    log: Log,
    tables: Tables,
    /// What is in the log and not in the tables.
    unapplied: Vec<TableChanges>,
    pub identity: Identity,
}

impl Disk {
    pub fn open(medium: &Medium) -> Result<Self, StoreError> {
        Self::read(medium).map_err(|error| match error {
            StoreError::Damaged(how) => {
                StoreError::Damaged(format!("{how}, so {} was not opened", medium.path.display()))
            }
            other => other,
        })
    }

    fn read(medium: &Medium) -> Result<Self, StoreError> {
        let id = header::read_or_create(medium)?;
        // redb would take what is left for a new database.
        if medium.len().map_err(medium.failed("open"))? <= log::END {
            return Err(StoreError::Damaged("its file has been cut short".into()));
        }
        let tables = Tables::open(medium).map_err(medium.failed("open"))?;
        let (log, unapplied) =
            Log::open(medium, id, tables.checkpoint().map_err(medium.failed("open"))?)?;
        Ok(Self {
            medium: medium.clone(),
            log,
            tables,
            unapplied,
            identity: Identity { id, epoch: random_id() },
        })
    }

    /// Returns once `changes`, which hold about `bytes`, are on disk. All get there, or none.
    pub fn commit(&mut self, changes: Vec<TableChanges>, bytes: usize) -> Result<(), StoreError> {
        let logged = self
            .log
            .append(&self.medium, &changes, bytes)
            .map_err(self.medium.failed("write to"))?;
        self.unapplied.extend(changes);
        if logged { Ok(()) } else { self.checkpoint() }
    }

    fn checkpoint(&mut self) -> Result<(), StoreError> {
        let changes = std::mem::take(&mut self.unapplied);
        self.log
            .empty(|number| self.tables.apply(&changes, Some(number)))
            .map_err(self.medium.failed("write to"))
    }

    pub fn scan(
        &mut self,
        table: &str,
        range: &KeyRange,
        limit: ScanLimit,
    ) -> Result<Vec<Row>, StoreError> {
        let changes = std::mem::take(&mut self.unapplied);
        if !changes.is_empty() {
            self.tables.apply(&changes, None).map_err(self.medium.failed("read"))?;
        }
        self.tables.scan(table, range, limit).map_err(self.medium.failed("read"))
    }

    pub fn close(mut self) -> Result<(), StoreError> {
        if !self.log.is_empty() {
            self.checkpoint()?;
        }
        self.tables.close().map_err(self.medium.failed("write to"))
    }
}
