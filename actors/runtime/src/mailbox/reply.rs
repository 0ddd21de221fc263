//! The slot through which one answer reaches one caller.

use std::task::{Poll, Waker};
use std::{fmt, mem};

use crate::CallError;
use crate::sync::{Arc, Mutex, Wakeup};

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
    Failed(Box<CallError>),
}

struct Slot<T> {
    state: Mutex<State<T>>,
}

struct State<T> {
    stage: Stage<T>,
    caller: Option<Wakeup>,
}

enum Stage<T> {
    Empty,
    /// Watchers wait in the answer's place, so that they cost other calls nothing.
    Watched(Box<Watchers<T>>),
    Filled(Result<T, Dropped>),
}

struct Watchers<T> {
    all: Vec<Watcher<T>>,
    one_way: bool,
}

type Watcher<T> = Box<dyn FnOnce(&Result<T, Dropped>) + Send>;

impl<T> Reply<T> {
    /// A reply that nobody waits for, as in a one-way message.
    pub const fn none() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn pair() -> (Self, Answer<T>) {
        let slot =
            Arc::new(Slot { state: Mutex::new(State { stage: Stage::Empty, caller: None }) });
        (Self(Some(slot.clone())), Answer(slot))
    }

    /// Answers the caller. If nobody is waiting, `value` is dropped.
    #[inline]
    pub fn send(mut self, value: T) {
        let slot = self.0.take();
        // It is empty now, and a one-way message should not pay for a call of its destructor.
        mem::forget(self);
        if let Some(slot) = slot {
            Slot::answer(slot, value);
        }
    }

    /// Gives the caller `error` instead of an answer. A component that stands between a caller and
    /// a service uses this; a service answers with a `Result`.
    pub fn fail(mut self, error: CallError) {
        if let Some(slot) = self.0.take() {
            slot.fill(Err(Dropped::Failed(Box::new(error))));
        }
    }

    /// Whether nobody ever waited for this answer.
    pub fn is_one_way(&self) -> bool {
        self.0.as_ref().is_none_or(|slot| {
            !self.is_awaited()
                && matches!(&slot.state.lock().stage, Stage::Watched(watchers) if watchers.one_way)
        })
    }

    pub(crate) fn add_watcher(
        &mut self,
        watcher: impl FnOnce(&Result<T, Dropped>) + Send + 'static,
    ) {
        let one_way = self.0.is_none();
        if one_way {
            *self = Self::pair().0;
        }
        let Some(slot) = &self.0 else { return };
        match &mut slot.state.lock().stage {
            Stage::Watched(watchers) => watchers.all.push(Box::new(watcher)),
            stage => {
                *stage =
                    Stage::Watched(Box::new(Watchers { all: vec![Box::new(watcher)], one_way }));
            }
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

    #[cold]
    fn tell_watchers(&self, outcome: &Result<T, Dropped>) {
        let stage = mem::replace(&mut self.state.lock().stage, Stage::Empty);
        if let Stage::Watched(watchers) = stage {
            watchers.all.into_iter().rev().for_each(|watcher| watcher(outcome));
        }
    }

    #[inline(always)]
    fn fill(&self, outcome: Result<T, Dropped>) {
        let mut state = self.state.lock();
        if !matches!(state.stage, Stage::Empty) {
            drop(state);
            self.tell_watchers(&outcome);
            state = self.state.lock();
        }
        // What it replaces is `Empty`, which needs no destructor.
        mem::forget(mem::replace(&mut state.stage, Stage::Filled(outcome)));
        let caller = state.caller.take();
        drop(state);
        if let Some(caller) = caller {
            caller.wake();
        }
    }
}

impl<T> Answer<T> {
    /// A hint that [`Self::poll`] is ready. It comes only once the other thread has let go of the
    /// slot, so that the two do not fight over its cache line.
    #[inline]
    pub fn is_filled(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    #[inline(always)]
    pub fn poll(&self, waker: &Waker) -> Poll<Result<T, Dropped>> {
        let mut state = self.0.state.lock();
        if matches!(state.stage, Stage::Filled(_))
            && let Stage::Filled(outcome) = mem::replace(&mut state.stage, Stage::Empty)
        {
            return Poll::Ready(outcome);
        }
        Wakeup::register(&mut state.caller, waker);
        Poll::Pending
    }
}
