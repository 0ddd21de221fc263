//! The place where other threads leave wakers.

use std::future::poll_fn;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Bell {
    door: Door,
    pub activity: Activity,
}

#[derive(Default)]
#[repr(C, align(128))]
struct Door {
    rung: AtomicBool,
    state: Mutex<State>,
}

/// Holds at most one waker per waiting future, since each is taken from its slot to ring.
#[derive(Default)]
#[repr(C)]
struct State {
    /// Kept here, so that a lone ring moves one cache line between the threads.
    first: Option<Waker>,
    attendant: Attendant,
    more: Vec<Waker>,
}

#[derive(Default)]
enum Attendant {
    #[default]
    Absent,
    Awake,
    Asleep(Waker),
}

/// What an actor thread is doing, written only by the thread itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Activity {
    /// How many times an actor has been polled.
    pub turns: AtomicU64,
    pub messages: AtomicU64,
    /// The address of the vitals of the actor being polled, or 0.
    pub actor: AtomicUsize,
}

impl Bell {
    /// Has `waker` woken, and says whether the attendant was awake to do it.
    pub(super) fn ring(&self, waker: Waker) -> bool {
        let mut state = self.door.state.lock();
        let to_wake = if matches!(state.attendant, Attendant::Absent) {
            Some(waker)
        } else {
            match state.first {
                None => state.first = Some(waker),
                Some(_) => state.more.push(waker),
            }
            self.door.rung.store(true, Ordering::Relaxed);
            match mem::replace(&mut state.attendant, Attendant::Awake) {
                Attendant::Asleep(attendant) => Some(attendant),
                _ => None,
            }
        };
        drop(state);
        to_wake.map(Waker::wake).is_none()
    }

    /// A hint that [`Self::sleep`] would return at once.
    pub(super) fn is_rung(&self) -> bool {
        self.door.rung.load(Ordering::Relaxed)
    }

    /// Wakes what was left at the bell. `spare` is an empty buffer to swap in.
    pub(super) fn answer(&self, spare: &mut Vec<Waker>) {
        let mut state = self.door.state.lock();
        self.door.rung.store(false, Ordering::Relaxed);
        let first = state.first.take();
        if !state.more.is_empty() {
            mem::swap(&mut state.more, spare);
        }
        drop(state);
        first.into_iter().chain(spare.drain(..)).for_each(Waker::wake);
    }

    /// Waits until the bell is rung. Whoever calls this is its attendant from then on.
    pub(super) async fn sleep(&self) {
        poll_fn(|task| {
            let mut state = self.door.state.lock();
            if state.first.is_some() {
                return Poll::Ready(());
            }
            state.attendant = Attendant::Asleep(task.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Has those who ring from now on do their own waking.
    pub(super) fn leave(&self) {
        self.door.state.lock().attendant = Attendant::Absent;
        self.answer(&mut Vec::new());
    }
}

/// Bells are reused and never freed, so that a wake-up needs no reference count. A late ring of a
/// reused bell is harmless: its new attendant wakes the task like any other.
pub(super) struct Pool(Mutex<Vec<&'static Bell>>);

pub(super) struct Lease {
    pub bell: &'static Bell,
    pool: &'static Pool,
}

impl Pool {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn lease(&'static self) -> Lease {
        Lease { bell: self.0.lock().pop().unwrap_or_else(|| Box::leak(Box::default())), pool: self }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.0.lock().push(self.bell);
    }
}
