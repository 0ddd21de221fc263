//! Giving orders to children, in their turn.

use std::time::{Duration, Instant};

use actix::{ActorContext, Context};

use super::{Phase, Supervising};
use crate::control::{News, Round, Stop};
use crate::member::Member;
use crate::supervisor::slot::State;
use crate::{ExitReason, clock};

impl Supervising {
    pub(super) fn next_round(&mut self) -> Round {
        self.orders_given += 1;
        self.orders_given
    }

    pub(super) fn set_deadline(&mut self, key: usize, at: Option<Instant>) {
        let new = at.map(|at| self.deadlines.insert(at, key));
        if let Some(old) = std::mem::replace(&mut self.slots[key].deadline, new) {
            self.deadlines.cancel(old);
        }
    }

    fn set_limit(&mut self, key: usize, limit: Option<Duration>) {
        self.set_deadline(key, limit.map(|limit| clock::later(clock::now(), limit)));
    }

    /// Starts a child that is down, once its backoff is over.
    pub(super) fn start(&mut self, key: usize) {
        let slot = &self.slots[key];
        if slot.state != State::Down {
            return;
        }
        if slot.not_before.is_some_and(|at| at > clock::now()) {
            return self.set_deadline(key, slot.not_before);
        }
        self.set_limit(key, slot.settings.start_within);
        let round = self.next_round();
        self.slots[key].start(round);
    }

    /// Starts a child that no sequence is going to start.
    pub(super) fn start_alone(&mut self, key: usize) {
        let wanted = match self.phase {
            Phase::Starting | Phase::Running => !self.to_stop.contains_key(&key),
            // Children that are still draining may need it.
            Phase::Stopping(Stop::End { .. }) => self.slots[key].revivable,
            _ => false,
        };
        if wanted && !self.to_start.contains(&key) {
            self.start(key);
        }
    }

    pub(super) fn stop(&mut self, key: usize, how: Stop, in_sequence: bool) {
        let slot = &mut self.slots[key];
        let mut was_in_sequence = false;
        if let State::Stopping { how: current, in_sequence: counted, .. } = &mut slot.state {
            was_in_sequence = *counted;
            if *current != Stop::Pause || how == Stop::Pause {
                *counted |= in_sequence;
                self.stopping += usize::from(in_sequence && !was_in_sequence);
                return;
            }
        }
        self.stopping += usize::from(in_sequence && !was_in_sequence);
        let limit = slot.settings.stop_within;
        self.set_limit(key, limit);
        let round = self.next_round();
        self.slots[key].stop(round, how, in_sequence || was_in_sequence);
    }

    pub(super) fn kill(&mut self, key: usize, grace: Duration) {
        self.slots[key].kill(grace);
        // A subtree is on this thread, so it always answers.
        let limit = self.slots[key].subtree.is_none().then_some(grace);
        self.set_limit(key, limit);
    }

    /// Lines up the children from `first` on to be stopped.
    pub(super) fn queue_stops(&mut self, first: usize, how: Stop) {
        for (key, slot) in
            self.slots.iter().filter(|(key, slot)| *key >= first && slot.state != State::Gone)
        {
            self.to_stop.insert(key, slot.part_in(how));
        }
    }

    pub(super) fn queue_starts(&mut self, first: usize) {
        let children =
            self.slots.iter().filter(|(key, slot)| *key >= first && slot.state != State::Gone);
        self.to_start.extend(children.map(|(key, _)| key));
    }

    pub(super) fn begin_stop(&mut self, how: Stop) {
        if how != Stop::Pause {
            self.branch.close();
            self.adopt_arrivals();
        }
        self.phase = Phase::Stopping(how);
        self.to_start.clear();
        self.queue_stops(0, how);
    }

    pub(super) fn advance(&mut self, context: &mut Context<Self>) {
        while let Some(next) = self.to_stop.last_entry() {
            if self.stopping > 0 && *next.key() < self.declared {
                return;
            }
            let (key, how) = next.remove_entry();
            self.stop(key, how, true);
        }
        if self.stopping > 0 {
            return;
        }
        while let Some(&key) = self.to_start.first() {
            self.start(key);
            if key < self.declared {
                return;
            }
            self.to_start.remove(&key);
        }
        match self.phase {
            Phase::Starting => {
                self.phase = Phase::Running;
                self.branch.vitals.record_start();
                self.parent.tell(self.round, News::Started);
            }
            Phase::Stopping(how) => {
                self.phase = Phase::Down;
                self.record_exit(&ExitReason::Shutdown);
                self.parent.tell(self.round, News::Stopped(None));
                if how != Stop::Pause {
                    // Let go now: the system waits for its threads as soon as it hears.
                    self.thread = None;
                    context.stop();
                }
            }
            _ => {}
        }
    }

    pub(super) fn record_exit(&mut self, reason: &ExitReason) {
        if !std::mem::replace(&mut self.exit_recorded, true) {
            self.branch.vitals.record_exit(reason);
        }
    }
}
