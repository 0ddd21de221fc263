//! Finding the entries that a query means.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, HashSet};
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;
use std::time::Duration;

use callboard_store::timeline::Stamp;
use smallvec::SmallVec;

use super::index::{Index, Shape};
use super::stored::{Now, Place, State, Stored, micros};
use super::table::{Kind, Table};
use crate::engine::key::{self, Key};
use crate::engine::{
    Access, Condition, Find, Finding, MOST_FOUND_BYTES, Part, Query, Subject, Test,
};
use crate::{SpaceError, Terms, Value};

/// Each write keeps this many indexes of its type up to date. Beyond it, the least used one goes.
const MOST_INDEXES: usize = 32;
/// The most stretches of an index that are merged. Further lists of options are tested entry by entry.
const MOST_STRETCHES: usize = 4096;
/// A walk that goes on fetches up to this many entries from memory together.
const LOOK_AHEAD: usize = 32;

/// A consumer that is free, and waits for the entries of its partitions.
pub(super) struct Contender {
    query: Query,
    partitions: Option<Arc<[u16]>>,
    until: Stamp,
    pub session: Option<u64>,
}

fn place(kind: &Kind, subject: &Subject) -> Place {
    match subject {
        // A field that no entry has had is past the end of every entry's values.
        Subject::Field(name) => {
            Place::Column(kind.columns.iter().position(|known| known == name).unwrap_or(usize::MAX))
        }
        Subject::Partition => Place::Partition,
        Subject::Written => Place::Written,
    }
}

fn clock(subject: &Subject, now: Now) -> i64 {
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

    pub fn find(&mut self, find: Find, now: Now) -> Result<Finding, SpaceError> {
        find.check(self.limits.partitions)?;
        self.roster.check(find.session)?;
        let Find { parts, access, partitions, contender, session } = find;
        let mut finding = Finding { nonce: self.nonce, ..Finding::default() };
        let rivals = match (contender, access, parts.first()) {
            (Some(id), Access::Take(terms), Some(Part { query, .. })) => {
                let own = Contender {
                    query: query.clone(),
                    partitions: partitions.clone(),
                    until: now.after(terms.lease),
                    session,
                };
                finding.again_in = Some(terms.lease / 2);
                self.contend(id, own, now)
            }
            _ => Vec::new(),
        };
        let (mut lists, mut chosen) = (Vec::new(), HashSet::new());
        // The parts of a tuple belong together, so none is cut short at a last attempt.
        let choosing = match access {
            Access::Take(terms) if parts.len() > 1 => {
                Access::Take(Terms { attempts: u32::MAX, ..terms })
            }
            access => access,
        };
        for (n, part) in parts.iter().enumerate() {
            let rivals = if n == 0 { &rivals[..] } else { &[] };
            let slots = self.choose(part, choosing, partitions.as_deref(), rivals, &chosen, now);
            if slots.len() < part.least {
                let hints = parts.iter().filter_map(|part| self.next_ageing(&part.query, now));
                finding.again_in = hints.chain(finding.again_in).min();
                return Ok(Finding { version: self.version, ..finding });
            }
            chosen.extend(slots.iter().filter(|_| n + 1 < parts.len()));
            lists.push(slots);
        }
        if let Access::Take(terms) = access {
            contender.map(|id| self.contenders.remove(&id));
            finding.token = self.lease(lists.concat(), terms, session, now);
        }
        finding.entries = lists
            .iter()
            .map(|slots| slots.iter().map(|slot| self.slots[*slot].found()).collect())
            .collect();
        Ok(Finding { version: self.version, again_in: None, ..finding })
    }

    /// Notes a contender as free, and gives the partitions of the others that are.
    fn contend(&mut self, id: u64, own: Contender, now: Now) -> Vec<u16> {
        self.contenders.retain(|_, other| other.until > now.stamp);
        let others = self.contenders.values().filter(|other| other.query == own.query);
        let all = 0..self.limits.partitions;
        let mut rivals: Vec<_> = others
            .flat_map(|other| {
                other.partitions.as_deref().map_or_else(|| all.clone().collect(), Vec::from)
            })
            .collect();
        rivals.sort_unstable();
        rivals.dedup();
        self.contenders.insert(id, own);
        rivals
    }

    /// The entries for one part. It stops at the first that is in a rival's partition and not its own.
    fn choose(
        &mut self,
        part: &Part,
        access: Access,
        own: Option<&[u16]>,
        rivals: &[u16],
        chosen: &HashSet<u32>,
        now: Now,
    ) -> Vec<u32> {
        let mut query = std::borrow::Cow::Borrowed(&part.query);
        if let Some(own) = own {
            query.to_mut().conditions.push(Condition::within(&[own, rivals].concat()));
        }
        let (classes, last_attempt): (&[u8], _) = match access {
            Access::Read => (&[State::READY, State::BEHIND], None),
            // A batch that keeps failing is then tried one by one, so only the culprit dies.
            Access::Take(terms) => (
                &[State::READY],
                Some(terms.attempts).filter(|limit| *limit > 1 && part.least <= 1),
            ),
            Access::Dead => (&[State::DEAD], None),
        };
        let (mut slots, mut bytes) = (Vec::new(), 0);
        self.walk(&query, classes, now, |slot, entry| {
            let goes_alone = last_attempt.is_some_and(|limit| entry.progress.attempts + 1 >= limit);
            if chosen.contains(&slot) {
                return ControlFlow::Continue(());
            }
            if slots.len() >= part.most
                || own.is_some_and(|own| !own.contains(&entry.partition))
                || (goes_alone && !slots.is_empty())
            {
                return ControlFlow::Break(());
            }
            slots.push(slot);
            bytes += entry.payload.len();
            let is_enough = slots.len() >= part.most
                || (slots.len() >= part.least && bytes >= MOST_FOUND_BYTES);
            if goes_alone || is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        slots
    }

    /// How soon the next entry grows old enough for one of the query's tests of age.
    fn next_ageing(&mut self, query: &Query, now: Now) -> Option<Duration> {
        let mut soonest = None;
        for (younger, cutoff) in query.too_young(|subject| clock(subject, now)) {
            let place =
                place(&self.kinds[*self.kind_of_name.get(&query.kind)?], &younger.order[0].0);
            self.walk(&younger, &[State::READY, State::BEHIND], now, |_, entry| {
                if let Value::Time(time) = *entry.value(place) {
                    soonest = soonest
                        .into_iter()
                        .chain([Duration::from_micros(time.abs_diff(cutoff))])
                        .min();
                }
                ControlFlow::Break(())
            });
        }
        soonest
    }

    /// Ends a contender's standing. Those that stood back for it look again.
    pub fn withdraw(&mut self, id: u64) {
        if let Some(kind) =
            self.contenders.remove(&id).and_then(|gone| self.kind_of_name.get(&gone.query.kind))
        {
            self.version += 1;
            self.kinds[*kind].changed = self.version;
        }
    }
}
