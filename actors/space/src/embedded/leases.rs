//! Leases, attempts and dead letters.

use std::ops::ControlFlow;

use callboard_store::timeline::Stamp;

use super::stored::{Now, Progress, State, reason};
use super::table::{Due, Table};
use crate::Terms;
use crate::engine::{Condemned, Query, Settle, Sweep};

pub(super) struct Held {
    pub slots: Vec<u32>,
    terms: Terms,
    until: Stamp,
    pub session: Option<u64>,
}

impl Table {
    /// The attempt is counted now, so that an entry which kills the process still runs out of them.
    pub fn lease(&mut self, slots: Vec<u32>, terms: Terms, session: Option<u64>, now: Now) -> u64 {
        for slot in &slots {
            let attempts = self.slots[*slot].progress.attempts.saturating_add(1);
            let reason = self.slots[*slot].progress.reason.clone();
            self.advance(
                *slot,
                Progress { state: State::Leased(attempts >= terms.attempts), attempts, reason },
            );
        }
        let (token, until) = (self.next_number(), now.after(terms.lease));
        self.timers.insert((until, Due::Lease(token)));
        self.leases.insert(token, Held { slots, terms, until, session });
        token
    }

    pub fn lose(&mut self, token: u64, now: Now) {
        self.settle(token, Settle::Fail("its lease ran out".into(), None), now);
    }

    pub fn settle(&mut self, token: u64, settle: Settle, now: Now) {
        let Some(Held { slots, terms, until, session }) = self.leases.remove(&token) else {
            return;
        };
        self.timers.remove(&(until, Due::Lease(token)));
        let most = slots.iter().map(|slot| self.slots[*slot].progress.attempts).max().unwrap_or(0);
        let (state, why) = match settle {
            Settle::Renew => {
                let until = now.after(terms.lease);
                self.timers.insert((until, Due::Lease(token)));
                self.leases.insert(token, Held { slots, terms, until, session });
                return;
            }
            Settle::Complete => return slots.into_iter().for_each(|slot| self.remove(slot)),
            Settle::Release => (State::Ready, None),
            Settle::Reject(why) => (State::Dead, reason(&why)),
            // One wait for all, so that entries which were taken together return together.
            Settle::Fail(why, wait) => (
                State::Hidden(now.after(wait.unwrap_or_else(|| terms.backoff().wait(most)))),
                reason(&why),
            ),
        };
        for slot in slots {
            let mut progress = self.slots[slot].progress.clone();
            match state {
                State::Ready => progress.attempts -= 1,
                _ => progress.reason.clone_from(&why),
            }
            let is_spent = state != State::Ready && progress.state == State::Leased(true);
            progress.state = if is_spent { State::Dead } else { state };
            self.change(slot, progress);
        }
    }

    pub fn condemn(&mut self, Condemned { kind, id, revision, reason: why }: Condemned) {
        if let Some(&slot) =
            self.kind_of_name.get(&kind).and_then(|kind| self.kinds[*kind].ids.get(&id))
            && self.slots[slot].revision == revision
            && let Progress { state: State::Ready | State::Behind, attempts, .. } =
                self.slots[slot].progress
        {
            self.change(slot, Progress { state: State::Dead, attempts, reason: reason(&why) });
        }
    }

    /// Like `advance`, and logs a death.
    pub fn change(&mut self, slot: u32, progress: Progress) {
        if progress.state == State::Dead {
            let (entry, reason) = (&self.slots[slot], progress.reason.as_deref());
            tracing::warn!(
                kind = &*self.kinds[entry.kind].name,
                id = &*entry.id,
                reason,
                "an entry became a dead letter"
            );
        }
        self.advance(slot, progress);
    }

    pub fn sweep(&mut self, query: &Query, sweep: Sweep, now: Now) -> u64 {
        let classes: &[u8] = match sweep {
            Sweep::Count => &[State::READY, State::BEHIND],
            Sweep::Clear => &[State::READY, State::BEHIND, State::HIDDEN],
            Sweep::Replay | Sweep::Purge => &[State::DEAD],
        };
        let mut slots = Vec::new();
        self.walk(query, classes, now, |slot, _| {
            slots.push(slot);
            ControlFlow::Continue(())
        });
        for slot in slots.iter().copied().filter(|_| sweep != Sweep::Count) {
            if sweep == Sweep::Replay {
                self.advance(slot, Progress { state: State::Ready, attempts: 0, reason: None });
            } else {
                self.remove(slot);
            }
        }
        slots.len() as u64
    }
}
