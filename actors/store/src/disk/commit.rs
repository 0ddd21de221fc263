//! Getting changes into the log, and from there into the tables.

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
        changes.iter().for_each(|change| self.pending.apply(commit, change.clone()));
        self.state.checkpoint = commit;
        self.tables.write(self.pending.steps(), &mut self.state)?;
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
        if self.short_of_room || self.is_tight(0) {
            self.write_in_parts()?;
        } else {
            self.state.checkpoint = self.log.last;
            self.tables.write(self.pending.steps(), &mut self.state)?;
        }
        self.checkpointed()
    }

    /// Each part frees pages for the next. After a crash between parts the log is replayed in full,
    /// so it must be whole.
    fn write_in_parts(&mut self) -> Result<(), Fault> {
        self.log.sync()?;
        let (at_once, mut left) = (self.steps_at_once(), self.pending.len());
        let (mut deletes, mut puts) = (self.pending.deletes().peekable(), self.pending.puts());
        while deletes.peek().is_some() {
            let part = deletes.by_ref().take(at_once).inspect(|_| left -= 1);
            self.tables.write(part, &mut self.state)?;
        }
        while left > at_once {
            self.tables.write(puts.by_ref().take(at_once), &mut self.state)?;
            left -= at_once;
        }
        self.state.checkpoint = self.log.last;
        self.tables.write(puts, &mut self.state)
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
