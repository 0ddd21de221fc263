//! What a batcher's actor and handles share: its settings, and the room on each route.

use std::sync::Arc;

use callboard_runtime::Backoff;
use foldhash::HashMap;
use tokio::sync::Semaphore;

use super::{AnyListener, OnUndelivered};
use crate::batching::Rules;

/// A route holds two batches and this many items more, and at most [`MOST_HELD`]. It must be
/// more than the mailbox holds, as items that are discarded with that never give their room back.
const SPARE_ROOM: usize = 4096;
pub(super) const MOST_HELD: usize = 1 << 20;

pub(super) struct Shared<T> {
    pub routes: Vec<Route<T>>,
    /// Where in `routes` each declared tag is.
    pub places: HashMap<Arc<str>, usize>,
    pub catch_all: Option<usize>,
    pub size: Option<fn(&T) -> usize>,
    pub backoff: Backoff,
    pub on_undelivered: Option<OnUndelivered<T>>,
}

pub(super) struct Route<T> {
    /// `None` for the catch-all.
    tag: Option<Arc<str>>,
    pub rules: Rules<T>,
    pub listener: AnyListener<T>,
    /// Bounds its items. Each push takes a permit, and the actor gives a batch's back together once
    /// it is dealt with, so that the two threads do not pass this to and fro for each item.
    pub room: Semaphore,
}

/// Stands for a tag. A declared one needs no text, and so no count that both threads would change.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub route: usize,
    pub caught: Option<Arc<str>>,
}

impl<T> Route<T> {
    pub fn new(tag: Option<Arc<str>>, rules: Rules<T>, listener: AnyListener<T>) -> Self {
        let room = (2 * rules.batching.most_items().min(MOST_HELD) + SPARE_ROOM).min(MOST_HELD);
        Self { tag, rules, listener, room: Semaphore::new(room) }
    }
}

impl<T> Shared<T> {
    pub fn label(&self, tag: &str) -> Option<Label> {
        Some(match self.places.get(tag) {
            Some(&route) => Label { route, caught: None },
            None => Label { route: self.catch_all?, caught: Some(tag.into()) },
        })
    }

    pub fn tag(&self, label: &Label) -> Arc<str> {
        label.caught.clone().or_else(|| self.routes[label.route].tag.clone()).unwrap_or_default()
    }
}
