//! A supervisor's record of one child, and the orders that it gives it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::Addr;

use super::branch::Waiter;
use super::child::Settings;
use super::policy::History;
use super::{Restart, Supervising};
use crate::control::{Order, Round, Stop};
use crate::member::{Member, Status};
use crate::threads::Thread;
use crate::{DeadlineId, ExitReason, clock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Down,
    Starting,
    Up {
        since: Instant,
    },
    /// It has exited and has yet to be told to stop.
    Exited,
    /// `in_sequence` means that the next stop or start in line waits for this one.
    Stopping {
        how: Stop,
        in_sequence: bool,
        killed: bool,
    },
    Gone,
}

pub(super) struct Slot {
    pub member: Arc<dyn Member>,
    /// Set if the child is a supervisor. An actor's cell is in its vitals.
    pub subtree: Option<Arc<Addr<Supervising>>>,
    pub thread: Option<Rc<Thread>>,
    pub settings: Settings,
    pub restart: Restart,
    pub state: State,
    pub round: Round,
    /// The end of its backoff, start limit or stop limit, according to its state.
    pub deadline: Option<DeadlineId>,
    pub not_before: Option<Instant>,
    pub history: Option<Box<History>>,
    pub waiter: Option<Waiter>,
    /// Why the start that `waiter` waits for failed.
    pub start_failure: Option<Box<ExitReason>>,
    pub was_told_to_start: bool,
    /// Whether it may be started once more, to drain its mailbox.
    pub revivable: bool,
    pub unhandled_before_stop: u64,
}

impl Slot {
    pub fn order(&self, order: Order) {
        match (&self.subtree, self.member.vitals().cell.get()) {
            (Some(subtree), _) => subtree.do_send(order),
            (None, Some(cell)) => cell.do_send(order),
            (None, None) => unreachable!("a slot is made together with its cell"),
        }
    }

    pub fn start(&mut self, round: Round) {
        if std::mem::replace(&mut self.was_told_to_start, true) {
            self.member.vitals().state.lock().restarts += 1;
        }
        (self.state, self.round) = (State::Starting, round);
        self.order(Order::Start(round));
    }

    /// Leaves the running state, adding the time spent in it to the history.
    pub fn leave(&mut self, next: State) {
        if let State::Up { since } = std::mem::replace(&mut self.state, next)
            && !matches!(next, State::Stopping { how: Stop::End { .. }, .. })
        {
            self.history.get_or_insert_default().ran_for(clock::now() - since);
        }
    }

    /// How this child takes part in a stop of its whole group.
    pub fn part_in(&self, how: Stop) -> Stop {
        let temporary = self.restart == Restart::Temporary;
        match how {
            Stop::Pause if !temporary || !self.was_told_to_start => Stop::Pause,
            _ => Stop::End { revive: self.revivable && !(temporary && self.was_told_to_start) },
        }
    }

    pub fn stop(&mut self, round: Round, how: Stop, in_sequence: bool) {
        self.leave(State::Stopping { how, in_sequence, killed: false });
        self.round = round;
        if how != Stop::Pause {
            self.member.vitals().set_status(Status::Stopping);
            self.unhandled_before_stop = self.member.vitals().state.lock().unhandled;
        }
        self.order(Order::Stop(round, how));
    }

    pub fn kill(&mut self, grace: Duration) {
        if let State::Stopping { killed, .. } = &mut self.state {
            *killed = true;
            self.order(Order::Kill(ExitReason::Killed, grace));
        }
    }
}
