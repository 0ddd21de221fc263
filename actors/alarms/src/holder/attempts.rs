//! Taking due alarms out of a holder, and settling what came of them.

use callboard_runtime::Outcome;

use super::Holder;
use super::slots::Mark;
use crate::fate::{Fate, Run};
use crate::time::{self, Dial, Readings};
use crate::{Fired, Now};

/// Stands for one attempt, until it is given to the [`Holder::settle`] of the holder that made it.
#[derive(Debug)]
#[must_use = "the alarm stays pending, and does not fire again, until this is settled"]
pub struct Ticket(Mark);

impl<T: Clone> Holder<T> {
    /// Gives a copy of the alarm that is most overdue, if any is due.
    pub fn take(&mut self, now: Now) -> Option<(Ticket, Fired<T>)> {
        let ticket = self.next_ticket(now.readings(), |_| true)?;
        let alarm = self.copy(&ticket);
        Some((ticket, alarm))
    }

    /// Gives none if a retry is next, and `admits` refuses its count of failures.
    #[inline(always)]
    pub(crate) fn next_ticket(
        &mut self,
        now: Readings,
        admits: impl Fn(u32) -> bool,
    ) -> Option<Ticket> {
        loop {
            let has_retries = self.chains[Dial::Steady as usize].len() > 0;
            let (dial, limit) = match has_retries.then(|| self.sooner(now)) {
                Some(Some((Dial::Steady, wait))) => (Dial::Steady, now.steady + wait.min(0)),
                _ => (Dial::Wall, now.wall),
            };
            let mark = self.chains[dial as usize].pop(limit, |next| self.slots.warm(*next))?;
            if !self.slots.is_valid(mark) {
                continue;
            }
            if dial == Dial::Steady && !admits(self.slots.get(mark.slot).failures) {
                self.chains[dial as usize].push(limit, mark);
                return None;
            }
            return Some(Ticket(mark));
        }
    }

    #[inline(always)]
    pub(crate) fn copy(&self, Ticket(mark): &Ticket) -> Fired<T> {
        let slot = self.slots.get(mark.slot);
        let payload = slot.payload.clone().expect("a valid mark's slot is in use");
        let (due, attempt) = (time::time(slot.due()), slot.failures.saturating_add(1));
        Fired { id: self.slots.id(mark.slot), due, attempt, payload }
    }

    /// Ends an attempt: the alarm is finished, or set for its next run or attempt. A rejected run
    /// is handed back. Nothing happens if the alarm has been cancelled, moved or replaced meanwhile.
    pub fn settle(&mut self, ticket: Ticket, outcome: &Outcome, now: Now) -> Option<Fired<T>> {
        let mut rejected = None;
        self.settle_at(ticket, outcome, now.readings(), |alarm, _| rejected = Some(alarm));
        self.trim();
        rejected
    }

    #[inline(always)]
    pub(crate) fn settle_at(
        &mut self,
        ticket @ Ticket(mark): Ticket,
        outcome: &Outcome,
        now: Readings,
        reject: impl FnOnce(Fired<T>, &str),
    ) {
        if !self.slots.is_valid(mark) {
            return;
        }
        let slot = self.slots.get_mut(mark.slot);
        let run = Run { due: slot.due(), failures: slot.failures, repeat: slot.repeat() };
        match run.fate(outcome, &self.backoff, now) {
            Fate::Finished => drop(self.slots.remove(mark.slot)),
            Fate::Recurs(due) => self.start_run(mark.slot, due),
            Fate::Retried { failures, at } => {
                slot.failures = failures;
                self.arm(mark.slot, Dial::Steady, at);
            }
            Fate::Rejected { why, next } => {
                reject(self.copy(&ticket), why);
                match next {
                    Some(due) => self.start_run(mark.slot, due),
                    None => drop(self.slots.remove(mark.slot)),
                }
            }
        }
    }

    /// Counts every attempt that is not settled as failed, for when their tickets are lost.
    pub fn recall(&mut self, now: Now) {
        self.recall_at(now.readings());
    }

    pub(crate) fn recall_at(&mut self, now: Readings) {
        // An alarm that has been taken is one whose mark is in no chain.
        let mut taken = self.slots.marks();
        for chain in &mut self.chains {
            chain.retain(|mark| {
                self.slots.is_valid(*mark) && taken[mark.slot as usize].take().is_some()
            });
        }
        for mark in taken.into_iter().flatten() {
            self.settle_at(Ticket(mark), &Outcome::Retry(String::new()), now, |_, _| {});
        }
    }
}
