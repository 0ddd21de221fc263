//! What a container's listener and hooks are given.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::lease::Grip;
use crate::{Entry, Write};

/// What a container has received, which it derefs to. Its lease is renewed while the listener runs.
pub struct Job<V> {
    pub(super) value: V,
    pub(super) run: Run,
}

/// One run of a container's listener. Cloning shares its results.
#[derive(Clone)]
pub struct Run(Arc<Inner>);

struct Inner {
    ids: Vec<Arc<str>>,
    nonce: u64,
    revisions: Vec<u64>,
    attempt: u32,
    token: u64,
    deadline: Instant,
    results: Mutex<Vec<Write>>,
}

impl<V> Job<V> {
    /// Its ids, attempt and deadline.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// See [`Run::write`].
    pub fn write<T: Entry>(&self, entry: &T) {
        self.run.write(entry);
    }

    /// What was received, and the run, through which results can still be written.
    pub fn into_parts(self) -> (V, Run) {
        (self.value, self.run)
    }
}

impl Run {
    pub(super) fn new(grip: &mut Grip, deadline: Instant) -> Self {
        let (ids, revisions) = std::mem::take(&mut grip.entries).into_iter().unzip();
        let (nonce, attempt, token) = (grip.nonce, grip.attempt, grip.token.unwrap_or(0));
        Self(Arc::new(Inner {
            ids,
            nonce,
            revisions,
            attempt,
            token,
            deadline,
            results: Mutex::default(),
        }))
    }

    /// The id of each entry.
    pub fn ids(&self) -> &[Arc<str>] {
        &self.0.ids
    }

    /// A key for each entry that is the same at every attempt, and that no other write of any entry
    /// has. Give it to whatever must ignore a repeat. An id will not do if it is ever used again.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.0.revisions.iter().map(|revision| format!("{:016x}-{revision}", self.0.nonce))
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// The lease's [token](crate::Lease::token), or 0 for a read.
    pub fn token(&self) -> u64 {
        self.0.token
    }

    /// When the listener will be cut off.
    pub fn deadline(&self) -> Instant {
        self.0.deadline
    }

    /// Writes `entry` as a result: in the step that completes the run, and only if it ends in `Done`.
    /// It may have the id of an entry that was received, and then replaces that.
    pub fn write<T: Entry>(&self, entry: &T) {
        self.apply(Write::new(entry));
    }

    /// The same for any [`Write`].
    pub fn apply(&self, write: Write) {
        self.0.results.lock().push(write);
    }

    /// Forgets the results that have been written so far.
    pub fn discard_results(&self) {
        self.take_results();
    }

    pub(super) fn take_results(&self) -> Vec<Write> {
        std::mem::take(&mut self.0.results.lock())
    }
}

impl<V> Deref for Job<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V> DerefMut for Job<V> {
    fn deref_mut(&mut self) -> &mut V {
        &mut self.value
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("ids", &self.ids()).field("attempt", &self.attempt()).finish()
    }
}

impl<V: fmt::Debug> fmt::Debug for Job<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.value).field(&self.run).finish()
    }
}
