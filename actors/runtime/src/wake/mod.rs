//! Waking a cell without tokio's scheduler, and a task on another thread without a system call.
//!
//! tokio wakes another thread's task through its I/O driver or its shared queue, even if that
//! thread is awake. So each actor thread has a [`Bell`], and a task that attends it. Other threads
//! say there whom to wake, and pay for a real wake-up only when the attendant has gone to sleep. A
//! tokio worker on which many tasks make calls gets one too.

mod attendant;
mod bell;
mod caller;
mod door;
mod ready;
mod spin;

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

pub(crate) use bell::{Bell, Lease};
pub(crate) use caller::await_answer;
pub(crate) use ready::{CellWaker, Seat, next_ready};

static ACTOR_BELLS: bell::Pool = bell::Pool::new();

thread_local! {
    /// Set on actor threads.
    static BELL: Cell<Option<&'static Bell>> = const { Cell::new(None) };
    /// The cell that is being polled, and what identifies its waker.
    static POLLED: Cell<Option<(Seat, *const ())>> = const { Cell::new(None) };
    /// Counts the tree's steps on this thread.
    static POLLS: Cell<u64> = const { Cell::new(0) };
}

#[cfg(feature = "testkit")]
pub(crate) fn polls() -> u64 {
    POLLS.get()
}

/// Lets the test kit see that the tree is still busy.
#[inline]
pub(crate) fn note_work() {
    POLLS.set(POLLS.get() + 1);
}

#[inline]
pub(crate) fn on_actor_thread() -> bool {
    BELL.get().is_some()
}

/// A bell for a new actor thread.
pub(crate) fn lease_bell() -> Lease {
    ACTOR_BELLS.lease()
}

/// Makes this an actor thread until the future is dropped. Poll it before any cell.
pub(crate) async fn attend(lease: Lease) {
    struct Installed(Lease);

    impl Drop for Installed {
        fn drop(&mut self) {
            BELL.set(None);
        }
    }

    let installed = Installed(lease);
    BELL.set(Some(installed.0.bell));
    attendant::attend(installed.0.bell).await;
}

/// Something to wake, once on its own thread.
#[derive(Clone)]
pub(crate) enum Sleeper {
    Cell(Seat),
    Task(Waker),
}

impl Sleeper {
    #[inline(always)]
    pub fn wake(self) {
        match self {
            Self::Cell(seat) => ready::schedule(seat),
            Self::Task(waker) => waker.wake(),
        }
    }
}

impl Bell {
    /// Wakes `sleeper`, and says whether its thread is another one, and awake.
    #[inline(always)]
    fn wake(&self, sleeper: Sleeper) -> bool {
        if BELL.get().is_some_and(|own| ptr::eq(own, self)) {
            sleeper.wake();
            return false;
        }
        self.door.ring(sleeper)
    }

    /// Wakes those that other threads have asked for, without waiting for the attendant's turn.
    pub fn answer(&self) {
        if self.door.is_rung() {
            self.door.answer(&mut Vec::new());
        }
    }
}

/// What a waker would wake, and the quickest way to that.
#[derive(Clone)]
pub(crate) struct Wakeup {
    sleeper: Sleeper,
    bell: Option<&'static Bell>,
}

impl Wakeup {
    #[inline(always)]
    pub fn new(waker: &Waker) -> Self {
        match (BELL.get(), POLLED.get()) {
            (bell, Some((seat, own))) if own == waker.data() => {
                Self { sleeper: Sleeper::Cell(seat), bell }
            }
            // It may be a `block_on`'s, which would keep the attendant from running.
            (Some(_), _) => Self { sleeper: Sleeper::Task(waker.clone()), bell: None },
            (None, _) => {
                Self { sleeper: Sleeper::Task(waker.clone()), bell: caller::bell_for(waker) }
            }
        }
    }

    #[inline(always)]
    pub fn register(slot: &mut Option<Self>, waker: &Waker) {
        match slot {
            Some(known) => known.update(waker),
            None => *slot = Some(Self::new(waker)),
        }
    }

    #[inline(always)]
    pub fn update(&mut self, waker: &Waker) {
        if !matches!(&self.sleeper, Sleeper::Task(known) if known.will_wake(waker)) {
            *self = Self::new(waker);
        }
    }

    /// Returns whether the sleeper's thread is known to be another one, and awake.
    #[inline(always)]
    pub fn wake(self) -> bool {
        let Some(bell) = self.bell else {
            self.sleeper.wake();
            return false;
        };
        bell.wake(self.sleeper)
    }
}

/// One poll of a cell.
pub(crate) struct Turn(&'static Bell);

impl Turn {
    /// `actor` is the address of its vitals.
    #[inline]
    pub fn begin(bell: &'static Bell, seat: Seat, waker: &Waker, actor: usize) -> Self {
        POLLED.set(Some((seat, waker.data())));
        add(&bell.activity.turns, 1);
        bell.activity.actor.store(actor, Ordering::Relaxed);
        Self(bell)
    }
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        self.0.activity.actor.store(0, Ordering::Relaxed);
        POLLED.set(None);
    }
}

#[inline]
pub(crate) fn note_messages(count: usize) {
    if let Some(bell) = BELL.get() {
        add(&bell.activity.messages, count as u64);
    }
}

/// Adds to a counter that only this thread writes.
#[inline]
fn add(counter: &AtomicU64, count: u64) {
    counter.store(counter.load(Ordering::Relaxed) + count, Ordering::Relaxed);
}
