//! What a handler can ask of the runtime.

use std::fmt::Debug;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::Duration;

use futures_util::stream::{self, LocalBoxStream, Stream, StreamExt};
use tokio::time::Sleep;
use tracing::Span;

use super::background::{AtStop, Background, Task};
use super::{Question, Signals};
use crate::mailbox::Mailbox;
use crate::system::Shared;
use crate::{
    Actor, ActorHandle, BoxError, Clock, ExitReason, Handle, Health, Inspect, UnhandledCause, clock,
};

/// An actor's link to the runtime: its own handle, the clock, and the work that it owns.
///
/// Background work, timers and streams belong to one incarnation. They run on the actor's thread,
/// also while a handler awaits. Their closures run between handlers, with the actor, and a panic
/// in any of them is the actor's failure.
pub struct Context<A: Actor> {
    pub(super) mailbox: Arc<Mailbox<A::Message>>,
    pub(super) signals: Rc<Signals>,
    pub(super) background: Rc<Background<A>>,
    pub(super) exit: Option<Box<ExitReason>>,
    idle: Option<Box<IdleTimer>>,
}

struct IdleTimer {
    after: Duration,
    sleep: Pin<Box<Sleep>>,
    armed: bool,
}

impl<A: Actor> Context<A> {
    /// A handle to this actor. A dynamic child that keeps it keeps itself alive.
    ///
    /// Do not await a call on it from a handler: the call cannot start until that handler ends.
    pub fn handle(&self) -> A::Handle {
        A::Handle::from_raw(Handle::new(self.mailbox.clone()))
    }

    /// This actor's path in its tree.
    pub fn path(&self) -> Arc<str> {
        self.mailbox.vitals.path()
    }

    /// The system's clock.
    pub fn clock(&self) -> &Clock {
        &self.system().clock
    }

    /// A window on the whole tree that this actor is in.
    pub fn inspect(&self) -> Inspect {
        // Only an actor that was left behind on a blocked thread can outlast the root.
        let root = self.system().root.upgrade();
        Inspect::new(root.unwrap_or_else(|| self.mailbox.clone()))
    }

    fn system(&self) -> &Shared {
        self.mailbox.vitals.system().expect("a running actor has been placed")
    }

    /// Runs `work` in the background, and then `then` with its output.
    ///
    /// An orderly stop waits for it, up to the actor's deadline. A failure drops it.
    pub fn spawn<T: 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl AsyncFnOnce(&mut A, T, &mut Self) + 'static,
    ) -> Task {
        let task = Task::new();
        self.add(task.clone(), AtStop::Awaited, Span::current(), work, then);
        task
    }

    /// Like [`spawn`](Self::spawn), for a wait that a stop should drop instead of sitting out.
    pub fn when<T: 'static>(
        &mut self,
        event: impl Future<Output = T> + 'static,
        then: impl AsyncFnOnce(&mut A, T, &mut Self) + 'static,
    ) -> Task {
        let task = Task::new();
        self.add(task.clone(), AtStop::Dropped, Span::current(), event, then);
        task
    }

    /// Runs `then` once, after `wait`.
    pub fn after(
        &mut self,
        wait: Duration,
        then: impl AsyncFnOnce(&mut A, &mut Self) + 'static,
    ) -> Task {
        self.when(self.clock().sleep(wait), async |actor, (), cx| then(actor, cx).await)
    }

    /// Runs `tick` every `period`, which counts as at least 1 ms. Missed ticks are not made up.
    pub fn every(
        &mut self,
        period: Duration,
        mut tick: impl AsyncFnMut(&mut A, &mut Self) + 'static,
    ) -> Task {
        let period = period.max(Duration::from_millis(1));
        let ticks =
            stream::unfold((self.clock().after(period), true), move |(due, first)| async move {
                // Judged once the last tick has run, which may be long after it was due.
                let now = clock::now();
                let due = if first || due >= now { due } else { clock::later(now, period) };
                tokio::time::sleep_until(due.into()).await;
                Some(((), (clock::later(due, period), false)))
            });
        self.stream(ticks, async move |actor, _, cx| tick(actor, cx).await)
    }

    /// Runs `each` with every item of `items`, and with `None` when they end.
    ///
    /// The next item is pulled only after `each` has returned. The stream is dropped with this
    /// incarnation, and its end does not stop the actor.
    pub fn stream<T: 'static>(
        &mut self,
        items: impl Stream<Item = T> + 'static,
        each: impl AsyncFnMut(&mut A, Option<T>, &mut Self) + 'static,
    ) -> Task {
        let task = Task::new();
        self.pull(task.clone(), items.boxed_local(), each);
        task
    }

    fn pull<T: 'static>(
        &mut self,
        task: Task,
        items: LocalBoxStream<'static, T>,
        mut each: impl AsyncFnMut(&mut A, Option<T>, &mut Self) + 'static,
    ) {
        // No span: one that lasted as long as the stream would never close.
        let next = items.into_future();
        self.add(
            task.clone(),
            AtStop::Dropped,
            Span::none(),
            next,
            async move |actor, (item, rest), cx| {
                let more = item.is_some();
                each(actor, item, cx).await;
                if more {
                    cx.pull(task, rest, each);
                }
            },
        );
    }

    fn add<T: 'static>(
        &mut self,
        task: Task,
        at_stop: AtStop,
        span: Span,
        work: impl Future<Output = T> + 'static,
        then: impl AsyncFnOnce(&mut A, T, &mut Self) + 'static,
    ) {
        self.background.add(task, at_stop, span, work, then);
        // So that the limit on background work is checked before the next message.
        self.signals.attention.set(true);
    }

    /// Ends this incarnation in good order once the current handler returns. Whether another
    /// follows depends on the actor's [`Restart`](crate::Restart) type.
    pub fn stop(&mut self) {
        self.exit.get_or_insert_with(|| Box::new(ExitReason::Normal));
        self.signals.attention.set(true);
    }

    /// Ends this incarnation as a failure once the current handler returns. No hook runs.
    pub fn fail(&mut self, error: impl Into<BoxError>) {
        if !self.has_failed() {
            self.exit = Some(Box::new(ExitReason::failed(error)));
        }
        self.signals.attention.set(true);
    }

    /// Publishes this incarnation's health in the tree's snapshot.
    pub fn set_health(&self, health: Health) {
        self.mailbox.vitals.state.lock().rare_mut().health = health;
    }

    /// Counts, logs and reports a one-way message that this actor took and could not pass on.
    pub fn count_unhandled(&self, cause: UnhandledCause) {
        self.mailbox.count_lost(cause);
    }

    /// Logs and counts the `Err` that `method` gave for a one-way message. `#[service]` does this
    /// for a method that returns one.
    #[cold]
    pub fn one_way_failed(&self, method: &str, error: &dyn Debug) {
        tracing::warn!(actor = %self.path(), method, ?error, "a one-way message failed");
        self.count_unhandled(UnhandledCause::Failed);
    }

    /// Adds a line to the shutdown report, such as what this actor leaves on disk.
    pub fn leave_note(&self, note: impl Into<String>) {
        self.mailbox.vitals.state.lock().rare_mut().parting_note = Some(note.into());
    }

    /// Sets how long the mailbox must stay empty before [`Actor::idle`] runs.
    pub fn idle_after(&mut self, after: Duration) {
        let sleep = Box::pin(tokio::time::sleep(after));
        self.idle = Some(Box::new(IdleTimer { after, sleep, armed: true }));
    }
}

