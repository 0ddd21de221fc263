//! The part of a bell where other threads say whom to wake.

use std::future::poll_fn;
use std::mem;
use std::task::{Poll, Waker};

use crate::sync::{AtomicBool, Mutex, Ordering, Sleeper};

#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Door {
    rung: AtomicBool,
    state: Mutex<State>,
}

/// Holds at most one sleeper per waiting future or cell, since each rings only once per wait.
#[derive(Default)]
#[repr(C)]
struct State {
    /// Kept here, so that a lone ring moves one cache line between the threads.
    first: Option<Sleeper>,
    attendant: Attendant,
    more: Vec<Sleeper>,
}

#[derive(Default)]
enum Attendant {
    #[default]
    Absent,
    Awake,
    Asleep(Waker),
}

impl Door {
    /// Has `sleeper` woken, and says whether the attendant was awake to do it.
    pub fn ring(&self, sleeper: Sleeper) -> bool {
        let mut state = self.state.lock();
        if matches!(state.attendant, Attendant::Absent) {
            drop(state);
            sleeper.wake();
            return false;
        }
        match state.first {
            None => state.first = Some(sleeper),
            Some(_) => state.more.push(sleeper),
        }
        self.rung.store(true, Ordering::Relaxed);
        let Attendant::Asleep(attendant) = mem::replace(&mut state.attendant, Attendant::Awake)
        else {
            return true;
        };
        drop(state);
        attendant.wake();
        false
    }

    /// A hint that [`Self::sleep`] would return at once.
    pub fn is_rung(&self) -> bool {
        self.rung.load(Ordering::Relaxed)
    }

    /// Wakes what was left at the door. `spare` is an empty buffer to swap in.
    pub fn answer(&self, spare: &mut Vec<Sleeper>) {
        let mut state = self.state.lock();
        self.rung.store(false, Ordering::Relaxed);
        let first = state.first.take();
        if !state.more.is_empty() {
            mem::swap(&mut state.more, spare);
        }
        drop(state);
        first.into_iter().chain(spare.drain(..)).for_each(Sleeper::wake);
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
