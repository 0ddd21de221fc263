//! Callers that wait for a change, and which of them a change concerns.

use callboard_runtime::Reply;
use callboard_store::timeline::Stamp;

use super::stored::{Now, State};
use super::table::Table;
use super::walk::holds;
use crate::SpaceError;
use crate::engine::{Breach, MOST_WATCHERS, Name, Query, ROSTER, Watch};

/// With more new entries than this, testing each would cost more than waking the watchers.
const MOST_ARRIVALS: usize = 64;

#[derive(Default)]
pub(super) struct Watchers(Vec<Watcher>);

struct Watcher {
    watch: Watch,
    until: Stamp,
    reply: Reply<Result<u64, SpaceError>>,
}

/// The slots of the entries that have become visible, or first in their group, since a version.
#[derive(Default)]
pub(super) struct Arrivals {
    since: u64,
    slots: Vec<u32>,
}

impl Arrivals {
    pub fn note(&mut self, slot: u32, state: State, version: u64) {
        if let State::Ready | State::Behind = state {
            if self.slots.len() < MOST_ARRIVALS {
                self.slots.push(slot);
            } else {
                // The list is whole only for those who have seen this one.
                self.restart(version);
            }
        }
    }

    fn restart(&mut self, version: u64) {
        self.since = version;
        self.slots.clear();
    }
}

impl Watchers {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, watch: Watch, reply: Reply<Result<u64, SpaceError>>, now: Now) {
        if self.0.len() >= MOST_WATCHERS {
            return reply.send(Err(Breach::TooManyWatchers.into()));
        }
        self.0.push(Watcher { until: now.after(watch.within), watch, reply });
    }

    /// Answers those whose wait is over, and gives the time at which the next one's is.
    pub fn wake(&mut self, table: &mut Table, now: Now) -> Option<Stamp> {
        let is_over = |Watcher { watch, until, reply }: &mut Watcher| {
            watch.since > table.version
                || *until <= now.stamp
                || !reply.is_awaited()
                || (latest(table, watch) > watch.since && may_match(table, watch, now))
        };
        for Watcher { watch, reply, .. } in self.0.extract_if(.., is_over) {
            // A version from another incarnation, whose clock was ahead, tells nothing.
            reply.send(Ok(if watch.since > table.version {
                u64::MAX
            } else {
                latest(table, &watch)
            }));
        }
        // Nothing up to now concerns the rest.
        self.0.iter_mut().for_each(|watcher| watcher.watch.since = table.version);
        table.arrivals.restart(table.version);
        self.0.iter().map(|watcher| watcher.until).min()
    }
}

/// The version of the last change to the types that `watch` names.
fn latest(table: &Table, watch: &Watch) -> u64 {
    let changed = |name: &Name| match table.kind_of_name.get(name) {
        Some(kind) => table.kinds[*kind].changed,
        None if name == ROSTER => table.roster_changed,
        None => 0,
    };
    watch.kinds.iter().map(changed).max().unwrap_or(table.version)
}

/// Whether what has changed could give one of its queries an entry.
fn may_match(table: &Table, watch: &Watch, now: Now) -> bool {
    if watch.queries.is_empty() || watch.since < table.arrivals.since {
        return true;
    }
    table.arrivals.slots.iter().filter_map(|slot| table.slots.get(*slot)).any(|entry| {
        let kind = &table.kinds[entry.kind];
        let matches =
            |query: &Query| query.kind == kind.name && holds(&query.conditions, kind, entry, now);
        matches!(entry.progress.state, State::Ready | State::Behind)
            && watch.queries.iter().any(matches)
    })
}
