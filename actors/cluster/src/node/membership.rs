//! A node's session and seats, as a plain state machine that is given the time.
//!
//! A partition is handed over in steps, so that two nodes never work on it at once: this one stops
//! taking from it, finishes what it has in hand, tells the others to hold their calls, and lets it go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_space::engine::{Beat, Roll};

use super::record::{Record, Title, Wishes};
use super::shares::share;
use super::{Phase, Roster};

/// How often it looks whether a partition's work in hand has finished.
const DRAIN_POLL: Duration = Duration::from_millis(10);

pub(super) struct Membership {
    lease: Duration,
    pub roster: Arc<Roster>,
    /// When it gives its session up, unless a heartbeat has got through by then.
    pub trusted_until: Option<Instant>,
    holds: BTreeMap<u16, Hold>,
    claims: Vec<u16>,
}

enum Hold {
    /// With the pin that work in hand keeps a clone of.
    Active(Arc<()>),
    Draining(Arc<()>),
    /// With when the others will have heard, once that has been published.
    Yielding(Option<Instant>),
    Released,
}

/// How long it takes until all nodes act on a change to the roster.
pub(super) fn notice(lease: Duration) -> Duration {
    (lease / 10).min(Duration::from_millis(500))
}

impl Membership {
    pub fn new(lease: Duration) -> Self {
        let (roster, trusted_until, holds, claims) = Default::default();
        Self { lease, roster, trusted_until, holds, claims }
    }

    pub fn next_beat(&self, wishes: &Wishes) -> Beat {
        let is_serving = |hold: &Hold| matches!(hold, Hold::Active(_) | Hold::Draining(_));
        let serving = self.holds.iter().filter(|(_, hold)| is_serving(hold)).map(|(n, _)| *n);
        let record = rmp_serde::to_vec_named(&Record {
            serving: serving.collect(),
            owns_partitions: wishes.owns_partitions.unwrap_or(wishes.record.owns_partitions),
            ..wishes.record.clone()
        });
        let record = record.expect("text and numbers always encode").into();
        let mut beat =
            Beat { session: self.roster.own, lease: self.lease, record, ..Beat::default() };
        let Some(me) = self.roster.me() else { return beat };

        let is_free = |name: &&String| {
            self.roster.members.iter().all(|any| !any.singletons.contains_key(*name))
        };
        let singletons = wishes.singletons.iter().filter(is_free).cloned().map(Title::Singleton);
        let wanted = self.claims.iter().copied().map(Title::Partition).chain(singletons);
        beat.claims = wanted
            .filter(|_| wishes.record.phase == Phase::Ready)
            .map(|title| title.seat())
            .collect();
        let partitions =
            me.partitions.iter().filter(|(n, _)| matches!(self.holds.get(n), Some(Hold::Released)));
        let singletons =
            me.singletons.iter().filter(|(name, _)| !wishes.singletons.contains(*name));
        beat.releases = partitions
            .map(|(_, token)| *token)
            .chain(singletons.map(|(_, token)| *token))
            .collect();
        beat
    }

    /// Takes in the answer to a heartbeat that was `sent` then.
    pub fn hear(&mut self, roll: Roll, sent: Instant, now: Instant) {
        // The engine's lease began later than that. The last quarter is for stopping work.
        self.trusted_until = Some(sent + self.lease * 3 / 4);
        let roster = Roster::of(roll);
        let Some(me) = roster.me() else { return self.lose() };
        self.holds.retain(|partition, _| me.partitions.contains_key(partition));
        for partition in me.partitions.keys() {
            let hold = self.holds.entry(*partition).or_insert_with(|| Hold::Active(Arc::default()));
            if matches!(hold, Hold::Yielding(None)) && !me.record.serving.contains(partition) {
                *hold = Hold::Yielding(Some(now + notice(self.lease)));
            }
        }
        let share = share(&roster);
        let mut kept = 0;
        for hold in self.holds.values_mut() {
            if let Hold::Active(pin) | Hold::Draining(pin) = hold {
                kept += 1;
                *hold =
                    if kept <= share.quota { Hold::Active } else { Hold::Draining }(pin.clone());
            }
        }
        (self.roster, self.claims) = (Arc::new(roster), share.claims);
    }

    /// Gives the session up. It is left to run out, since its work may still be stopping.
    pub fn lose(&mut self) {
        let roster = Arc::new(Roster { own: None, ..Roster::clone(&self.roster) });
        *self = Self { roster, ..Self::new(self.lease) };
    }

    /// Does what has come due, and gives the time at which to call it again.
    pub fn tick(&mut self, now: Instant) -> Option<Instant> {
        if self.trusted_until.is_some_and(|until| until <= now) {
            self.lose();
        }
        let times = self.holds.values_mut().filter_map(|hold| {
            *hold = match hold {
                Hold::Draining(pin) if Arc::strong_count(pin) > 1 => return Some(now + DRAIN_POLL),
                Hold::Draining(_) => Hold::Yielding(None),
                Hold::Yielding(Some(heard)) if *heard > now => return Some(*heard),
                Hold::Yielding(Some(_)) => Hold::Released,
                _ => return None,
            };
            None
        });
        times.chain(self.trusted_until).min()
    }

    /// The partitions that it takes entries from.
    pub fn active(&self) -> BTreeMap<u16, Arc<()>> {
        let pin = |hold: &Hold| if let Hold::Active(pin) = hold { Some(pin.clone()) } else { None };
        self.holds.iter().filter_map(|(partition, hold)| Some((*partition, pin(hold)?))).collect()
    }

    /// The partitions that it takes calls for, in order.
    pub fn held(&self) -> Vec<u16> {
        let held = self.holds.iter().filter(|(_, hold)| !matches!(hold, Hold::Released));
        held.map(|(partition, _)| *partition).collect()
    }
}
