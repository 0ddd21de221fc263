//! The entries, and all that must be kept in step with their states.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use callboard_store::timeline::Stamp;

use super::find::Contender;
use super::index::Index;
use super::journal::Journal;
use super::leases::Held;
use super::roster::Roster;
use super::stored::{Now, Progress, State, Stored};
use super::watchers::Arrivals;
use crate::engine::Name;
use crate::{SpaceStatus, partition_of};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub bytes: u64,
    pub partitions: u16,
}

pub(super) struct Table {
    pub limits: Limits,
    pub nonce: u64,
    /// Gives entries their numbers and revisions, and leases their tokens.
    pub counter: u64,
    /// Rises with every change.
    pub version: u64,
    pub arrivals: Arrivals,
    pub kinds: Vec<Kind>,
    pub kind_of_name: HashMap<Name, usize>,
    pub slots: Slots,
    pub leases: HashMap<u64, Held>,
    pub contenders: BTreeMap<u64, Contender>,
    pub roster: Roster,
    /// The version of its last change.
    pub roster_changed: u64,
    pub timers: BTreeSet<(Stamp, Due)>,
    pub journal: Option<Journal>,
    /// Entries by the class of their state.
    counts: [u64; 5],
    pub bytes: u64,
    pub expired: u64,
    pub lookups: u64,
}

#[derive(Default)]
pub(super) struct Slots {
    entries: Vec<Option<Stored>>,
    vacant: Vec<u32>,
}

/// The entries of one type.
#[derive(Default)]
pub(super) struct Kind {
    pub name: Name,
    /// Every field that it has had.
    pub columns: Vec<Name>,
    pub ids: HashMap<Arc<str>, u32>,
    groups: HashMap<Arc<str>, Group>,
    pub indexes: Vec<Index>,
    /// The version of its last change.
    pub changed: u64,
}

/// The entries of a FIFO group that are not dead.
#[derive(Default)]
struct Group {
    by_number: BTreeMap<u64, u32>,
    /// The one that is ready or leased.
    current: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    Expiry(u32),
    Showing(u32),
    Lease(u64),
    Session(u64),
    /// Of the seats, after a restart.
    Opening,
}

impl std::ops::Index<u32> for Slots {
    type Output = Stored;

    fn index(&self, slot: u32) -> &Stored {
        self.get(slot).expect("only slots in use are referred to")
    }
}

impl Slots {
    pub fn get(&self, slot: u32) -> Option<&Stored> {
        self.entries[slot as usize].as_ref()
    }

    pub fn get_mut(&mut self, slot: u32) -> &mut Stored {
        self.entries[slot as usize].as_mut().expect("only slots in use are referred to")
    }
}

impl Kind {
    /// The place of the field `name` among an entry's values.
    pub fn column(&mut self, name: &Name) -> usize {
        self.columns.iter().position(|known| known == name).unwrap_or_else(|| {
            self.columns.push(name.clone());
            self.columns.len() - 1
        })
    }
}

