//! The store's file: a header, a short log, and a redb database.
//!
//! A commit is on disk once it is in the log. When the log is full, a checkpoint puts all of it in
//! the tables. Every change sets or removes keys outright, so applying one twice does no harm.

mod commit;
mod header;
mod log;
mod pages;
mod pending;
mod ranges;
mod read;
mod record;
mod repair;
pub(crate) mod row;
mod space;
mod state;
mod tables;

use self::header::Header;
use self::log::Log;
use self::pending::Pending;
pub(crate) use self::read::{OnDamage, Scan};
use self::record::Replay;
use self::state::State;
use self::tables::Tables;
use crate::Identity;
use crate::fault::Fault;
use crate::medium::Medium;
use crate::queue::random_id;
use crate::quota::Budget;

/// Where the tables start.
pub(crate) const LOG_END: u64 = 1 << 20;
/// A commit of up to this many bytes fits in an empty log.
pub(crate) const LOGGABLE: usize = 800 << 10;

/// An open store. After an error from anything but [`thaw`](Self::thaw), it must be dropped and
/// opened again.
pub(crate) struct Disk {
    medium: Medium,
    header: Header,
    log: Log,
    tables: Tables,
    pending: Pending,
    budget: Budget,
    /// The disk space that the tables took after the last write to them.
    used: u64,
    /// How many bytes scans have read in vain since the last checkpoint.
    read_in_vain: usize,
    /// Whether `state` has news that the tables lack.
    state_changed: bool,
    thawed: bool,
    pub state: State,
    pub identity: Identity,
    /// Whether the disk that it is on has been found full.
    pub short_of_room: bool,
}

impl Disk {
    /// Opens the store for reading. This writes only to make or repair it, and a salvage replaces
    /// `medium`. The store is known to have acknowledged every commit up to `acknowledged`.
    pub fn open(medium: &mut Medium, budget: Budget, acknowledged: u64) -> Result<Self, Fault> {
        let (header, epoch) = (Header::read_or_create(medium)?, random_id());
        let (mut tables, mut state) = repair::open_tables(medium, header, epoch)?;
        let Replay { pending, last, end, lost } =
            Replay::read(medium, header.mark, state.checkpoint, acknowledged)?;
        if lost > 0 {
            let path = medium.path.display();
            let summary = format!(
                "The store {path} was rolled back: {lost} of its latest commits could not be \
                 read, so their writes and deletes are undone."
            );
            state.recovered(epoch, false, summary);
        }
        // Nothing may join a log that has gaps.
        let log =
            Log::resume(medium, header.mark, last, if lost > 0 { log::RECORDS.end } else { end });
        // Whatever is free in the file may have been removed.
        let used = tables.pages().used()?;
        tables.removed = used;
        Ok(Self {
            medium: medium.clone(),
            header,
            log,
            tables,
            pending,
            budget,
            used,
            read_in_vain: 0,
            state_changed: lost > 0,
            thawed: false,
            state,
            identity: Identity { id: header.id, epoch },
            short_of_room: false,
        })
    }

    /// Puts all that opening found on disk, and allows writes. This needs no room.
    pub fn thaw(&mut self) -> Result<(), Fault> {
        if self.thawed {
            return Ok(());
        }
        if let Some(file) = &self.medium.file {
            file.sync_name()?;
        }
        if self.header.restore(&self.medium)? {
            tracing::warn!(file = %self.medium.path.display(), "restored a copy of the header");
        }
        self.log.rewrite()?;
        self.tables.pages().thaw()?;
        self.thawed = true;
        Ok(())
    }

    /// The number of the last commit.
    pub fn last_commit(&self) -> u64 {
        self.log.last
    }

    /// Stops reporting the damage that has been met so far.
    pub fn acknowledge(&mut self) -> Result<(), Fault> {
        (self.state.recovery, self.state.acknowledged) = (None, self.state.damaged);
        self.state_changed = true;
        self.checkpoint()
    }

    pub fn close(mut self) -> Result<(), Fault> {
        self.log.sync()?;
        let tidied = self.checkpoint().and_then(|()| self.write_receipt());
        match tidied.and_then(|()| self.tables.close()) {
            // The log holds what the tables had no room for.
            Err(Fault::NoRoom(_)) => Ok(()),
            closed => closed,
        }
    }
}
