//! Where the actor's items go: to a listener, or to a stream.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use callboard_runtime::{Backoff, Clock, Health, Listener, Outcome};
use futures_util::Stream;
use tokio::sync::{Notify, mpsc};
use tokio::task::coop;

use super::Undelivered;
use super::kept::{Phase, Shared, next_item, phase};

/// An item that has been in this many calls that panicked is given up, so that the rest can go.
const MOST_BROKEN_CALLS: u32 = 3;
const DROPPED: &str = "its stream was dropped";

/// Each incarnation has a clone.
pub(crate) trait Outlet<T>: Clone + Send + 'static {
    /// Delivers items. Gives the new health when that changes, and `None` when the actor can stop.
    async fn run(&mut self, kept: &Shared<T>) -> Option<Health>;
}

#[derive(Clone)]
struct ToListener<L> {
    listener: L,
    backoff: Backoff,
    failures: u32,
    wait: Option<Duration>,
}

pub(crate) fn to_listener<T: Clone>(
    listener: impl Listener<T> + Clone + Send,
    backoff: Backoff,
) -> impl Outlet<T> {
    ToListener { listener, backoff, failures: 0, wait: None }
}

impl<T: Clone, L: Listener<T> + Clone + Send> Outlet<T> for ToListener<L> {
    async fn run(&mut self, kept: &Shared<T>) -> Option<Health> {
        if let Some(wait) = self.wait.take() {
            tokio::select! {
                biased;
                () = phase(kept, |phase| phase == Phase::Pausing) => return None,
                () = Clock::default().sleep(wait) => {}
            }
        }
        loop {
            // A listener that never waits must not keep the thread from its other actors.
            coop::consume_budget().await;
            let held = kept.lock().in_hand.is_some();
            let fresh = if held { None } else { Some(next_item(kept).await?) };
            let Some(item) = lend(kept, fresh) else { continue };
            let outcome = self.listener.receive(item).await;
            let mut kept = kept.lock();
            kept.broken_calls -= 1;
            match outcome {
                Outcome::Done => (kept.in_hand, kept.delivered) = (None, kept.delivered + 1),
                Outcome::Reject(why) => {
                    let item = kept.in_hand.take()?;
                    kept.undelivered.add(item, &why);
                }
                Outcome::Retry(why) => return Some(self.failed(None, why)),
                Outcome::RetryAfter(wait, why) => return Some(self.failed(Some(wait), why)),
            }
            if std::mem::take(&mut self.failures) > 0 {
                return Some(Health::Good);
            }
        }
    }
}

impl<L> ToListener<L> {
    fn failed(&mut self, asked: Option<Duration>, why: String) -> Health {
        self.failures = self.failures.saturating_add(1);
        let wait = asked.unwrap_or_else(|| self.backoff.wait(self.failures));
        tracing::warn!(?wait, why, "a scheduler's listener failed, and will get the item again");
        self.wait = Some(wait.max(self.backoff.first()));
        Health::Degraded(why)
    }
}

/// A clone of the item in hand, unless that has just been given up.
fn lend<T: Clone>(kept: &Shared<T>, fresh: Option<T>) -> Option<T> {
    let mut kept = kept.lock();
    if fresh.is_some() {
        (kept.in_hand, kept.broken_calls) = (fresh, 0);
    } else if kept.broken_calls >= MOST_BROKEN_CALLS {
        let item = kept.in_hand.take()?;
        kept.undelivered.add(item, "the listener kept panicking");
    }
    // Counted as broken until it returns.
    kept.broken_calls += 1;
    kept.in_hand.clone()
}

#[derive(Default)]
struct Demand {
    wanted: AtomicBool,
    changed: Notify,
}

struct ToStream<T> {
    /// It holds one item, and at the stop whatever the producers had handed over.
    items: mpsc::UnboundedSender<Option<T>>,
    demand: Arc<Demand>,
}

impl<T> Clone for ToStream<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), demand: self.demand.clone() }
    }
}

pub(crate) fn to_stream<T: Send + 'static>(
    undelivered: Undelivered<T>,
) -> (impl Outlet<T>, Items<T>) {
    let ((sender, items), demand) = (mpsc::unbounded_channel(), Arc::<Demand>::default());
    (
        ToStream { items: sender, demand: demand.clone() },
        Items { items, demand, asked: false, undelivered },
    )
}

impl<T: Send + 'static> Outlet<T> for ToStream<T> {
    async fn run(&mut self, kept: &Shared<T>) -> Option<Health> {
        loop {
            while !self.demand.wanted.load(Ordering::Acquire) && kept.lock().phase == Phase::Running
            {
                tokio::select! {
                    () = phase(kept, |phase| phase != Phase::Running) => {}
                    () = self.demand.changed.notified() => {}
                }
            }
            let Some(item) = next_item(kept).await else { break };
            self.demand.wanted.store(false, Ordering::Release);
            match self.items.send(Some(item)) {
                Ok(()) => kept.lock().delivered += 1,
                Err(unsent) => kept.lock().undelivered.add(unsent.0?, DROPPED),
            }
            coop::consume_budget().await;
        }
        if kept.lock().phase == Phase::Closing {
            let _ = self.items.send(None);
        }
        None
    }
}

/// The items of a supervised scheduler. It ends once the actor has stopped, after every item that
/// had been taken from a producer. Dropping a `next()` loses nothing. Items that it is dropped with
/// go to [`on_undelivered`](crate::Scheduler::on_undelivered).
#[must_use = "the scheduler takes no item until this is polled"]
pub struct Items<T> {
    items: mpsc::UnboundedReceiver<Option<T>>,
    demand: Arc<Demand>,
    asked: bool,
    undelivered: Undelivered<T>,
}

impl<T> Stream for Items<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<T>> {
        if !std::mem::replace(&mut self.asked, true) {
            self.demand.wanted.store(true, Ordering::Release);
            self.demand.changed.notify_one();
        }
        let item = ready!(self.items.poll_recv(task)).flatten();
        self.asked = false;
        if item.is_none() {
            self.items.close();
        }
        Poll::Ready(item)
    }
}

impl<T> Drop for Items<T> {
    fn drop(&mut self) {
        self.demand.wanted.store(false, Ordering::Release);
        self.items.close();
        for item in std::iter::from_fn(|| self.items.try_recv().ok()).flatten() {
            self.undelivered.take_back(item, DROPPED);
        }
    }
}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}
