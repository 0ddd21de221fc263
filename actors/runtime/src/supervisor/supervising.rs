//! A running supervisor: an actix actor on the control thread.
//!
//! It never waits inside a handler. Events change which children are due to stop or start, and
//! [`Supervising::advance`] gives the next order: stops from last to first, then starts from first
//! to last. Declared children take turns. Dynamic ones count as last, and go all at once.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::{Duration, Instant};

use actix::{ActorContext, ActorFuture, Addr, AsyncContext, Context, Handler};
use slab::Slab;
use tokio::time::Sleep;

use super::branch::{Arrival, Arrived, Branch, Waiter};
use super::child::{Kind, Node};
use super::policy::Verdict;
use super::slot::{Slot, State};
use super::{Restart, Restarts, Strategy, Supervisor};
use crate::cell::Cell;
use crate::control::{Event, News, Order, Parent, Round, Stop};
use crate::exit::guarded;
use crate::member::Member;
use crate::shutdown::GRACE;
use crate::system::Control;
use crate::threads::Thread;
use crate::{Deadlines, ExitReason, Failure, clock};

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
        let Supervisor { strategy, restarts, children, branch, .. } = supervisor;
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

    fn adopt(&mut self, node: Node, waiter: Option<Waiter>) -> Result<usize, Failure> {
        let Node { member, kind, settings, .. } = node;
        let key = self.slots.vacant_key();
        let dynamic = key >= self.declared;
        let parent = Parent::Supervisor(self.address.clone(), key);
        let placed = self.control.threads.place(settings.placement, self.thread.as_ref(), &*member);
        let made = placed.and_then(|thread| match kind {
            Kind::Actor(body) => {
                Cell::spawn(body, member.clone(), parent, &thread.handle);
                Ok((thread, None))
            }
            Kind::Supervisor(supervisor) => {
                let subtree =
                    Self::spawn(*supervisor, parent, Some(thread.clone()), self.control.clone())?;
                Ok((thread, Some(subtree)))
            }
        });
        let (thread, subtree) = match made {
            Ok(made) => made,
            Err(failure) => {
                member.vitals().record_exit(&failure.reason);
                self.forget(&*member, dynamic);
                waiter.map(|waiter| waiter.send(Err(failure.clone())));
                return Err(failure);
            }
        };
        let usual = if dynamic { Restart::Transient } else { Restart::Permanent };
        Ok(self.slots.insert(Slot {
            member,
            subtree,
            thread: Some(thread),
            restart: settings.restart.unwrap_or(usual),
            settings,
            state: State::Down,
            round: 0,
            deadline: None,
            not_before: None,
            history: None,
            waiter,
            start_failure: None,
            was_told_to_start: false,
            revivable: dynamic,
            unhandled_before_stop: 0,
        }))
    }

    fn adopt_arrivals(&mut self) {
        let arrivals = std::mem::take(&mut self.branch.children.lock().arrivals);
        for Arrival { node, waiter } in arrivals {
            // Failing to adopt a child drops its factory here.
            if let Ok(Ok(key)) = guarded(|| self.adopt(node, waiter)) {
                self.start_alone(key);
            }
        }
    }

    fn forget(&self, member: &dyn Member, dynamic: bool) {
        if dynamic {
            self.branch.children.lock().remove(&member.vitals().path());
        }
        member.vitals().end();
    }

    fn next_round(&mut self) -> Round {
        self.orders_given += 1;
        self.orders_given
    }

    fn set_deadline(&mut self, key: usize, at: Option<Instant>) {
        let new = at.map(|at| self.deadlines.insert(at, key));
        if let Some(old) = std::mem::replace(&mut self.slots[key].deadline, new) {
            self.deadlines.cancel(old);
        }
    }

    fn set_limit(&mut self, key: usize, limit: Option<Duration>) {
        self.set_deadline(key, limit.map(|limit| clock::later(clock::now(), limit)));
    }

    /// Starts a child that is down, once its backoff is over.
    fn start(&mut self, key: usize) {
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
    fn start_alone(&mut self, key: usize) {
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

    fn stop(&mut self, key: usize, how: Stop, in_sequence: bool) {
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

    fn kill(&mut self, key: usize, grace: Duration) {
        self.slots[key].kill(grace);
        // A subtree is on this thread, so it always answers.
        let limit = self.slots[key].subtree.is_none().then_some(grace);
        self.set_limit(key, limit);
    }

    /// Lines up the children from `first` on to be stopped.
    fn queue_stops(&mut self, first: usize, how: Stop) {
        for (key, slot) in
            self.slots.iter().filter(|(key, slot)| *key >= first && slot.state != State::Gone)
        {
            self.to_stop.insert(key, slot.part_in(how));
        }
    }

    fn queue_starts(&mut self, first: usize) {
        let children =
            self.slots.iter().filter(|(key, slot)| *key >= first && slot.state != State::Gone);
        self.to_start.extend(children.map(|(key, _)| key));
    }

    fn begin_stop(&mut self, how: Stop) {
        if how != Stop::Pause {
            self.branch.close();
            self.adopt_arrivals();
        }
        self.phase = Phase::Stopping(how);
        self.to_start.clear();
        self.queue_stops(0, how);
    }

    fn advance(&mut self, context: &mut Context<Self>) {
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

    fn record_exit(&mut self, reason: &ExitReason) {
        if !std::mem::replace(&mut self.exit_recorded, true) {
            self.branch.vitals.record_exit(reason);
        }
    }

    fn on_started(&mut self, key: usize) {
        self.set_deadline(key, None);
        // One that comes up just as its group is being restarted has to start once more.
        if !self.to_stop.contains_key(&key) {
            self.to_start.remove(&key);
        }
        let slot = &mut self.slots[key];
        (slot.state, slot.revivable) = (State::Up { since: clock::now() }, true);
        slot.waiter.take().map(|waiter| waiter.send(Ok(())));
    }

    fn on_exited(&mut self, key: usize, reason: ExitReason) {
        self.set_deadline(key, None);
        let declared = key < self.declared;
        let slot = &mut self.slots[key];
        let failed_to_start = slot.state == State::Starting;
        slot.leave(State::Exited);
        let verdict = if slot.waiter.is_some() {
            Verdict::LetGo
        } else if failed_to_start && declared && self.phase == Phase::Starting {
            Verdict::GiveUp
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
            // The stop that is on its way deals with it.
            Verdict::GiveUp => slot.revivable = false,
            Verdict::LetGo => {
                slot.start_failure = slot.waiter.is_some().then(|| Box::new(reason));
                self.stop(key, DISCARD, false);
            }
        }
    }

    fn on_stopped(&mut self, key: usize, failure: Option<ExitReason>) {
        self.set_deadline(key, None);
        let slot = &mut self.slots[key];
        let State::Stopping { how, in_sequence, .. } = slot.state else { return };
        self.stopping -= usize::from(in_sequence);
        if how == Stop::Pause {
            slot.state = State::Down;
            return self.start_alone(key);
        }
        (slot.state, slot.thread) = (State::Gone, None);
        self.control.note_leftover(|| slot.leftover(failure));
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

    fn on_deadline(&mut self, key: usize) {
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
