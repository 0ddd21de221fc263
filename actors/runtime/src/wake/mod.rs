//! Waking a task on another thread without a system call.
//!
//! tokio wakes another thread's task through its I/O driver or its shared queue, even if that
//! thread is awake. So each actor thread has a [`Bell`], and a task that attends it. Other threads
//! leave wakers there, and pay for a real wake-up only when the attendant has gone to sleep. A
//! tokio worker on which many tasks make calls gets one too.

mod attendant;
mod bell;
mod caller;
mod door;
mod spin;

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

pub(crate) use bell::Bell;
use bell::{Lease, Pool};
pub(crate) use caller::await_answer;

use crate::member::Vitals;

static ACTOR_BELLS: Pool = Pool::new();

thread_local! {
    /// Set on actor threads.
    static BELL: Cell<Option<&'static Bell>> = const { Cell::new(None) };
    /// Identifies the task of the actor that is being polled.
    static ACTOR_TASK: Cell<*const ()> = const { Cell::new(ptr::null()) };
    /// Counts the tree's steps on a thread without a bell, which is the test kit's.
    static POLLS: Cell<u64> = const { Cell::new(0) };
}

#[cfg(feature = "testkit")]
pub(crate) fn polls() -> u64 {
    POLLS.get()
}

/// Lets the test kit see that the tree is still busy, though no actor is being polled.
#[inline]
pub(crate) fn note_work() {
    POLLS.set(POLLS.get() + 1);
}

#[inline]
pub(crate) fn on_actor_thread() -> bool {
    BELL.get().is_some()
}

/// A bell for a new actor thread, and the task that the thread must run to attend it.
pub(crate) fn new_actor_bell() -> (&'static Bell, impl Future<Output = ()> + Send) {
    struct Installed(Lease);

    impl Drop for Installed {
        fn drop(&mut self) {
            BELL.set(None);
        }
    }

    let lease = ACTOR_BELLS.lease();
    (lease.bell, async {
        let installed = Installed(lease);
        BELL.set(Some(installed.0.bell));
        attendant::attend(installed.0.bell).await;
    })
}

/// A waker, and the quickest way to it.
pub(crate) struct Wakeup {
    waker: Waker,
    bell: Option<&'static Bell>,
}

impl Wakeup {
    #[inline(always)]
    pub fn new(waker: &Waker) -> Self {
        let bell = match BELL.get() {
            // Any other waker may be a `block_on`'s, which would keep the attendant from running.
            Some(bell) => (ACTOR_TASK.get() == waker.data()).then_some(bell),
            None => caller::bell_for(waker),
        };
        Self { waker: waker.clone(), bell }
    }

    #[inline(always)]
    pub fn register(slot: &mut Option<Self>, waker: &Waker) {
        if !slot.as_ref().is_some_and(|known| known.waker.will_wake(waker)) {
            *slot = Some(Self::new(waker));
        }
    }

    /// Returns whether the task's thread is known to be another one, and awake.
    #[inline(always)]
    pub fn wake(self) -> bool {
        match self.bell {
            Some(bell) if !BELL.get().is_some_and(|own| ptr::eq(own, bell)) => {
                bell.door.ring(self.waker)
            }
            _ => {
                self.waker.wake();
                false
            }
        }
    }
}

/// One poll of an actor.
pub(crate) struct Turn(Option<&'static Bell>);

impl Turn {
    #[inline]
    pub fn begin(actor: &Vitals, task: &Waker) -> Self {
        let bell = BELL.get();
        if let Some(Bell { activity, .. }) = bell {
            ACTOR_TASK.set(task.data());
            add(&activity.turns, 1);
            activity.actor.store(ptr::from_ref(actor).addr(), Ordering::Relaxed);
        } else {
            note_work();
        }
        Self(bell)
    }
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        if let Some(bell) = self.0 {
            bell.activity.actor.store(0, Ordering::Relaxed);
            ACTOR_TASK.set(ptr::null());
        }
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
