//! Items that were taken from a producer and reached no consumer.

use std::sync::Arc;

use callboard_runtime::guarded;
use parking_lot::Mutex;

type Keep<T> = Box<dyn FnMut(T, &str) + Send>;

/// The actor shares this with its stream, which may outlive it.
pub(crate) struct Undelivered<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    keep: Option<Keep<T>>,
    count: u64,
    taken_back: u64,
}

impl<T> Undelivered<T> {
    pub fn new(keep: Option<Keep<T>>) -> Self {
        Self(Arc::new(Mutex::new(State { keep, count: 0, taken_back: 0 })))
    }

    pub fn add(&self, item: T, why: &str) {
        tracing::warn!(why, "a scheduler could not deliver an item");
        let mut state = self.0.lock();
        state.count += 1;
        if let Some(keep) = &mut state.keep
            && let Err(panic) = guarded(|| keep(item, why))
        {
            tracing::error!(%panic, "a scheduler's `on_undelivered` failed");
        }
    }

    /// Adds an item that the actor has counted as delivered.
    pub fn take_back(&self, item: T, why: &str) {
        self.0.lock().taken_back += 1;
        self.add(item, why);
    }

    pub fn count(&self) -> u64 {
        self.0.lock().count
    }

    pub fn taken_back(&self) -> u64 {
        self.0.lock().taken_back
    }
}

impl<T> Clone for Undelivered<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
