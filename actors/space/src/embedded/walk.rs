//! Walking an index through the entries that a query means.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::{Bound, ControlFlow};

use smallvec::SmallVec;

use super::index::{Index, Shape};
use super::stored::{Now, Place, Stored, micros};
use super::table::{Kind, Table};
use crate::Value;
use crate::engine::key::{self, Key};
use crate::engine::{Condition, Query, Subject, Test};

/// Each write keeps this many indexes of its type up to date. Beyond it, the least used one goes.
const MOST_INDEXES: usize = 32;
/// The most stretches of an index that are merged. Further lists of options are tested entry by entry.
const MOST_STRETCHES: usize = 4096;
/// A walk that goes on fetches up to this many entries from memory together.
const LOOK_AHEAD: usize = 32;

pub(super) fn place(kind: &Kind, subject: &Subject) -> Place {
    match subject {
        // A field that no entry has had is past the end of every entry's values.
        Subject::Field(name) => {
            Place::Column(kind.columns.iter().position(|known| known == name).unwrap_or(usize::MAX))
        }
        Subject::Partition => Place::Partition,
        Subject::Written => Place::Written,
    }
}

pub(super) fn clock(subject: &Subject, now: Now) -> i64 {
    if *subject == Subject::Written { micros(now.stamp) } else { now.wall }
}

pub(super) fn holds(conditions: &[Condition], kind: &Kind, entry: &Stored, now: Now) -> bool {
    conditions.iter().all(|condition| match condition {
        Condition::Id(id) => **id == *entry.id,
        Condition::Is(subject, test) => {
            test.passes(&entry.value(place(kind, subject)), clock(subject, now))
        }
        Condition::Either(lists) => lists.iter().any(|list| holds(list, kind, entry, now)),
    })
}

/// The shape of index that `query` needs, and the starts of the keys that it means there.
fn plan(kind: &Kind, query: &Query, classes: &[u8]) -> (Shape, Vec<Key>) {
    let mut equal: Vec<_> =
        Vec::from_iter(query.conditions.iter().filter_map(|condition| match condition {
            Condition::Is(subject, Test::In(options)) => Some((place(kind, subject), &options[..])),
            Condition::Is(subject, Test::Missing) => {
                Some((place(kind, subject), &[Value::Missing][..]))
            }
            _ => None,
        }));
    equal.sort_by_key(|(place, _)| *place);
    equal.dedup_by_key(|(place, _)| *place);
    let order = query.order.iter().map(|(subject, descends)| (place(kind, subject), *descends));
    let mut shape = Shape { equal: Vec::new(), order: order.collect() };
    let mut starts: Vec<_> = classes.iter().map(|class| Key::inline([*class])).collect();
    for (place, options) in equal {
        if starts.len() * options.len() <= MOST_STRETCHES {
            shape.equal.push(place);
            let longer = |start: &Key, option| {
                let mut key = start.clone();
                key::push(&mut key, option, false);
                key
            };
            starts = starts
                .iter()
                .flat_map(|start| options.iter().map(|option| longer(start, option)))
                .collect();
        }
    }
    starts.sort_unstable();
    starts.dedup();
    (shape, starts)
}

impl Table {
    /// Gives `visit` each entry that matches and has one of these `classes` of state, in order.
    pub fn walk(
        &mut self,
        query: &Query,
        classes: &[u8],
        now: Now,
        mut visit: impl FnMut(u32, &Stored) -> ControlFlow<()>,
    ) {
        let Some(kind) = self.kind_of_name.get(&query.kind).map(|kind| &mut self.kinds[*kind])
        else {
            return;
        };
        let slots = &self.slots;
        if let Some(Condition::Id(id)) =
            query.conditions.iter().find(|condition| matches!(condition, Condition::Id(_)))
        {
            if let Some(&slot) = kind.ids.get(&**id)
                && classes.contains(&slots[slot].progress.state.class())
                && holds(&query.conditions, kind, &slots[slot], now)
            {
                let _ = visit(slot, &slots[slot]);
            }
            return;
        }

        let (shape, starts) = plan(kind, query, classes);
        let at = kind.indexes.iter().position(|index| index.shape == shape).unwrap_or_else(|| {
            if kind.indexes.len() >= MOST_INDEXES {
                kind.indexes.sort_by_key(|index| Reverse(index.last_used));
                kind.indexes.pop();
            }
            let keys =
                kind.ids.values().filter_map(|slot| Some((shape.key(&slots[*slot])?, *slot)));
            kind.indexes.push(Index { slots: keys.collect(), shape, last_used: 0 });
            kind.indexes.len() - 1
        });
        self.lookups += 1;
        kind.indexes[at].last_used = self.lookups;

        let mut rest = key::everything();
        for condition in &query.conditions {
            if let (Condition::Is(subject, test), Some((ordered, descends))) =
                (condition, query.order.first())
                && subject == ordered
            {
                let stretch = key::stretch(test, *descends, clock(subject, now));
                rest = rest.start.max(stretch.start)..rest.end.min(stretch.end);
            }
        }
        let stretch = |start: &Key| {
            let [from, to] = [&rest.start, &rest.end]
                .map(|rest| Key::from_iter(start.iter().chain(rest).copied()));
            let skipped = start.len();
            let keys = kind.indexes[at].slots.range((Bound::Included(from), Bound::Excluded(to)));
            keys.map(move |(key, slot)| (&key[skipped..], *slot))
        };
        let mut stretches: Vec<_> =
            starts.iter().filter(|_| !rest.is_empty()).map(stretch).collect();
        let mut heads: BinaryHeap<_> = stretches
            .iter_mut()
            .enumerate()
            .filter_map(|(n, keys)| Some(Reverse((keys.next()?, n))))
            .collect();
        let mut in_order = std::iter::from_fn(|| {
            let mut head = heads.peek_mut()?;
            let Reverse(((_, slot), n)) = *head;
            match stretches[n].next() {
                Some(next) => *head = Reverse((next, n)),
                None => drop(PeekMut::pop(head)),
            }
            Some(slot)
        });
        let mut ahead = SmallVec::<u32, LOOK_AHEAD>::from_iter(in_order.next());
        while !ahead.is_empty() {
            if !query.conditions.is_empty() {
                ahead.iter().for_each(|slot| slots[*slot].fetch_values());
            }
            for &slot in &ahead {
                if holds(&query.conditions, kind, &slots[slot], now)
                    && visit(slot, &slots[slot]).is_break()
                {
                    return;
                }
            }
            ahead = in_order.by_ref().take(LOOK_AHEAD.min(2 * ahead.len())).collect();
        }
    }
}
