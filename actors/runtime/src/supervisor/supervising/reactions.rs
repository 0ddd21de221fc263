//! What a supervisor does when a child starts, exits, stops or runs out of time.

use std::sync::Arc;

use super::{DISCARD, Phase, Supervising};
use crate::control::{News, Order, Stop};
use crate::shutdown::GRACE;
use crate::supervisor::policy::Verdict;
use crate::supervisor::slot::{Slot, State};
use crate::{ExitReason, Failure, clock};

impl Supervising {
    pub(super) fn on_started(&mut self, key: usize) {
        self.set_deadline(key, None);
        // One that comes up just as its group is being restarted has to start once more.
        if !self.to_stop.contains_key(&key) {
            self.to_start.remove(&key);
        }
        let slot = &mut self.slots[key];
        (slot.state, slot.revivable) = (State::Up { since: clock::now() }, true);
        slot.waiter.take().map(|waiter| waiter.send(Ok(())));
    }

    pub(super) fn on_exited(&mut self, key: usize, reason: ExitReason) {
        self.set_deadline(key, None);
        let declared = key < self.declared;
        let slot = &mut self.slots[key];
        let failed_to_start = slot.state == State::Starting;
        slot.leave(State::Exited);
        let verdict = if slot.waiter.is_some() {
            Verdict::LetGo
        } else if failed_to_start && declared && self.phase == Phase::Starting {
            Verdict::GiveUp
        } else if slot.member.is_spent() {
            Verdict::LetGo
        } else {
            let restarts = slot.settings.restarts.as_deref().unwrap_or(&self.restarts);
            slot.history.get_or_insert_default().judge(slot.restart, restarts, &reason)
        };
        let active = matches!(self.phase, Phase::Starting | Phase::Running);
        match verdict {
            Verdict::RestartAfter(wait) => {
                slot.not_before = Some(clock::later(clock::now(), wait));
                match self.strategy.group(key).filter(|_| declared && active) {
                    Some(group) => {
                        self.queue_stops(group.start, Stop::Pause);
                        self.queue_starts(group.start);
                    }
                    None => self.stop(key, Stop::Pause, false),
                }
            }
            Verdict::GiveUp if active => {
                // If the parent starts this supervisor again, the child gets a fresh allowance.
                (slot.revivable, slot.history) = (false, None);
                let failure = Failure::of(slot.member.vitals().path(), reason);
                let reason = ExitReason::GaveUp(Arc::new(failure));
                self.phase = Phase::GaveUp;
                self.to_start.clear();
                self.record_exit(&reason);
                self.parent.tell(self.round, News::Exited(reason));
            }
            // The parent is stopping this supervisor already, or is about to.
            Verdict::GiveUp => {
                slot.revivable = false;
                if matches!(self.phase, Phase::Stopping(Stop::End { .. })) {
                    self.end_early(key);
                }
            }
            Verdict::LetGo => {
                slot.start_failure = slot.waiter.is_some().then(|| Box::new(reason));
                self.stop(key, DISCARD, false);
            }
        }
    }

    pub(super) fn on_stopped(&mut self, key: usize, failure: Option<ExitReason>) {
        self.set_deadline(key, None);
        let slot = &mut self.slots[key];
        let State::Stopping { how, in_sequence, .. } = slot.state else { return };
        self.stopping -= usize::from(in_sequence);
        if how == Stop::Pause {
            slot.state = State::Down;
            return self.start_alone(key);
        }
        (slot.state, slot.thread) = (State::Gone, None);
        self.control
            .note_leftover(|| slot.member.vitals().leftover(slot.unhandled_before_stop, failure));
        self.to_stop.remove(&key);
        self.to_start.remove(&key);
        let dynamic = key >= self.declared;
        self.forget(&*self.slots[key].member, dynamic);
        if dynamic {
            // Told only now, so that the name is free for another try.
            let Slot { waiter, start_failure, member, .. } = self.slots.remove(key);
            if let (Some(waiter), Some(reason)) = (waiter, start_failure) {
                let _ = waiter.send(Err(Failure::of(member.vitals().path(), *reason)));
            }
        }
    }

    pub(super) fn on_deadline(&mut self, key: usize) {
        let slot = &mut self.slots[key];
        slot.deadline = None;
        match slot.state {
            State::Down => self.start_alone(key),
            State::Starting => {
                let reason =
                    ExitReason::StartTimedOut(slot.settings.start_within.unwrap_or_default());
                slot.order(Order::Kill(reason.clone(), GRACE));
                self.slots[key].round = self.next_round();
                self.on_exited(key, reason);
            }
            State::Stopping { killed: false, .. } => self.kill(key, GRACE),
            State::Stopping { how, .. } => {
                // After a pause the orders wait in the cell, in case the thread comes back.
                if how != Stop::Pause {
                    slot.member.abandon();
                    slot.member.vitals().record_exit(&ExitReason::Stuck);
                    if let Some(thread) = &slot.thread {
                        thread.give_up();
                    }
                }
                self.slots[key].round = self.next_round();
                self.on_stopped(key, Some(ExitReason::Stuck));
            }
            State::Up { .. } | State::Exited | State::Gone => {}
        }
    }
}
