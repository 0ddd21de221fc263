//! Getting changes into the log, and from there into the tables.

use super::row::StoredRow;
use super::tables::Step;
use super::{Disk, LOGGABLE};
use crate::fault::Fault;
use crate::medium::PAGE;
use crate::quota::LEAST_RESERVE;
use crate::write::Change;

/// A larger commit gains too little from the log to be worth writing twice.
const LARGEST_RECORD: usize = 256 << 10;
/// redb copies each page that it changes, and frees the old one only after the commit. One step may
/// change a page and its neighbour.
pub(super) const COPIED_PER_STEP: u64 = 2 * PAGE;
/// So that a store over its quota still makes headway.
const LEAST_STEPS: usize = 32;

impl Disk {
    /// Takes `changes`, which hold about `bytes`, as one commit. All of them survive or none, and
    /// that is certain after [`sync`](Self::sync). After an error they are left where they were.
    pub fn commit(&mut self, changes: &mut Vec<Change>, bytes: usize) -> Result<(), Fault> {
        // What is in the log can go to the tables a little at a time, so it is then worth having
        // a large commit there too.
        let tight = self.short_of_room || self.is_tight(changes.len());
        let loggable = bytes <= if tight { LOGGABLE } else { LARGEST_RECORD };
        let mut logged = loggable && self.log.append(changes, self.short_of_room)?;
        if !logged && tight {
            self.checkpoint()?;
            logged = loggable && self.log.append(changes, self.short_of_room)?;
        }
        if logged {
            changes.drain(..).for_each(|change| self.pending.apply(self.log.last, change));
            return Ok(());
        }
        let commit = self.log.last + 1;
        let steps = changes.iter().map(|change| match change {
            Change::Put(key, value) => Step::Put(StoredRow { commit, key, value }),
            Change::Delete(key) => Step::Delete(key),
            Change::DeleteRange(start, end) => Step::DeleteRange(start, end),
        });
        self.state.checkpoint = commit;
        let steps = self.pending.deletes().chain(self.pending.puts()).chain(steps);
        self.tables.write(steps, &mut self.state)?;
        self.checkpointed()
    }

    /// Returns once every commit is on disk.
    pub fn sync(&mut self) -> Result<(), Fault> {
        Ok(self.log.sync()?)
    }

    /// Best done after the writers have had their answers.
    pub fn write_receipt(&mut self) -> Result<(), Fault> {
        Ok(self.log.write_receipt()?)
    }

    /// Puts all that is pending in the tables, and empties the log.
    pub fn checkpoint(&mut self) -> Result<(), Fault> {
        if self.log.is_empty() && !self.state_changed {
            return Ok(());
        }
        let at_once = self.steps_at_once();
        let (mut deletes, mut puts) = (self.pending.deletes().peekable(), self.pending.puts());
        let mut left = self.pending.len();
        if self.short_of_room || left > at_once {
            // Each part frees pages for the next. After a crash between parts the log is replayed
            // in full, so it must be whole.
            self.log.sync()?;
            while deletes.peek().is_some() {
                let part = deletes.by_ref().take(at_once).inspect(|_| left -= 1);
                self.tables.write(part, &mut self.state)?;
            }
            while left > at_once {
                self.tables.write(puts.by_ref().take(at_once), &mut self.state)?;
                left -= at_once;
            }
        }
        self.state.checkpoint = self.log.last;
        self.tables.write(deletes.chain(puts), &mut self.state)?;
        self.checkpointed()
    }

    fn checkpointed(&mut self) -> Result<(), Fault> {
        self.log.restart(self.state.checkpoint);
        (self.pending, self.read_in_vain, self.state_changed) = Default::default();
        self.used = self.tables.pages().used()?;
        Ok(())
    }

    /// Whether the copies for what is pending and `steps` more might not fit.
    pub fn is_tight(&self, steps: usize) -> bool {
        self.pending.len() + steps > self.steps_at_once()
    }

    /// How many steps one write to the tables has room for.
    fn steps_at_once(&self) -> usize {
        let room = if self.short_of_room {
            LEAST_RESERVE / 2
        } else {
            // The new rows may take all up to the ceiling.
            let taken = (self.used + self.pending.charged).max(self.budget.ceiling());
            self.budget.tables().saturating_sub(taken)
        };
        // No page is copied twice.
        if self.used <= room {
            usize::MAX
        } else {
            LEAST_STEPS.max((room / COPIED_PER_STEP) as usize)
        }
    }
}
