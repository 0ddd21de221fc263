//! The part of a bell where other threads leave wakers.

use std::future::poll_fn;
use std::mem;
use std::task::{Poll, Waker};

use crate::sync::{AtomicBool, Mutex, Ordering};

#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Door {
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

impl Door {
    /// Has `waker` woken, and says whether the attendant was awake to do it.
    pub fn ring(&self, waker: Waker) -> bool {
        let mut state = self.state.lock();
        let to_wake = if matches!(state.attendant, Attendant::Absent) {
            Some(waker)
        } else {
            match state.first {
                None => state.first = Some(waker),
                Some(_) => state.more.push(waker),
            }
            self.rung.store(true, Ordering::Relaxed);
            match mem::replace(&mut state.attendant, Attendant::Awake) {
                Attendant::Asleep(attendant) => Some(attendant),
                _ => None,
            }
        };
        drop(state);
        to_wake.map(Waker::wake).is_none()
    }

    /// A hint that [`Self::sleep`] would return at once.
    pub fn is_rung(&self) -> bool {
        self.rung.load(Ordering::Relaxed)
    }

    /// Wakes what was left at the door. `spare` is an empty buffer to swap in.
    pub fn answer(&self, spare: &mut Vec<Waker>) {
        let mut state = self.state.lock();
        self.rung.store(false, Ordering::Relaxed);
        let first = state.first.take();
        if !state.more.is_empty() {
            mem::swap(&mut state.more, spare);
        }
        drop(state);
        first.into_iter().chain(spare.drain(..)).for_each(Waker::wake);
    }

    /// Waits until the door is rung. Whoever calls this is its attendant from then on.
    pub async fn sleep(&self) {
        poll_fn(|task| {
            let mut state = self.state.lock();
            if state.first.is_some() {
                return Poll::Ready(());
            }
            state.attendant = Attendant::Asleep(task.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Has those who ring from now on do their own waking.
    pub fn leave(&self) {
        self.state.lock().attendant = Attendant::Absent;
        self.answer(&mut Vec::new());
    }
}
