//! What outlives an incarnation, as the mailbox does: producers cannot be built again.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::Undelivered;
use crate::PriorityStream;

/// Only the actor's factory and its one running incarnation hold this.
pub(crate) type Shared<T> = Arc<Mutex<Kept<T>>>;

pub(crate) struct Kept<T> {
    pub stream: PriorityStream<T>,
    pub phase: Phase,
    /// Taken from a producer, and not yet accepted by the listener.
    pub in_hand: Option<T>,
    /// How many times the item in hand has been in a call that never returned.
    pub broken_calls: u32,
    pub delivered: u64,
    pub undelivered: Undelivered<T>,
    /// The job that is waiting for an item or for the next phase.
    pub waiter: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Running,
    /// Stopping, with another incarnation to follow.
    Pausing,
    /// Stopping for good.
    Closing,
}

impl<T> Kept<T> {
    pub fn wake(&mut self) {
        self.waiter.take().into_iter().for_each(Waker::wake);
    }

    /// Hands over all that is still held. Gives the items and the abandoned calls that there were.
    pub fn give_up(&mut self) -> (u64, usize) {
        const WHY: &str = "the scheduler stopped";
        let Self { stream, undelivered, in_hand, .. } = self;
        let before = undelivered.count();
        in_hand.take().into_iter().for_each(|item| undelivered.add(item, WHY));
        let abandoned = stream.abandon(|item| undelivered.add(item, WHY));
        if abandoned > 0 {
            tracing::warn!(abandoned, "a scheduler stopped with calls to its producers unanswered");
        }
        (undelivered.count() - before, abandoned)
    }
}

/// An actor that is cut off runs no hook.
impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// The next item, or `None` when the actor is stopping and has no more to deliver now.
pub(crate) fn next_item<T>(kept: &Shared<T>) -> impl Future<Output = Option<T>> {
    poll_fn(|task| {
        let mut kept = kept.lock();
        if kept.phase == Phase::Pausing {
            return Poll::Ready(None);
        }
        match kept.stream.poll_item(task) {
            // More producers may be added.
            Poll::Ready(None) if kept.phase == Phase::Running => {}
            Poll::Ready(item) => return Poll::Ready(item),
            Poll::Pending => {}
        }
        kept.waiter = Some(task.waker().clone());
        Poll::Pending
    })
}

/// Waits for a phase that `is_awaited` accepts.
pub(crate) fn phase<T>(
    kept: &Shared<T>,
    is_awaited: impl Fn(Phase) -> bool,
) -> impl Future<Output = ()> {
    poll_fn(move |task| {
        let mut kept = kept.lock();
        if is_awaited(kept.phase) {
            return Poll::Ready(());
        }
        kept.waiter = Some(task.waker().clone());
        Poll::Pending
    })
}
