//! What other threads can reach of a thread that has an attendant.

use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::door::Door;

#[derive(Default)]
pub(crate) struct Bell {
    pub(super) door: Door,
    pub activity: Activity,
}

/// What an actor thread is doing, written only by the thread itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Activity {
    /// How many times a cell has been polled.
    pub turns: AtomicU64,
    pub messages: AtomicU64,
    /// The address of the vitals of the actor being polled, or 0.
    pub actor: AtomicUsize,
}

/// Bells are reused and never freed, so that a wake-up needs no reference count. A late ring of a
/// reused bell is harmless: its new attendant wakes the task like any other.
pub(super) struct Pool(Mutex<Vec<&'static Bell>>);

pub(crate) struct Lease {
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
