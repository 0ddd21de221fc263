//! The log of commits that the tables do not hold yet.
//!
//! A redb commit writes six or more scattered pages. A log record is one run of pages in space that
//! is already allocated, which is quicker, wears flash less, and works on a full disk. The first
//! record after a sync starts on a new page, so a torn write cannot harm what is on disk. Records
//! are numbered, so a checkpoint empties the log without touching it.

use std::io;
use std::ops::Range;

use super::LOG_END;
use super::record::Record;
use super::row::Mark;
use crate::medium::{Medium, PAGE};
use crate::write::Change;

pub(super) const RECORDS: Range<u64> = PAGE..LOG_END - PAGE;
/// The end of the log is kept for a full disk, which is found out only when a checkpoint is due.
const SPARE: u64 = 192 << 10;

pub(super) struct Log {
    medium: Medium,
    mark: Mark,
    /// Where the next record goes.
    next: u64,
    /// The number of the last commit, here or in the tables.
    pub last: u64,
    /// The last commit that is known to be on disk.
    synced: u64,
    /// The last commit that a receipt has been written for.
    receipted: u64,
    buffer: Vec<u8>,
}

impl Log {
    /// A log whose commits end with number `last`, and take the space up to `end`.
    pub fn resume(medium: &Medium, mark: Mark, last: u64, end: u64) -> Self {
        let (medium, next) = (medium.clone(), end.next_multiple_of(PAGE));
        Self { medium, mark, next, last, synced: last, receipted: 0, buffer: Vec::new() }
    }

    /// Writes the records again, for the next sync. After a failed sync, the system's cache may
    /// hold what it will never write by itself.
    pub fn rewrite(&self) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.medium.write(RECORDS.start, &self.medium.read(RECORDS.start..self.next)?)
    }

    /// Writes `changes` as the next commit, without a sync. `false` means that there is no room.
    pub fn append(&mut self, changes: &[Change], use_spare: bool) -> io::Result<bool> {
        let at = self.next;
        Record::encode(&mut self.buffer, self.mark, at, self.last + 1, self.synced, changes);
        let end = at + self.buffer.len() as u64;
        // The last page is left for a receipt.
        if end > RECORDS.end - if use_spare { PAGE } else { SPARE } {
            return Ok(false);
        }
        if at.is_multiple_of(PAGE) || at / PAGE != end / PAGE {
            // Whole pages, so that the system need not read the rest of one first.
            self.buffer.resize((end.next_multiple_of(PAGE) - at) as usize, 0);
        }
        self.medium.write(at, &self.buffer)?;
        (self.next, self.last) = (end, self.last + 1);
        Ok(true)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.synced < self.last {
            self.medium.sync()?;
            (self.synced, self.next) = (self.last, self.next.next_multiple_of(PAGE));
        }
        Ok(())
    }

    /// Notes that the last commit is on disk, so that damage to it is not taken for a torn write.
    /// The note is not synced, and the next record takes its place.
    pub fn write_receipt(&mut self) -> io::Result<()> {
        if self.receipted < self.last && self.synced == self.last && self.next < RECORDS.end {
            Record::encode(&mut self.buffer, self.mark, self.next, 0, self.synced, &[]);
            self.medium.write(self.next, &self.buffer)?;
            self.receipted = self.last;
        }
        Ok(())
    }

    /// Whether the next commit would have to wait for a checkpoint, however small it is.
    pub fn is_full(&self) -> bool {
        self.next >= RECORDS.end - SPARE
    }

    pub fn is_empty(&self) -> bool {
        self.next == RECORDS.start
    }

    /// Starts over, now that the tables on disk hold every commit up to `checkpoint`.
    pub fn restart(&mut self, checkpoint: u64) {
        (self.last, self.synced, self.next) = (checkpoint, checkpoint, RECORDS.start);
    }
}
