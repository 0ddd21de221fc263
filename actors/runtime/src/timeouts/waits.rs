//! A set of waits. Adding and removing one costs the same however many there are.

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use slab::Slab;

use crate::wake::Wakeup;
use crate::{DeadlineId, Deadlines, clock};

pub(super) struct Waits {
    all: Slab<Wait>,
    /// Those whose limit has yet to be made a deadline.
    fresh: Vec<(usize, Duration)>,
    dated: Deadlines<usize>,
}

struct Wait {
    waker: Wakeup,
    due: Due,
}

#[derive(Clone, Copy, PartialEq)]
enum Due {
    Never,
    /// With its place in `fresh`.
    Fresh(usize),
    Dated(DeadlineId),
    Passed,
}

impl Waits {
    pub const fn new() -> Self {
        Self { all: Slab::new(), fresh: Vec::new(), dated: Deadlines::new() }
    }

    #[inline]
    pub fn insert(&mut self, waker: Wakeup, limit: Option<Duration>) -> usize {
        let due = limit.map_or(Due::Never, |_| Due::Fresh(self.fresh.len()));
        let key = self.all.insert(Wait { waker, due });
        if let Some(limit) = limit {
            self.fresh.push((key, limit));
        }
        key
    }

    #[inline]
    pub fn remove(&mut self, key: usize) -> Wakeup {
        let Wait { waker, due } = self.all.remove(key);
        match due {
            Due::Fresh(place) => {
                self.fresh.swap_remove(place);
                if let Some((moved, _)) = self.fresh.get(place) {
                    self.all[*moved].due = due;
                }
            }
            Due::Dated(id) => _ = self.dated.cancel(id),
            Due::Never | Due::Passed => {}
        }
        waker
    }

    /// Dates the fresh waits, and adds those that are over to `to_wake`.
    pub fn sweep(&mut self, to_wake: &mut Vec<Wakeup>) {
        if self.all.is_empty() {
            return *self = Self::new();
        }
        // Read under the lock, so that it is no earlier than the start of any wait here.
        let now = clock::now();
        for (key, limit) in self.fresh.drain(..) {
            self.all[key].due = Due::Dated(self.dated.insert(clock::later(now, limit), key));
        }
        while let Some(key) = self.dated.pop(now) {
            self.all[key].due = Due::Passed;
            to_wake.push(self.all[key].waker.clone());
        }
    }

    /// Whether the wait is over. If not, `waker` is the one to wake when it is.
    pub fn poll(&mut self, key: usize, waker: &Waker) -> Poll<()> {
        let wait = &mut self.all[key];
        wait.waker.update(waker);
        if wait.due == Due::Passed { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn wakers(&self) -> impl Iterator<Item = Wakeup> {
        self.all.iter().map(|(_, wait)| wait.waker.clone())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.dated.next()
    }
}
