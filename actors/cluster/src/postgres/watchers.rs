//! Callers that wait for a change, and the versions by which this node counts changes.

use std::collections::HashMap;
use std::time::Instant;

use callboard_space::engine::{Answer, Breach, MOST_WATCHERS, Name, Query, Watch};

use super::survey::Figures;

pub(super) struct Watchers {
    /// It rises with each survey that finds a change.
    pub version: u64,
    /// Each type's count of changes, and the version at which that was first seen.
    kinds: HashMap<String, (u64, u64)>,
    waiting: Vec<Watcher>,
}

struct Watcher {
    watch: Watch,
    until: Instant,
    reply: Answer<u64>,
    /// The places of its queries among those being probed.
    probes: Vec<usize>,
}

impl Watchers {
    pub fn new(version: u64) -> Self {
        Self { version, kinds: HashMap::new(), waiting: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.waiting.len()
    }

    pub fn add(&mut self, watch: Watch, until: Instant, reply: Answer<u64>) {
        if self.waiting.len() >= MOST_WATCHERS {
            return reply.send(Err(Breach::TooManyWatchers.into()));
        }
        self.waiting.push(Watcher { watch, until, reply, probes: Vec::new() });
    }

    /// Takes in a survey's figures, and says whether anything has changed.
    pub fn note(&mut self, figures: &Figures) -> bool {
        let before = self.version;
        for (name, kind) in &figures.kinds {
            if self.kinds.get(name).is_none_or(|(changes, _)| *changes != kind.changes) {
                self.version = before + 1;
                self.kinds.insert(name.clone(), (kind.changes, self.version));
            }
        }
        self.version > before
    }

    /// The version of the last change to the types that `watch` names.
    fn latest(&self, watch: &Watch) -> u64 {
        let changed = |name: &Name| self.kinds.get(&**name).map_or(0, |(_, version)| *version);
        watch.kinds.iter().map(changed).max().unwrap_or(self.version)
    }

    /// Answers those whose wait is over without a probe, and gives the time at which the next one's is.
    pub fn wake(&mut self, now: Instant) -> Option<Instant> {
        self.answer(|this, Watcher { watch, until, reply, .. }| {
            watch.since > this.version
                || *until <= now
                || !reply.is_awaited()
                || (watch.queries.is_empty() && this.latest(watch) > watch.since)
        });
        self.waiting.iter().map(|watcher| watcher.until).min()
    }

    pub fn need_probing(&self) -> bool {
        self.waiting.iter().any(|Watcher { watch, .. }| self.latest(watch) > watch.since)
    }

    /// The queries, each once, of those whose types have changed.
    pub fn begin_probe(&mut self) -> Vec<Query> {
        let (mut queries, mut places) = (Vec::new(), HashMap::new());
        let mut waiting = std::mem::take(&mut self.waiting);
        for Watcher { watch, probes, .. } in &mut waiting {
            if self.latest(watch) > watch.since && !watch.queries.is_empty() {
                watch.since = self.version;
                probes.extend(watch.queries.iter().map(|query| {
                    let key = rmp_serde::to_vec(query).expect("a query always encodes");
                    *places.entry(key).or_insert_with(|| {
                        queries.push(query.clone());
                        queries.len() - 1
                    })
                }));
            }
        }
        self.waiting = waiting;
        queries
    }

    /// Answers those for whom there `is_found` something.
    pub fn end_probe(&mut self, is_found: impl Fn(usize) -> bool) {
        self.answer(|_, watcher| std::mem::take(&mut watcher.probes).into_iter().any(&is_found));
    }

    fn answer(&mut self, is_over: impl Fn(&Self, &mut Watcher) -> bool) {
        let mut waiting = std::mem::take(&mut self.waiting);
        for Watcher { watch, reply, .. } in waiting.extract_if(.., |watcher| is_over(self, watcher))
        {
            // A version from another incarnation, whose clock was ahead, tells nothing.
            reply.send(Ok(if watch.since > self.version { u64::MAX } else { self.latest(&watch) }));
        }
        self.waiting = waiting;
    }
}
