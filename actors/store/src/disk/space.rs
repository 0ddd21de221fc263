//! Keeping within the quota, and giving space back.
//!
//! Two rules admit a write. The rows' charges must fit the capacity, which leaves redb enough free
//! pages to go on reusing. And the real blocks must stay under the ceiling, which catches whatever
//! the charges miss, such as free pages that are too scattered for a large row.

use std::collections::HashSet;
use std::ops::ControlFlow;

use redb::CompactionMode;

use super::commit::COPIED_PER_STEP;
use super::tables::Tables;
use super::{Disk, LOG_END};
use crate::fault::Fault;
use crate::key::END;
use crate::quota::MIB;
use crate::write::Change;

/// Less than this is not worth giving back.
const LEAST_GAIN: u64 = MIB / 2;
const FEW_ROWS: u64 = 8 << 20;
/// Compaction keeps a note of every page in memory. Larger tables only have holes punched in them.
const LARGEST_COMPACTED: u64 = 64 * MIB;

impl Disk {
    /// The disk space that the file takes.
    pub fn used(&self) -> u64 {
        LOG_END + self.used
    }

    /// Whether rows that are charged `needed` certainly fit. Pending deletes do not count yet.
    pub fn fits(&self, needed: u64) -> bool {
        self.charges_fit(needed)
            && self.used + self.pending.charged + needed <= self.budget.ceiling()
    }

    fn charges_fit(&self, needed: u64) -> bool {
        self.state.charged + self.pending.charged + needed <= self.budget.capacity()
    }

    /// Whether there is also room for the pages that `changes` make redb copy in one write.
    fn fits_whole(&self, needed: u64, changes: &[Change]) -> Result<bool, Fault> {
        if !self.fits(needed) {
            return Ok(false);
        }
        let room = self.budget.tables() - (self.used + self.pending.charged + needed);
        if self.used.min(changes.len() as u64 * COPIED_PER_STEP) <= room {
            return Ok(true);
        }
        // Changes that come just before the same row share a page, as a run of new keys does.
        let (tables, mut places) = (self.tables.reader()?, HashSet::new());
        for change in changes {
            let (Change::Put(key, _) | Change::Delete(key) | Change::DeleteRange(key, _)) = change;
            let _ = tables.scan(&key[..]..END, |next, _| {
                places.insert(next.to_vec());
                ControlFlow::Break(())
            })?;
            if places.len() as u64 * COPIED_PER_STEP > room {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Does what it takes for rows that are charged `needed` to fit, and says whether they do.
    /// `unlogged` are their changes, if those cannot go to the tables a little at a time.
    pub fn make_room(&mut self, needed: u64, unlogged: &[Change]) -> Result<bool, Fault> {
        if self.fits_whole(needed, unlogged)? {
            return Ok(true);
        } else if needed > self.budget.capacity() {
            return Ok(false);
        }
        self.checkpoint()?;
        // Reclaiming reads every row, so it waits until there is something to gain.
        let may_help =
            self.charges_fit(needed) && self.tables.removed >= self.budget.headroom() / 8;
        if may_help && !self.fits_whole(needed, unlogged)? {
            self.reclaim()?;
        }
        self.fits_whole(needed, unlogged)
    }

    /// Whether [`shrink`](Self::shrink) may have anything to do.
    pub fn may_shrink(&self) -> Result<bool, Fault> {
        Ok(self.is_worth_reclaiming()
            || (self.used > LEAST_GAIN && self.pending.deletes_from(&self.tables.reader()?)?))
    }

    /// Gives free space back, if there is enough of it to be worth reading every row.
    pub fn shrink(&mut self) -> Result<(), Fault> {
        self.checkpoint()?;
        if self.is_worth_reclaiming() { self.reclaim() } else { Ok(()) }
    }

    /// The same, if so few rows are left that it cannot hold up a stop.
    pub fn shrink_if_quick(&mut self) -> Result<(), Fault> {
        self.checkpoint()?;
        if self.state.charged <= FEW_ROWS { self.shrink() } else { Ok(()) }
    }

    fn is_worth_reclaiming(&self) -> bool {
        let least = LEAST_GAIN.max(self.state.charged / 4);
        self.tables.removed >= least && self.used >= self.state.charged + least
    }

    fn reclaim(&mut self) -> Result<(), Fault> {
        let before = self.used;
        let mode = if self.medium.can_punch()? {
            self.punch_free_pages()?;
            // Compaction fills holes before it cuts off the end, so it needs room of its own.
            let used = self.tables.pages().used()?;
            let has_room = !self.short_of_room && 3 * used <= self.budget.tables();
            (has_room && used <= LARGEST_COMPACTED).then_some(CompactionMode::Maximum)
        } else {
            Some(CompactionMode::Balanced)
        };
        if let Some(mode) = mode {
            self.tables.compact(mode)?;
        }
        (self.used, self.tables.removed) = (self.tables.pages().used()?, 0);
        let file = self.medium.path.display();
        tracing::debug!(%file, before, after = self.used, "gave free space back");
        Ok(())
    }

    /// redb does not say which pages are free, but a verified opening reads all the others.
    fn punch_free_pages(&mut self) -> Result<(), Fault> {
        self.tables.pages().freeze();
        (self.tables, _) = Tables::open(&self.medium, self.header.mark)?;
        // After this, no commit that redb could fall back on uses the free pages.
        self.tables.pages().thaw()?;
        Ok(self.tables.pages().punch_unseen()?)
    }
}
