//! Waking an actor from another thread without a system call.
//!
//! tokio wakes another thread's task through its I/O driver, even if that thread is awake. So each
//! actor thread has a [`Bell`], and a task that attends it. Other threads leave wakers there, and
//! pay for a real wake-up only when the attendant has gone to sleep.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::Instant;
use std::{mem, ptr};

use parking_lot::Mutex;

use crate::spin::{self, Odds};

/// How many rounds the attendant stays up for while the thread is busy with its own work.
const BUSY_ROUNDS: u32 = 16;

/// Bells are reused and never freed, so that a wake-up needs no reference count. A late ring of a
/// reused bell is harmless: its new attendant wakes the task like any other.
static SPARE_BELLS: Mutex<Vec<&'static Bell>> = Mutex::new(Vec::new());

thread_local! {
    static BELL: Cell<Option<&'static Bell>> = const { Cell::new(None) };
    /// Identifies the task of the actor that is being polled.
    static ACTOR_TASK: Cell<*const ()> = const { Cell::new(ptr::null()) };
    /// Counts turns on a thread without a bell, which is the test kit's.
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

/// A waker, and the quickest way to it.
pub(crate) struct Wakeup {
    waker: Waker,
    bell: Option<&'static Bell>,
}

impl Wakeup {
    #[inline]
    pub fn new(waker: &Waker) -> Self {
        // Any other waker may belong to a `block_on`, which would keep the attendant from running.
        let bell = BELL.get().filter(|_| ACTOR_TASK.get() == waker.data());
        Self { waker: waker.clone(), bell }
    }

    #[inline]
    pub fn register(slot: &mut Option<Self>, waker: &Waker) {
        if !slot.as_ref().is_some_and(|known| known.waker.will_wake(waker)) {
            *slot = Some(Self::new(waker));
        }
    }

    /// Returns whether the task's thread is known to be another one, and awake.
    #[inline]
    pub fn wake(self) -> bool {
        match self.bell {
            Some(bell) if !BELL.get().is_some_and(|own| ptr::eq(own, bell)) => {
                bell.ring(self.waker)
            }
            _ => {
                self.waker.wake();
                false
            }
        }
    }
}

#[inline]
pub(crate) fn on_actor_thread() -> bool {
    BELL.get().is_some()
}

#[derive(Default)]
pub(crate) struct Bell {
    door: Door,
    pub activity: Activity,
}

#[derive(Default)]
#[repr(align(128))]
struct Door {
    rung: AtomicBool,
    /// Holds at most one waker per waiting future, since each is taken from its slot to ring.
    state: Mutex<(Vec<Waker>, Attendant)>,
}

#[derive(Default)]
enum Attendant {
    #[default]
    Absent,
    Awake,
    Asleep(Waker),
}

/// What the thread is doing, written only by the thread itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Activity {
    /// How many times an actor has been polled.
    pub turns: AtomicU64,
    /// The address of the vitals of the actor being polled, or 0.
    pub actor: AtomicUsize,
}

/// Runs one poll of the actor whose vitals are at `actor`.
#[inline]
pub(crate) fn turn<T>(actor: usize, task: *const (), poll: impl FnOnce() -> T) -> T {
    let Some(Bell { activity, .. }) = BELL.get() else {
        note_work();
        return poll();
    };
    ACTOR_TASK.set(task);
    activity.turns.store(activity.turns.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    activity.actor.store(actor, Ordering::Relaxed);
    let output = poll();
    activity.actor.store(0, Ordering::Relaxed);
    ACTOR_TASK.set(ptr::null());
    output
}

impl Bell {
    /// A bell for a new thread, which must [`attend`](Self::attend) it.
    pub fn take() -> &'static Self {
        SPARE_BELLS.lock().pop().unwrap_or_else(|| Box::leak(Box::default()))
    }

    fn ring(&self, waker: Waker) -> bool {
        let mut state = self.door.state.lock();
        let (wakers, attendant) = &mut *state;
        let to_wake = if matches!(attendant, Attendant::Absent) {
            Some(waker)
        } else {
            wakers.push(waker);
            self.door.rung.store(true, Ordering::Relaxed);
            match mem::replace(attendant, Attendant::Awake) {
                Attendant::Asleep(attendant) => Some(attendant),
                _ => None,
            }
        };
        drop(state);
        to_wake.map(Waker::wake).is_none()
    }

    fn is_rung(&self) -> bool {
        self.door.rung.load(Ordering::Relaxed)
    }

    /// Wakes what was left at the bell. `spare` is an empty buffer to swap in.
    fn answer(&self, spare: &mut Vec<Waker>) {
        let mut state = self.door.state.lock();
        self.door.rung.store(false, Ordering::Relaxed);
        mem::swap(&mut state.0, spare);
        drop(state);
        spare.drain(..).for_each(Waker::wake);
    }

    /// Waits until the bell is rung.
    async fn sleep(&self) {
        poll_fn(|task| {
            let mut state = self.door.state.lock();
            if !state.0.is_empty() {
                return Poll::Ready(());
            }
            state.1 = Attendant::Asleep(task.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Stays awake for the next ring while the thread is busy, and then, if `spin`, a little
    /// longer. Gives the time at which the thread ran out of work, unless it was rung first.
    async fn stay_up(&self, spin: bool) -> Result<(), Option<Instant>> {
        let (mut busy_rounds, mut idle_since) = (0, None);
        loop {
            let turns = self.activity.turns.load(Ordering::Relaxed);
            next_round().await;
            if self.is_rung() {
                return Ok(());
            }
            if self.activity.turns.load(Ordering::Relaxed) != turns {
                busy_rounds += 1;
                if busy_rounds == BUSY_ROUNDS {
                    return Err(None);
                }
            } else if spin && spin::briefly(|| self.is_rung()) {
                return Ok(());
            } else {
                let since = *idle_since.get_or_insert_with(Instant::now);
                if !spin || since.elapsed() > spin::ACTOR_LIMIT {
                    return Err(Some(since));
                }
            }
        }
    }

    /// Serves the bell on this thread until the thread ends.
    pub async fn attend(&'static self) {
        BELL.set(Some(self));
        let _leave = Leave(self);
        let (mut spare, mut odds, mut hot) = (Vec::new(), Odds::EVEN, false);
        self.sleep().await;
        loop {
            self.answer(&mut spare);
            let spin = hot && odds.worth_trying();
            match self.stay_up(spin).await {
                Ok(()) if spin => odds.won(),
                Ok(()) => {}
                Err(idle_since) => {
                    if spin && idle_since.is_some() {
                        odds.lost();
                    }
                    self.sleep().await;
                    // Spin next time only if spinning would have caught this ring.
                    hot = idle_since.is_some_and(|since| since.elapsed() < spin::ACTOR_LIMIT);
                }
            }
        }
    }
}

/// Lets every other ready task of this thread run once.
async fn next_round() {
    let mut waited = false;
    poll_fn(|task| {
        if mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

struct Leave(&'static Bell);

impl Drop for Leave {
    fn drop(&mut self) {
        BELL.set(None);
        self.0.door.state.lock().1 = Attendant::Absent;
        self.0.answer(&mut Vec::new());
        SPARE_BELLS.lock().push(self.0);
    }
}
