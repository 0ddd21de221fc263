//! Deciding whether there is room for an ordinary write, in the quota and on the disk.

use super::{Engine, Retry};
use crate::disk::Disk;
use crate::fault::Fault;
use crate::{StoreError, WriteBatch};

impl Engine {
    /// Whether `batch` can follow rows that are charged `promised` with no more ado.
    pub fn has_room(&self, promised: u64, batch: &WriteBatch) -> bool {
        !self.is_troubled()
            && self.over_quota.is_none()
            && batch.unlogged().is_empty()
            && self.disk().is_some_and(|disk| disk.fits(promised + batch.charge))
    }

    /// Makes room for `batch`, or says why there is none.
    pub fn make_room(&mut self, batch: &WriteBatch) -> Result<(), StoreError> {
        let needed = batch.charge;
        self.find_room_on_disk()?;
        let fits = self
            .write(|disk| disk.make_room(needed, batch.unlogged()))
            .map_err(|error| self.unwritten(error))?;
        let full = StoreError::Full { path: self.path.clone(), quota: self.budget.quota, needed };
        if !fits && self.over_quota.is_none() {
            tracing::warn!(error = %full);
        }
        self.over_quota = (!fits).then_some(full);
        self.over_quota.clone().map_or(Ok(()), Err)
    }

    /// Runs when there has been no commit for a while. It gives free space back, and finds out
    /// whether a trouble is over. A failure is logged, and shows in the store's health.
    pub fn rest(&mut self) -> Result<(), StoreError> {
        self.find_room_on_disk()?;
        if self.writes.error.is_some() {
            self.write(Disk::checkpoint)?;
            self.writes = Retry::default();
        }
        if self.read(|disk| disk.may_shrink())? {
            self.write(Disk::shrink)?;
        }
        // A write that could never fit says nothing about the store.
        let capacity = self.budget.capacity();
        if let Some(StoreError::Full { needed, .. }) = self.over_quota
            && (needed > capacity || self.write(|disk| disk.make_room(needed, &[]))?)
        {
            self.over_quota = None;
        }
        self.tidy();
        Ok(())
    }

    /// On a disk that was full, takes the reserve again if there is room for it now.
    fn find_room_on_disk(&mut self) -> Result<(), StoreError> {
        if self.room.error.is_none() {
            return Ok(());
        }
        self.room.check(|| self.clock.now())?;
        self.writes.check(|| self.clock.now())?;
        // A failed checkpoint costs a reopening, so it is tried again only if something changed.
        let last = self.home.lock().acknowledged;
        if self.stuck_at == Some(last) && !self.reserve.finds_room() {
            self.ran_out_of_room();
            return Err(self.disk_full());
        }
        // The store may itself hold the room, in rows that have since been deleted.
        let shrunk = self.write(Disk::shrink);
        self.stuck_at = shrunk.is_err().then_some(last);
        if shrunk.is_ok() || self.writes.error.as_ref().is_some_and(StoreError::is_full) {
            // Completing writes may still fit in the log, and must not wait because of this attempt.
            self.writes.error = None;
        }
        shrunk.map_err(|error| self.unwritten(error))?;
        if let Err(Fault::NoRoom(_)) = self.reserve.retake() {
            self.ran_out_of_room();
            return Err(self.disk_full());
        }
        tracing::info!(file = %self.path.display(), "the store's disk has room again");
        self.room.error = None;
        Ok(())
    }

    pub(super) fn ran_out_of_room(&mut self) {
        if self.room.error.is_none() {
            tracing::error!(error = %self.disk_full(), "only completing writes are taken");
            self.reserve.give_up();
        }
        self.room.failed(self.clock.now(), self.disk_full());
    }

    pub(super) fn disk_full(&self) -> StoreError {
        StoreError::DiskFull(self.path.clone())
    }

    /// The error for a write that was not begun because of `error`.
    fn unwritten(&self, error: StoreError) -> StoreError {
        let other = [&self.opens, &self.writes].map(|retry| retry.error.as_ref());
        let only_full = other.into_iter().flatten().all(StoreError::is_full);
        self.room.error.clone().filter(|_| only_full).unwrap_or(error)
    }
}
