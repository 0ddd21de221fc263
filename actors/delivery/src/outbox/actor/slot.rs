//! All that the actor holds about one lane.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use callboard_runtime::{DeadlineId, Reply};
use callboard_store::queue::Ledger;

use super::OutboxActor;
use super::flush::Flush;
use super::intake::{Blocked, Waiting};
use crate::outbox::backlog::{Backlog, State};
use crate::outbox::pace::Pace;
use crate::outbox::room::Full;
use crate::outbox::route::Route;
use crate::{LaneState, LaneStatus, OutboxStatus, Size};

pub(super) struct Slot {
    pub tag: Arc<str>,
    pub backlog: Backlog,
    pub routing: Routing,
    pub pace: Pace,
    pub paused: bool,
    /// Pushes for the next write.
    pub pushes: Vec<Waiting>,
    pub blocked: Option<Blocked>,
    pub open: Open,
    /// Each waits for the items before its number to be settled.
    pub flushes: VecDeque<(u64, Flush)>,
    /// What is to become of the backlog, and who waits for that.
    pub removal: Option<(crate::Backlog, Vec<Reply<()>>)>,
    pub timer: Option<(Instant, DeadlineId)>,
    pub resolve_is_timed: bool,
    pub reading: bool,
    /// It is failing, and waits for one of the attempts that failing lanes may have.
    pub parked: bool,
    /// The rank under which it is among the lanes that a recovery may wake.
    pub sleeps_as: Option<i16>,
    /// It is on the list for the next write.
    pub listed: bool,
    pub in_write: bool,
    /// Its part of the outbox's totals.
    pub counted: Totals,
}

pub(super) enum Routing {
    Set(Arc<Route>),
    /// The resolver is being asked, after this many failures.
    Resolving(u32),
    /// It has no settings, for this reason, after this many tries at resolving it.
    Held(Hold, u32),
}

/// Why a lane has no settings.
#[derive(Debug, thiserror::Error)]
pub(super) enum Hold {
    #[error("it has no destination")]
    Unknown,
    #[error("it was removed")]
    Removed,
    #[error("{0}")]
    Unresolved(String),
}

/// What is to be done about the open batch.
#[derive(Default)]
pub(super) struct Open {
    pub flush: bool,
    pub is_due: bool,
    /// The batcher does not know its length: after a start, or a write that was refused.
    pub is_uncounted: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub backlog: Size,
    /// The part of it that a trim counts, as it may drop it.
    pub trimmable: Size,
    pub dead_bytes: u64,
    pub cached: u64,
}

impl Totals {
    pub fn bytes(&self) -> u64 {
        self.backlog.bytes + self.dead_bytes
    }

    pub fn replace(&mut self, old: &Self, new: &Self) {
        let replace = |total: &mut Size, old: Size, new: Size| {
            total.batches = total.batches + new.batches - old.batches;
            total.items = total.items + new.items - old.items;
            total.bytes = total.bytes + new.bytes - old.bytes;
        };
        replace(&mut self.backlog, old.backlog, new.backlog);
        replace(&mut self.trimmable, old.trimmable, new.trimmable);
        self.dead_bytes = self.dead_bytes + new.dead_bytes - old.dead_bytes;
        self.cached = self.cached + new.cached - old.cached;
    }
}

impl Slot {
    pub fn new(backlog: Backlog, paused: bool) -> Self {
        Self {
            tag: backlog.record.name.tag.as_str().into(),
            open: Open { is_uncounted: backlog.unbatched() > 0, ..Open::default() },
            backlog,
            routing: Routing::Resolving(0),
            pace: Pace::default(),
            paused,
            pushes: Vec::new(),
            blocked: None,
            flushes: VecDeque::new(),
            removal: None,
            timer: None,
            resolve_is_timed: false,
            reading: false,
            parked: false,
            sleeps_as: None,
            listed: false,
            in_write: false,
            counted: Totals::default(),
        }
    }

    pub fn route(&self) -> Option<&Arc<Route>> {
        if let Routing::Set(route) = &self.routing { Some(route) } else { None }
    }

    pub fn quota(&self) -> Option<u64> {
        self.route()?.lane.quota
    }

    pub fn rank(&self) -> i16 {
        self.route().map_or(0, |route| route.lane.priority.get_rank())
    }

    /// Takes the next batch from the window, if it is there.
    pub fn take_next(&mut self) -> bool {
        // A held lane's batches must suit whatever settings it gets.
        let most_items = self.route().map_or(1, |route| route.rules.batching.most_items());
        self.backlog.take_next(most_items)
    }

    /// Why its backlog cannot move, short of a change from outside.
    pub fn hold(&self) -> Option<String> {
        match (&self.routing, &self.backlog.record.failing) {
            (Routing::Held(why, _), _) => Some(why.to_string()),
            (_, Some((_, why))) if self.backlog.record.disabled => {
                Some(format!("it was disabled after failing for too long: {why}"))
            }
            _ => None,
        }
    }

    pub fn trouble(&self) -> Option<String> {
        let record = &self.backlog.record;
        let matters = match self.removal {
            None => record.disabled || record.pending() > 0,
            Some(_) => self.is_kept() && record.pending() > 0,
        };
        let hold = self.hold().filter(|_| matters);
        hold.or_else(|| {
            record
                .failing
                .as_ref()
                .filter(|_| record.pending() + record.ledger.dead > 0)
                .map(|(_, why)| why.clone())
        })
    }
}

pub(super) fn figures(ledger: &Ledger) -> OutboxStatus {
    let Ledger { accepted, delivered, dead, trimmed, damaged } = *ledger;
    OutboxStatus { accepted, delivered, dead, trimmed, damaged, ..OutboxStatus::default() }
}

impl OutboxActor {
    pub(super) fn lane_status(&self, slot: &Slot) -> LaneStatus {
        let (record, bytes) = (&slot.backlog.record, slot.counted.bytes());
        let state = match slot.routing {
            _ if record.disabled => LaneState::Disabled,
            Routing::Held(..) | Routing::Resolving(1..) if record.pending() > 0 => LaneState::Held,
            _ if slot.paused || self.dispatch.paused => LaneState::Paused,
            Routing::Held(..) | Routing::Resolving(1..) => LaneState::Idle,
            _ => LaneState::Active,
        };
        let needs = slot.blocked.as_ref().and_then(Blocked::needs);
        let lacks = |size| self.room().admits(bytes, slot.quota(), size).err();
        // No delivery is left that could make the room.
        let only_letters_are_in_the_way = match lacks(needs.unwrap_or(1)) {
            Some(Full::Lane) => record.pending() == 0,
            Some(Full::Outbox) => self.totals.backlog.items == 0,
            None => false,
        };
        let figures = OutboxStatus {
            pending: record.pending(),
            bytes,
            full: needs.is_some() || lacks(1).is_some(),
            clogged: slot.pace.is_stalled()
                || (only_letters_are_in_the_way && self.totals.dead_bytes > 0),
            oldest: (record.pending() > 0).then(|| self.timeline.since(record.oldest)),
            last_error: slot.trouble(),
            ..figures(&record.ledger)
        };
        let now = callboard_runtime::Clock::default().now();
        LaneStatus {
            tag: slot.tag.clone(),
            state,
            last_failure: record.failing.as_ref().map(|(_, why)| why.clone()),
            in_flight: slot
                .backlog
                .at_hand()
                .iter()
                .filter(|batch| batch.state == State::InFlight)
                .count(),
            next_attempt: slot.timer.and_then(|(at, _)| at.checked_duration_since(now)),
            figures,
        }
    }
}
