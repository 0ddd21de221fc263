//! The futures, timers and streams that one incarnation owns.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{self, Poll, Waker};

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tracing::{Instrument, Span};

use super::Context;
use crate::Actor;

/// What to do with the actor once a job has finished.
pub(super) type Step<A> =
    Box<dyn for<'a> FnOnce(&'a mut A, &'a mut Context<A>) -> LocalBoxFuture<'a, ()>>;

/// Gives `None` if it was cancelled.
type Job<A> = LocalBoxFuture<'static, Option<(Task, Step<A>)>>;

/// A piece of background work, a timer or a stream. Dropping this leaves it running.
#[derive(Clone)]
pub struct Task(Rc<Cancel>);

#[derive(Default)]
struct Cancel {
    cancelled: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

impl Task {
    pub(super) fn new() -> Self {
        Self(Rc::default())
    }

    /// Drops the work. Its closure will not run again, even if it is already due.
    pub fn cancel(&self) {
        self.0.cancelled.set(true);
        if let Some(waker) = self.0.waker.take() {
            waker.wake();
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum AtStop {
    Awaited,
    Dropped,
}

pub(super) struct Background<A: Actor> {
    /// Made on first use, as most actors have none.
    jobs: RefCell<Option<Box<Jobs<A>>>>,
    /// A job has been added and not yet polled.
    fresh: Cell<bool>,
    timers_ended: Cell<bool>,
}

struct Jobs<A: Actor> {
    awaited: FuturesUnordered<Job<A>>,
    timers: FuturesUnordered<Job<A>>,
    finished: VecDeque<(Task, Step<A>)>,
}

impl<A: Actor> Background<A> {
    pub fn new() -> Self {
        Self { jobs: RefCell::new(None), fresh: Cell::new(false), timers_ended: Cell::new(false) }
    }

    /// Runs `work`, and then `then` on the actor, unless `task` is cancelled first.
    pub fn add<T: 'static>(
        &self,
        task: Task,
        at_stop: AtStop,
        span: Span,
        work: impl Future<Output = T> + 'static,
        then: impl AsyncFnOnce(&mut A, T, &mut Context<A>) + 'static,
    ) {
        let job = Box::pin(async move {
            let mut work = pin!(work.instrument(span.clone()));
            let output = poll_fn(|polled| {
                if task.0.cancelled.get() {
                    return Poll::Ready(None);
                }
                task.0.waker.set(Some(polled.waker().clone()));
                work.as_mut().poll(polled).map(Some)
            });
            let output = output.await?;
            let step: Step<A> =
                Box::new(|actor, cx| Box::pin(then(actor, output, cx).instrument(span)));
            Some((task, step))
        });
        let mut jobs = self.jobs.borrow_mut();
        let jobs = jobs.get_or_insert_with(|| {
            let (awaited, timers, finished) = Default::default();
            Box::new(Jobs { awaited, timers, finished })
        });
        match at_stop {
            AtStop::Awaited => jobs.awaited.push(job),
            AtStop::Dropped if self.timers_ended.get() => {}
            AtStop::Dropped => jobs.timers.push(job),
        }
        self.fresh.set(true);
    }

    /// Polls `life` and the jobs together, so that jobs go on while a handler waits.
    #[inline]
    pub fn poll_beside<F: Future>(
        &self,
        life: Pin<&mut F>,
        attention: &Cell<bool>,
        task: &mut task::Context<'_>,
    ) -> Poll<F::Output> {
        if self.poll(task) {
            attention.set(true);
        }
        let polled = life.poll(task);
        if polled.is_pending() && self.fresh.get() && self.poll(task) {
            attention.set(true);
            task.waker().wake_by_ref();
        }
        polled
    }

    /// Returns whether any job ended.
    #[inline(always)]
    fn poll(&self, task: &mut task::Context<'_>) -> bool {
        self.jobs.borrow_mut().as_deref_mut().is_some_and(|jobs| self.poll_jobs(jobs, task))
    }

    fn poll_jobs(&self, jobs: &mut Jobs<A>, task: &mut task::Context<'_>) -> bool {
        let Jobs { awaited, timers, finished } = jobs;
        self.fresh.set(false);
        let mut ended = false;
        for set in [awaited, timers].into_iter().filter(|set| !set.is_empty()) {
            while let Poll::Ready(Some(step)) = set.poll_next_unpin(task) {
                finished.extend(step);
                ended = true;
            }
        }
        ended
    }

    /// Jobs that are running or whose step has not been taken.
    pub fn len(&self) -> usize {
        let jobs = self.jobs.borrow();
        jobs.as_ref().map_or(0, |jobs| jobs.awaited.len() + jobs.timers.len() + jobs.finished.len())
    }

    pub fn timers(&self) -> usize {
        self.jobs.borrow().as_ref().map_or(0, |jobs| jobs.timers.len())
    }

    pub fn finished(&self) -> usize {
        self.jobs.borrow().as_ref().map_or(0, |jobs| jobs.finished.len())
    }

    /// Takes one finished job. It has no step if it was cancelled after finishing.
    pub fn next_step(&self) -> Option<Step<A>> {
        let (task, step) = self.jobs.borrow_mut().as_mut()?.finished.pop_front()?;
        (!task.0.cancelled.get()).then_some(step)
    }

    pub fn end_timers(&self) {
        self.timers_ended.set(true);
        if let Some(jobs) = &mut *self.jobs.borrow_mut() {
            jobs.timers.clear();
        }
    }

    pub fn clear(&self) {
        self.jobs.take();
    }
}
