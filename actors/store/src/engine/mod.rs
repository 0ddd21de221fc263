//! Keeping a store open through I/O errors, damage and a full disk.

mod retry;
mod room;
mod status;

use std::path::Path;
use std::sync::Arc;

use callboard_runtime::Clock;
use parking_lot::Mutex;

use self::retry::Retry;
use crate::disk::Disk;
use crate::fault::Fault;
use crate::medium::{Medium, Reserve};
use crate::quota::Budget;
use crate::write::Change;
use crate::{StorageBackend, StoreError};

/// What outlives a restart of the actor, so that no other process can take the file meanwhile.
pub(crate) struct Home {
    pub medium: Medium,
    /// The last commit that was acknowledged.
    pub acknowledged: u64,
}

pub(crate) struct Engine {
    pub path: Arc<Path>,
    home: Arc<Mutex<Home>>,
    budget: Budget,
    clock: Clock,
    /// `None` after a failure, until it is next needed.
    disk: Option<Disk>,
    reserve: Reserve,
    opens: Retry,
    writes: Retry,
    /// Has an error while the disk is full. Only completing writes are taken then.
    room: Retry,
    /// The last commit, if a checkpoint has since found no room.
    stuck_at: Option<u64>,
    /// Why the last ordinary write was refused, if that was for the quota.
    over_quota: Option<StoreError>,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

impl Engine {
    /// Opens the store. A full disk does not keep one that exists from opening.
    pub fn start(
        home: Arc<Mutex<Home>>,
        reserve: Option<Arc<dyn StorageBackend>>,
        budget: Budget,
    ) -> Result<Self, StoreError> {
        let mut locked = home.lock();
        let Home { medium, acknowledged } = &mut *locked;
        let path = medium.path.clone();
        let mut disk = Disk::open(medium, budget, *acknowledged)
            .map_err(|fault| fault.into_error("open", &path))?;
        let thawed = match disk.thaw() {
            thawed @ (Ok(()) | Err(Fault::NoRoom(_))) => thawed,
            Err(fault) => return Err(fault.into_error("open", &path)),
        };
        // Only now, so that nothing appears beside a file that is not a store.
        let reserve = Reserve::of(medium, reserve, budget.reserve());
        drop(locked);
        let (clock, opens, writes, room, stuck_at, over_quota) = Default::default();
        let disk = Some(disk);
        let mut engine = Self {
            path,
            home,
            budget,
            clock,
            disk,
            reserve,
            opens,
            writes,
            room,
            stuck_at,
            over_quota,
        };
        match thawed.and_then(|()| engine.reserve.take()) {
            Ok(()) => {}
            Err(Fault::NoRoom(_)) => engine.ran_out_of_room(),
            Err(fault) => {
                let error = fault.into_error("reserve room for", &engine.path);
                tracing::warn!(%error, "the store has no reserve");
            }
        }
        engine.tidy();
        Ok(engine)
    }

    /// The open store, unless the last use of it failed.
    pub fn disk(&self) -> Option<&Disk> {
        self.disk.as_ref()
    }

    pub fn read<T>(
        &mut self,
        work: impl FnMut(&mut Disk) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        self.attempt(Access::Read, work)
    }

    pub fn write<T>(
        &mut self,
        work: impl FnMut(&mut Disk) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        self.attempt(Access::Write, work)
    }

    /// Stores `changes`, which hold about `bytes`. With `sync`, they are on disk when this returns.
    pub fn commit(
        &mut self,
        mut changes: Vec<Change>,
        bytes: usize,
        sync: bool,
    ) -> Result<(), StoreError> {
        let commit = self.write(|disk| {
            disk.commit(&mut changes, bytes)?;
            if sync {
                disk.sync()?;
            }
            Ok(disk.last_commit())
        })?;
        self.home.lock().acknowledged = commit;
        self.writes = Retry::default();
        Ok(())
    }

    /// Makes a checkpoint that is due, if the disk is in a state for it.
    pub fn tidy(&mut self) {
        if !self.is_troubled() && self.disk().is_some_and(Disk::wants_checkpoint) {
            // A failure is logged, and shows in the store's health.
            let _ = self.write(Disk::checkpoint);
        }
    }

    pub fn close(&mut self) -> Result<(), StoreError> {
        self.writes = Retry::default();
        self.write(Disk::sync)?;
        // A program that drains its store and exits is never idle. A failure here loses nothing.
        let _ = self.write(Disk::shrink_if_quick);
        let closed = self.disk.take().map_or(Ok(()), Disk::close);
        closed.map_err(|fault| fault.into_error("write to", &self.path))
    }

    fn attempt<T>(
        &mut self,
        access: Access,
        mut work: impl FnMut(&mut Disk) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        if access == Access::Write {
            self.writes.check(|| self.clock.now())?;
        }
        let mut repaired = false;
        loop {
            let mut disk = self.disk.take().map_or_else(|| self.reopen(), Ok)?;
            disk.short_of_room = self.room.error.is_some();
            if access == Access::Write
                && let Err(fault) = disk.thaw()
            {
                // It still serves reads.
                self.disk = Some(disk);
                return Err(self.failed(access, fault));
            }
            match work(&mut disk) {
                Ok(output) => {
                    self.disk = Some(disk);
                    return Ok(output);
                }
                // Opening repairs it, and the work has changed nothing that it cannot change again.
                Err(Fault::Damaged(how)) if !std::mem::replace(&mut repaired, true) => {
                    tracing::error!(file = %self.path.display(), cause = %how, "the store is damaged");
                }
                Err(fault) => return Err(self.failed(access, fault)),
            }
        }
    }

    fn reopen(&mut self) -> Result<Disk, StoreError> {
        self.opens.check(|| self.clock.now())?;
        let Home { medium, acknowledged } = &mut *self.home.lock();
        let opened = Disk::open(medium, self.budget, *acknowledged);
        let opened = opened.map_err(|fault| fault.into_error("open", &self.path));
        match &opened {
            Ok(_) => self.opens.error = None,
            Err(error) => {
                tracing::error!(%error, "the store failed");
                self.opens.failed(self.clock.now(), error.clone());
            }
        }
        opened
    }

    fn failed(&mut self, access: Access, fault: Fault) -> StoreError {
        let (now, no_room) = (self.clock.now(), matches!(fault, Fault::NoRoom(_)));
        let action = if access == Access::Read { "read" } else { "write to" };
        let error = fault.into_error(action, &self.path);
        tracing::error!(%error, "the store failed");
        if no_room {
            self.ran_out_of_room();
            self.writes.failed(now, self.disk_full());
        } else if access == Access::Write {
            self.writes.failed(now, error.clone());
        } else {
            self.opens.failed(now, error.clone());
        }
        error
    }
}