impl Table {
    pub fn new(limits: Limits, nonce: u64, counter: u64) -> Self {
        let (kinds, kind_of_name, slots, leases, contenders, timers, journal, counts) =
            Default::default();
        let (version, bytes, expired, lookups) = (counter, 0, 0, 0);
        Self {
            limits,
            nonce,
            counter,
            version,
            arrivals: Arrivals::default(),
            kinds,
            kind_of_name,
            slots,
            leases,
            contenders,
            roster: Roster::default(),
            roster_changed: 0,
            timers,
            journal,
            counts,
            bytes,
            expired,
            lookups,
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn kind(&mut self, name: &Name) -> usize {
        self.kind_of_name.get(name).copied().unwrap_or_else(|| {
            self.kinds.push(Kind { name: name.clone(), ..Kind::default() });
            self.kind_of_name.insert(name.clone(), self.kinds.len() - 1);
            self.kinds.len() - 1
        })
    }

    /// Adds an entry whose id is free, and which the journal has already.
    pub fn insert(&mut self, mut entry: Stored) -> u32 {
        let slot = self.slots.vacant.pop().unwrap_or_else(|| {
            self.slots.entries.push(None);
            self.slots.entries.len() as u32 - 1
        });
        entry.partition =
            partition_of(entry.route.as_deref().unwrap_or(&entry.id), self.limits.partitions);
        self.bytes += entry.size();
        self.kinds[entry.kind].ids.insert(entry.id.clone(), slot);
        self.journal.iter_mut().for_each(|journal| journal.hold(&entry, slot));
        let state = entry.progress.state;
        self.slots.entries[slot as usize] = Some(entry);
        self.enter(slot, state);
        slot
    }

    pub fn remove(&mut self, slot: u32) {
        let number = self.evict(slot).number;
        self.journal.iter_mut().for_each(|journal| journal.note_removal(number));
    }

    /// Takes an entry out with no word to the journal, which holds its replacement.
    pub fn evict(&mut self, slot: u32) -> Stored {
        self.leave(slot);
        let entry = self.slots.entries[slot as usize].take().expect("it has just left");
        self.slots.vacant.push(slot);
        self.bytes -= entry.size();
        self.kinds[entry.kind].ids.remove(&entry.id);
        self.journal.iter_mut().for_each(|journal| journal.release(&entry));
        self.pass_turn(entry.kind, entry.group.as_ref());
        entry
    }

    /// Changes an entry's progress. `Ready` stands for `Behind` too.
    pub fn advance(&mut self, slot: u32, progress: Progress) {
        self.leave(slot);
        let (entry, state) = (self.slots.get_mut(slot), progress.state);
        self.journal.iter_mut().for_each(|journal| journal.note_progress(entry, &progress));
        entry.progress = progress;
        self.enter(slot, state);
    }

    /// Gives an entry a state, and files it in its group.
    fn enter(&mut self, slot: u32, mut state: State) {
        let entry = &self.slots[slot];
        let (kind, name) = (entry.kind, entry.group.clone());
        if let Some(name) = name.as_ref().filter(|_| state != State::Dead) {
            let group = self.kinds[kind].groups.entry(name.clone()).or_default();
            group.by_number.insert(entry.number, slot);
            match state {
                State::Leased(_) => group.current = Some(slot),
                State::Ready => state = State::Behind,
                _ => {}
            }
        } else if state == State::Behind {
            state = State::Ready;
        }
        self.slots.get_mut(slot).progress.state = state;
        self.file(slot, true);
        self.pass_turn(kind, name.as_ref());
    }

    fn leave(&mut self, slot: u32) {
        self.file(slot, false);
        let entry = &self.slots[slot];
        if let Some(group) =
            entry.group.as_ref().and_then(|name| self.kinds[entry.kind].groups.get_mut(name))
        {
            group.by_number.remove(&entry.number);
            group.current.take_if(|current| *current == slot);
        }
    }

    /// Makes the first entry of a group its only ready one, unless one is leased or that is hidden.
    fn pass_turn(&mut self, kind: usize, name: Option<&Arc<str>>) {
        let groups = &mut self.kinds[kind].groups;
        let Some((name, group)) = name.and_then(|name| Some((name, groups.get_mut(name)?))) else {
            return;
        };
        let Some(&first) = group.by_number.values().next() else {
            groups.remove(name);
            return;
        };
        let (current, state) = (group.current, |slot| self.slots[slot].progress.state);
        if current.is_some_and(|current| current == first || state(current) != State::Ready) {
            return;
        }
        let next = Some(first).filter(|first| state(*first) == State::Behind);
        group.current = next;
        for (slot, state) in [(current, State::Behind), (next, State::Ready)] {
            if let Some(slot) = slot {
                self.file(slot, false);
                self.slots.get_mut(slot).progress.state = state;
                self.file(slot, true);
            }
        }
    }

    /// Puts an entry in the indexes, counts and timers that its state calls for, or takes it out.
    fn file(&mut self, slot: u32, is_in: bool) {
        let entry = &self.slots[slot];
        let (kind, state) = (&mut self.kinds[entry.kind], entry.progress.state);
        self.version += 1;
        kind.changed = self.version;
        if is_in {
            self.arrivals.note(slot, state, self.version);
        }
        for index in &mut kind.indexes {
            match index.shape.key(entry) {
                Some(key) if is_in => drop(index.slots.insert(key, slot)),
                Some(key) => drop(index.slots.remove(&key)),
                None => {}
            }
        }
        let count = &mut self.counts[usize::from(state.class())];
        *count = if is_in { *count + 1 } else { *count - 1 };
        let showing =
            if let State::Hidden(until) = state { Some((until, Due::Showing(slot))) } else { None };
        let expiry = entry.expires.filter(|_| !matches!(state, State::Leased(_) | State::Dead));
        for timer in showing.into_iter().chain(expiry.map(|at| (at, Due::Expiry(slot)))) {
            if is_in {
                self.timers.insert(timer)
            } else {
                self.timers.remove(&timer)
            };
        }
    }

    /// Does what has come due.
    pub fn tick(&mut self, now: Now) {
        while let Some(&(at, due)) = self.timers.first().filter(|(at, _)| *at <= now.stamp) {
            match due {
                Due::Expiry(slot) => {
                    self.expired += 1;
                    self.remove(slot);
                }
                // The journal need not hear of this, as it has the time.
                Due::Showing(slot) => {
                    self.leave(slot);
                    self.enter(slot, State::Ready);
                }
                Due::Lease(token) => self.lose(token, now),
                Due::Session(session) => self.end_session(session, now),
                Due::Opening => self.open_seats(at),
            }
        }
    }

    pub fn status(&self) -> SpaceStatus {
        let [ready, behind, hidden, dead, leased] = self.counts;
        let Self { bytes, expired, limits, .. } = *self;
        SpaceStatus {
            available: ready + behind,
            hidden,
            leased,
            dead,
            bytes,
            expired,
            partitions: limits.partitions,
        }
    }
}