impl<A: Actor> Context<A> {
    pub(super) fn new(mailbox: Arc<Mailbox<A::Message>>, signals: Rc<Signals>) -> Self {
        if mailbox.vitals.state.lock().rare().is_some_and(|rare| rare.parting_note.is_some()) {
            mailbox.vitals.state.lock().rare_mut().parting_note = None;
        }
        let background = Rc::new(Background::new());
        let mut cx = Self { mailbox, signals, background, exit: None, idle: None };
        if let Some(after) = A::IDLE_AFTER {
            cx.idle_after(after);
        }
        cx
    }

    pub(super) fn has_failed(&self) -> bool {
        self.exit.as_ref().is_some_and(|reason| reason.is_failure())
    }

    /// Whether there is too much background work to take a message. Timers do not count in a
    /// drain, which would otherwise wait for what it is about to drop.
    #[inline]
    pub(super) fn is_at_limit(&self, limit: usize) -> bool {
        let jobs = self.background.len();
        jobs >= limit
            && (jobs - self.background.timers() >= limit || !self.mailbox.queue.is_closed())
    }

    /// Waits until something needs attention, or closing the mailbox has lifted the limit.
    pub(super) fn below_limit(&self, limit: usize) -> impl Future<Output = ()> {
        poll_fn(move |task| {
            self.mailbox.queue.wake_at_change(task.waker());
            let done = self.signals.attention.get() || !self.is_at_limit(limit);
            if done { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    pub(super) fn next_question(&self) -> Option<Question> {
        self.signals.questions.borrow_mut().pop_front()
    }

    /// Waits for an order, a question or the end of a job. Each of those polls the incarnation.
    pub(super) fn attention(&self) -> impl Future<Output = ()> {
        poll_fn(|_| if self.signals.attention.get() { Poll::Ready(()) } else { Poll::Pending })
    }

    #[inline]
    pub(super) fn restart_idle_timer(&mut self) {
        if let Some(idle) = &mut self.idle {
            idle.sleep.as_mut().reset(clock::later(clock::now(), idle.after).into());
            idle.armed = true;
        }
    }

    #[inline]
    pub(super) fn poll_idle_timer(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        let Some(idle) = self.idle.as_mut().filter(|idle| idle.armed) else { return Poll::Pending };
        ready!(idle.sleep.as_mut().poll(task));
        idle.armed = false;
        Poll::Ready(())
    }
}
