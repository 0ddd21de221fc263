//! The sessions of a cluster's nodes, and their seats.
//!
//! They are not stored. After a restart their holders may not know yet that they are gone, so no seat
//! is given out for as long as the longest of them could have lasted.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use callboard_store::timeline::Stamp;

use super::stored::Now;
use super::table::{Due, Table};
use crate::SpaceError;
use crate::engine::{Beat, Breach, MOST_SESSIONS, Roll, Seat, Settle};

#[derive(Default)]
pub(super) struct Roster {
    sessions: BTreeMap<u64, Session>,
    seats: BTreeMap<String, Seat>,
    /// How long the wait after a restart is, while it lasts.
    closed_for: Option<Duration>,
}

struct Session {
    lease: Duration,
    until: Stamp,
    record: Bytes,
}

impl Roster {
    pub fn is_in_use(&self) -> bool {
        !self.sessions.is_empty()
    }

    /// How long the next incarnation has to wait.
    pub fn grace(&self) -> Option<Duration> {
        self.sessions.values().map(|session| session.lease).chain(self.closed_for).max()
    }

    pub fn check(&self, session: Option<u64>) -> Result<(), SpaceError> {
        let is_live = session.is_none_or(|session| self.sessions.contains_key(&session));
        if is_live { Ok(()) } else { Err(SpaceError::NotMember) }
    }
}

impl Table {
    pub fn close_seats(&mut self, grace: Duration, now: Now) {
        self.roster.closed_for = Some(grace);
        self.timers.insert((now.after(grace), Due::Opening));
    }

    pub fn open_seats(&mut self, due: Stamp) {
        self.timers.remove(&(due, Due::Opening));
        self.roster.closed_for = None;
        self.note_roster();
    }

    pub fn beat(&mut self, beat: Beat, now: Now) -> Result<Roll, SpaceError> {
        let Beat { session, lease, record, claims, releases } = beat;
        self.roster.check(session)?;
        if session.is_none() && self.roster.sessions.len() >= MOST_SESSIONS {
            return Err(Breach::TooManySessions.into());
        }
        let (session, until) = (session.unwrap_or_else(|| self.next_number()), now.after(lease));
        let renewed = Session { lease, until, record: record.clone() };
        let old = self.roster.sessions.insert(session, renewed);
        old.iter().for_each(|old| _ = self.timers.remove(&(old.until, Due::Session(session))));
        self.timers.insert((until, Due::Session(session)));
        let mut has_changed = old.is_none_or(|old| old.record != record);
        let is_released =
            |_: &String, seat: &mut Seat| seat.session == session && releases.contains(&seat.token);
        has_changed |= self.roster.seats.extract_if(.., is_released).count() > 0;
        for name in claims {
            if self.roster.closed_for.is_none() && !self.roster.seats.contains_key(&name) {
                let token = self.next_number();
                self.roster.seats.insert(name.clone(), Seat { name, session, token });
                has_changed = true;
            }
        }
        if lease.is_zero() {
            self.end_session(session, now);
        } else if has_changed {
            self.note_roster();
        }
        let sessions = self.roster.sessions.iter();
        Ok(Roll {
            session,
            sessions: sessions.map(|(id, session)| (*id, session.record.clone())).collect(),
            seats: self.roster.seats.values().cloned().collect(),
            partitions: self.limits.partitions,
            version: self.version,
        })
    }

    pub fn end_session(&mut self, session: u64, now: Now) {
        let Some(Session { until, .. }) = self.roster.sessions.remove(&session) else { return };
        self.timers.remove(&(until, Due::Session(session)));
        self.roster.seats.retain(|_, seat| seat.session != session);
        let own = Some(session);
        let leases = self.leases.iter().filter(|(_, held)| held.session == own);
        for token in Vec::from_iter(leases.map(|(token, _)| *token)) {
            self.settle(token, Settle::Fail("its node is gone".into(), Some(Duration::ZERO)), now);
        }
        let contenders = self.contenders.iter().filter(|(_, other)| other.session == own);
        Vec::from_iter(contenders.map(|(id, _)| *id)).into_iter().for_each(|id| self.withdraw(id));
        self.note_roster();
    }

    /// Wakes those who watch it, and has the journal mark the counter and the grace.
    fn note_roster(&mut self) {
        self.version += 1;
        self.roster_changed = self.version;
        self.journal.iter_mut().for_each(|journal| journal.make_room(0));
    }
}
