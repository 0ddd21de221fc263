//! The redb database that fills the file after the log.

use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};

use redb::{CompactionMode, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use super::pages::Pages;
use super::repair::layout;
use super::row::{Mark, StoredRow};
use super::state::{self, State};
use crate::fault::Fault;
use crate::medium::Medium;

pub(super) const NAME: &str = "rows";
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new(NAME);
/// redb would otherwise take up to 1 GiB.
const CACHE_BYTES: usize = 4 << 20;

/// One change to the tables.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Put(StoredRow<'a>),
    Delete(&'a [u8]),
    DeleteRange(&'a [u8], &'a [u8]),
}

pub(super) struct Tables {
    // Dropped first.
    guard: FreezeOnDrop,
    database: redb::Database,
    mark: Mark,
    /// The charges of the rows that have been removed or replaced. It is the owner's to reset.
    pub removed: u64,
}

/// redb writes as it is dropped, which is not wanted after a failure.
struct FreezeOnDrop(Pages);

impl Drop for FreezeOnDrop {
    fn drop(&mut self) {
        self.0.freeze();
    }
}

impl Tables {
    /// Makes empty tables on a medium that ends with its log.
    pub fn create(medium: &Medium, mark: Mark) -> Result<Self, Fault> {
        Self::on(Pages::new(medium)?, mark)
    }

    /// Verifies every page in use. Nothing is written until the pages are thawed.
    pub fn open(medium: &Medium, mark: Mark) -> Result<(Self, State), Fault> {
        layout::check_header(medium)?;
        let pages = Pages::new(medium)?;
        pages.freeze();
        let opened = catch_unwind(AssertUnwindSafe(|| Self::on(pages, mark)));
        let tables =
            opened.map_err(|_| Fault::Damaged("redb panicked at what it read".into()))??;
        let state = tables.reader()?.get(state::KEY, |row| State::decode(row.value))?;
        let missing = || Fault::Damaged("the record of the last checkpoint cannot be read".into());
        Ok((tables, state.ok_or_else(missing)?))
    }

    fn on(pages: Pages, mark: Mark) -> Result<Self, Fault> {
        let database = redb::Builder::new()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .create_with_backend(pages.clone())?;
        Ok(Self { guard: FreezeOnDrop(pages), database, mark, removed: 0 })
    }

    pub fn pages(&self) -> &Pages {
        &self.guard.0
    }

    /// Returns once `steps`, and `state` as they leave it, are on disk. All get there, or none.
    pub fn write<'a>(
        &mut self,
        steps: impl IntoIterator<Item = Step<'a>>,
        state: &mut State,
    ) -> Result<(), Fault> {
        let mut transaction = self.database.begin_write()?;
        // With one phase, redb takes a damaged commit for a torn one, and drops it without a word.
        transaction.set_two_phase_commit(true);
        let (mut table, mut encoded) = (transaction.open_table(ROWS)?, Vec::new());
        for step in steps {
            let (key, old) = match step {
                Step::Put(row) => {
                    row.encode(self.mark, &mut encoded);
                    state.add(row.key, &encoded);
                    (row.key, table.insert(row.key, &encoded[..])?)
                }
                Step::Delete(key) => (key, table.remove(key)?),
                Step::DeleteRange(start, end) if start < end => {
                    table.retain_in(start..end, |key, row| {
                        self.removed += state.remove(key, row);
                        false
                    })?;
                    continue;
                }
                Step::DeleteRange(..) => continue,
            };
            self.removed += old.map_or(0, |old| state.remove(key, old.value()));
        }
        let row = StoredRow { commit: state.checkpoint, key: state::KEY, value: &state.encode() };
        row.encode(self.mark, &mut encoded);
        table.insert(state::KEY, &encoded[..])?;
        drop(table);
        Ok(transaction.commit()?)
    }

    pub fn reader(&self) -> Result<Reader, Fault> {
        Ok(Reader { table: self.database.begin_read()?.open_table(ROWS)?, mark: self.mark })
    }

    /// Moves pages towards the start of the file, and cuts off its end.
    pub fn compact(&mut self, mode: CompactionMode) -> Result<(), Fault> {
        self.database.compact(mode)?;
        Ok(())
    }

    pub fn close(self) -> Result<(), Fault> {
        Ok(self.database.close()?)
    }
}

pub(super) struct Reader {
    table: ReadOnlyTable<&'static [u8], &'static [u8]>,
    mark: Mark,
}

impl Reader {
    /// What `read` makes of the row at `key`, if there is an intact one.
    pub fn get<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(StoredRow) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        let found = self.table.get(key)?;
        Ok(found.and_then(|row| self.decode(key, row.value()).and_then(read)))
    }

    pub fn decode<'a>(&self, key: &[u8], row: &'a [u8]) -> Option<StoredRow<'a>> {
        StoredRow::decode(row, self.mark).filter(|row| row.key == key)
    }

    /// Gives `visit` each key of `range` and its unchecked row.
    pub fn scan(
        &self,
        range: Range<&[u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Fault> {
        for entry in self.table.range(range)? {
            let (key, row) = entry?;
            if visit(key.value(), row.value()).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
