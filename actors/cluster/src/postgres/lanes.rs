//! Requests that wait for the statement before theirs, and then share one.
//!
//! As with a store's group commit there is no timer: a lone request goes at once, and under load each
//! statement serves all that came during the last.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// A lane for each key that has a statement running, or about to.
pub(super) struct Lanes<K, T> {
    waiting: HashMap<K, VecDeque<T>>,
    startable: Vec<K>,
}

impl<K, T> Default for Lanes<K, T> {
    fn default() -> Self {
        Self { waiting: HashMap::new(), startable: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash, T> Lanes<K, T> {
    pub fn add(&mut self, key: K, request: T) {
        match self.waiting.entry(key) {
            Entry::Occupied(mut lane) => lane.get_mut().push_back(request),
            Entry::Vacant(lane) => {
                self.startable.push(lane.key().clone());
                lane.insert([request].into());
            }
        }
    }

    /// A lane that is free, and its first requests: at least one, and then as many as `fit`.
    pub fn start(&mut self, mut fits: impl FnMut(&T) -> bool) -> Option<(K, Vec<T>)> {
        let key = self.startable.pop()?;
        let lane = self.waiting.get_mut(&key)?;
        let count = lane.iter().take_while(|request| fits(request)).count().max(1);
        Some((key, lane.drain(..count).collect()))
    }

    /// Frees a lane. The requests that its statement did not serve are next.
    pub fn finish(&mut self, key: K, unserved: impl DoubleEndedIterator<Item = T>) {
        let Entry::Occupied(mut lane) = self.waiting.entry(key) else { return };
        unserved.rev().for_each(|request| lane.get_mut().push_front(request));
        if lane.get().is_empty() {
            lane.remove();
        } else {
            self.startable.push(lane.key().clone());
        }
    }
}
