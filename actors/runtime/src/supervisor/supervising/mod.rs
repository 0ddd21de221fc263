//! A running supervisor: an actix actor on the control thread.
//!
//! It never waits inside a handler. Events change which children are due to stop or start, and
//! [`Supervising::advance`] gives the next order: stops from last to first, then starts from first
//! to last. Declared children take turns. Dynamic ones count as last, and go all at once.

mod adoption;
mod reactions;
mod sequence;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::Duration;

use actix::{ActorFuture, Addr, AsyncContext, Context, Handler};
use slab::Slab;
use tokio::time::Sleep;

use super::branch::{Arrived, Branch, Dismiss};
use super::slot::{Slot, State};
use super::{Restarts, Strategy, Supervisor};
use crate::control::{Event, News, Order, Parent, Round, Stop};
use crate::system::Control;
use crate::threads::Thread;
use crate::{Deadlines, Failure, clock, wake};

const DISCARD: Stop = Stop::End { revive: false };

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Down,
    Starting,
    Running,
    /// It has told its parent, and waits to be told to stop.
    GaveUp,
    Stopping(Stop),
}

pub(crate) struct Supervising {
    control: Rc<Control>,
    branch: Arc<Branch>,
    address: Arc<Addr<Self>>,
    parent: Parent,
    thread: Option<Rc<Thread>>,
    strategy: Strategy,
    restarts: Restarts,
    phase: Phase,
    /// The parent's latest order.
    round: Round,
    orders_given: Round,
    /// Declared children have the keys below `declared`, in start order.
    slots: Slab<Slot>,
    declared: usize,
    to_stop: BTreeMap<usize, Stop>,
    to_start: BTreeSet<usize>,
    /// How many stops the sequence is waiting for.
    stopping: usize,
    deadlines: Deadlines<usize>,
    /// Whether this incarnation's exit is on record.
    exit_recorded: bool,
}

impl Supervising {
    /// Makes the supervisor and the cells of everything under it. Nothing starts yet.
    pub fn spawn(
        supervisor: Supervisor,
        parent: Parent,
        thread: Option<Rc<Thread>>,
        control: Rc<Control>,
    ) -> Result<Arc<Addr<Self>>, Failure> {
        let Supervisor { strategy, restarts, children, branch, mut unstarted, .. } = supervisor;
        unstarted.0 = None;
        let mut context = Context::new();
        let address = Arc::new(context.address());
        branch.children.lock().supervisor = Some(address.clone());
        let mut this = Self {
            control,
            branch,
            address: address.clone(),
            parent,
            thread,
            strategy,
            restarts,
            phase: Phase::Down,
            round: 0,
            orders_given: 0,
            slots: Slab::new(),
            declared: children.len(),
            to_stop: BTreeMap::new(),
            to_start: BTreeSet::new(),
            stopping: 0,
            deadlines: Deadlines::default(),
            exit_recorded: true,
        };
        let adopted =
            children.into_iter().try_for_each(|(_, node)| this.adopt(node, None).map(drop));
        if adopted.is_ok() {
            this.adopt_arrivals();
        } else {
            this.begin_stop(DISCARD);
        }
        context.spawn(Drive(Box::pin(tokio::time::sleep(Duration::ZERO))));
        context.run(this);
        adopted.map(|()| address)
    }
}

impl actix::Actor for Supervising {
    type Context = Context<Self>;
}

impl Handler<Order> for Supervising {
    type Result = ();

    fn handle(&mut self, order: Order, _: &mut Context<Self>) {
        match order {
            Order::Start(round) => {
                (self.round, self.phase, self.exit_recorded) = (round, Phase::Starting, false);
                self.queue_starts(0);
            }
            Order::Stop(round, how) => {
                self.round = round;
                self.begin_stop(how);
            }
            Order::Kill(_, grace) if matches!(self.phase, Phase::Stopping(_)) => {
                while let Some((key, how)) = self.to_stop.pop_last() {
                    self.stop(key, how, true);
                }
                let stopping = self
                    .slots
                    .iter()
                    .filter(|(_, slot)| matches!(slot.state, State::Stopping { .. }));
                let keys: Vec<_> = stopping.map(|(key, _)| key).collect();
                keys.into_iter().rev().for_each(|key| self.kill(key, grace));
            }
            Order::Kill(reason, _) => self.record_exit(&reason),
        }
    }
}

impl Handler<Event> for Supervising {
    type Result = ();

    fn handle(&mut self, Event { child, round, news }: Event, _: &mut Context<Self>) {
        let Some(slot) = self.slots.get(child).filter(|slot| slot.round == round) else { return };
        match (news, slot.state) {
            (News::Started, State::Starting) => self.on_started(child),
            (News::Exited(reason), State::Starting | State::Up { .. }) => {
                self.on_exited(child, reason)
            }
            (News::Stopped(failure), _) => self.on_stopped(child, failure),
            _ => {}
        }
    }
}

impl Handler<Arrived> for Supervising {
    type Result = ();

    fn handle(&mut self, _: Arrived, _: &mut Context<Self>) {
        self.adopt_arrivals();
    }
}

impl Handler<Dismiss> for Supervising {
    type Result = ();

    fn handle(&mut self, Dismiss(member): Dismiss, _: &mut Context<Self>) {
        self.adopt_arrivals();
        let key = member.vitals().state.lock().slot as usize;
        // It may have ended already, and its key may be another child's by now.
        let slot = self.slots.get(key).filter(|slot| Arc::ptr_eq(&slot.member, &member));
        if let Some(slot) = slot.filter(|slot| slot.state != State::Gone) {
            self.stop(key, slot.part_in(Stop::End { revive: true }), false);
        }
    }
}

/// The supervisor's one timer. actix polls it after each run of messages.
struct Drive(Pin<Box<Sleep>>);

impl ActorFuture<Supervising> for Drive {
    type Output = ();

    fn poll(
        mut self: Pin<&mut Self>,
        this: &mut Supervising,
        context: &mut Context<Supervising>,
        task: &mut task::Context<'_>,
    ) -> Poll<()> {
        wake::note_work();
        loop {
            this.advance(context);
            let Some(next) = this.deadlines.next() else { return Poll::Pending };
            // A timer that is set too early only costs a look, so it is not moved back.
            if self.0.is_elapsed() || next < self.0.deadline().into_std() {
                self.0.as_mut().reset(next.into());
            }
            ready!(self.0.as_mut().poll(task));
            let now = clock::now();
            while let Some(key) = this.deadlines.pop(now) {
                this.on_deadline(key);
            }
        }
    }
}
