//! Many deadlines behind one timer.

use std::collections::BTreeMap;
use std::time::Instant;

/// Keys ordered by when they are due. Sleep until [`next`](Self::next), then [`pop`](Self::pop).
#[derive(Debug)]
pub struct Deadlines<K> {
    due: BTreeMap<DeadlineId, K>,
    added: u64,
}

/// Names one entry of a [`Deadlines`], to cancel it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeadlineId(Instant, u64);

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Deadlines<K> {
    /// No deadlines.
    pub const fn new() -> Self {
        Self { due: BTreeMap::new(), added: 0 }
    }

    /// Makes `key` due at `at`. Keys due at the same instant come out in the order they went in.
    pub fn insert(&mut self, at: Instant, key: K) -> DeadlineId {
        self.added += 1;
        let id = DeadlineId(at, self.added);
        self.due.insert(id, key);
        id
    }

    /// Removes an entry, and gives its key unless it has been popped.
    pub fn cancel(&mut self, id: DeadlineId) -> Option<K> {
        self.due.remove(&id)
    }

    /// The earliest deadline.
    pub fn next(&self) -> Option<Instant> {
        self.due.first_key_value().map(|(id, _)| id.0)
    }

    /// Removes the earliest key that is due at `now`.
    pub fn pop(&mut self, now: Instant) -> Option<K> {
        self.due.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }
}
