//! Giving orders to children, in their turn.

use std::time::{Duration, Instant};

use actix::{ActorContext, Context};

use super::{DISCARD, Phase, Supervising};
use crate::control::{News, Parent, Round, Stop};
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
        // A subtree that is stopped soon after it was spawned still owes its messages a run.
        let is_subtree = matches!(self.parent, Parent::Supervisor(..));
        if is_subtree
            && how == (Stop::End { revive: true })
            && matches!(self.phase, Phase::Down | Phase::Starting)
        {
            for (_, slot) in &mut self.slots {
                slot.revivable |= !slot.was_told_to_start || slot.state == State::Starting;
            }
        }
        self.phase = Phase::Stopping(how);
        self.to_start.clear();
        self.queue_stops(0, how);
        if how != Stop::Pause {
            self.prepare_drain();
        }
    }

    /// Sees to it that no draining child waits on a sibling that is down. Those that might be
    /// called are started without their backoff, and those that were given up on end now.
    fn prepare_drain(&mut self) {
        let down =
            self.slots.iter().filter(|(_, slot)| matches!(slot.state, State::Down | State::Exited));
        let down: Vec<_> = down.map(|(key, _)| key).collect();
        if down.is_empty() {
            return;
        }
        let last_busy = self
            .slots
            .iter()
            .rfind(|(_, slot)| slot.state != State::Gone && slot.member.has_backlog());
        let last_busy = last_busy.map(|(key, _)| key);
        for key in down {
            let slot = &mut self.slots[key];
            if !slot.revivable {
                self.end_early(key);
            } else if Some(key) <= last_busy {
                slot.not_before = None;
                self.start(key);
            }
        }
    }

    /// Ends an actor that will never run again before its turn, which answers its callers. A
    /// subtree keeps its turn, since the rest of its children have yet to drain.
    pub(super) fn end_early(&mut self, key: usize) {
        if self.slots[key].subtree.is_none() {
            self.stop(key, DISCARD, false);
        }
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
