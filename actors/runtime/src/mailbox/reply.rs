//! The slot through which one answer reaches one caller.

use std::fmt;
use std::task::{Poll, Waker};

use crate::sync::{Arc, AtomicBool, Mutex, Ordering, Wakeup};

/// The way back to a caller. It can be kept, or passed to another actor, and answered later.
///
/// Dropping it unanswered gives the caller an error. Answering needs no mailbox room.
pub struct Reply<T>(Option<Arc<Slot<T>>>);

/// The caller's end of a [`Reply`].
pub(crate) struct Answer<T>(Arc<Slot<T>>);

/// Why no value came.
#[derive(Debug, PartialEq)]
pub(crate) enum Dropped {
    Calmly,
    InPanic,
}

struct Slot<T> {
    /// Lets a spinning caller watch for the answer without taking the lock.
    filled: AtomicBool,
    state: Mutex<State<T>>,
}

struct State<T> {
    outcome: Option<Result<T, Dropped>>,
    caller: Option<Wakeup>,
}

impl<T> Reply<T> {
    /// A reply that nobody waits for, as in a one-way message.
    pub const fn none() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn pair() -> (Self, Answer<T>) {
        let slot = Arc::new(Slot {
            filled: AtomicBool::new(false),
            state: Mutex::new(State { outcome: None, caller: None }),
        });
        (Self(Some(slot.clone())), Answer(slot))
    }

    /// Answers the caller. If nobody is waiting, `value` is dropped.
    #[inline]
    pub fn send(mut self, value: T) {
        let slot = self.0.take();
        // It is empty now, and a one-way message should not pay for a call of its destructor.
        std::mem::forget(self);
        if let Some(slot) = slot {
            Slot::answer(slot, value);
        }
    }

    /// Whether a caller is still waiting for this answer.
    pub fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|slot| Arc::strong_count(slot) > 1)
    }
}

impl<T> Drop for Reply<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.0.take() {
            slot.leave_unanswered();
        }
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("awaited", &self.is_awaited()).finish()
    }
}

impl<T> Slot<T> {
    /// Kept out of line, so that the loop that handles one-way messages stays small.
    #[inline(never)]
    fn answer(slot: Arc<Self>, value: T) {
        slot.fill(Ok(value));
    }

    #[cold]
    fn leave_unanswered(&self) {
        self.fill(Err(if std::thread::panicking() { Dropped::InPanic } else { Dropped::Calmly }));
    }

    #[inline(always)]
    fn fill(&self, outcome: Result<T, Dropped>) {
        let mut state = self.state.lock();
        state.outcome = Some(outcome);
        let caller = state.caller.take();
        drop(state);
        self.filled.store(true, Ordering::Relaxed);
        if let Some(caller) = caller {
            caller.wake();
        }
    }
}

impl<T> Answer<T> {
    /// A hint that [`Self::poll`] is ready.
    #[inline]
    pub fn is_filled(&self) -> bool {
        self.0.filled.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn poll(&self, waker: &Waker) -> Poll<Result<T, Dropped>> {
        let mut state = self.0.state.lock();
        if let Some(outcome) = state.outcome.take() {
            return Poll::Ready(outcome);
        }
        Wakeup::register(&mut state.caller, waker);
        Poll::Pending
    }
}
