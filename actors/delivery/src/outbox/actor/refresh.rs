//! Bringing the actor's lists and totals into line with a lane that has changed.

use std::time::Instant;

use callboard_priority::Seat;
use callboard_runtime::{Clock, Context, Health};

use super::slot::{Routing, Slot, Totals};
use super::{Due, OutboxActor};
use crate::outbox::backlog::State;
use crate::{Event, Size};

/// What a lane would do with a turn.
pub(super) enum Next {
    /// Offer the batch at this place.
    Offer(usize),
    Read,
    WaitUntil(Instant),
    Nothing,
}

impl Slot {
    pub(super) fn next(&mut self, now: Instant) -> Next {
        let is_parked = self.parked && self.pace.is_failing();
        let is_held = self.paused || is_parked || self.backlog.record.disabled;
        // Waiting for the write bounds the memory of dead letters.
        let Some(width) = self
            .route()
            .map(|route| route.lane.in_flight)
            .filter(|_| !is_held && !self.backlog.awaits_write())
        else {
            return Next::Nothing;
        };
        if let Some(later) = self.pace.not_before().filter(|later| *later > now) {
            return if self.backlog.has_batches() { Next::WaitUntil(later) } else { Next::Nothing };
        }
        while self.backlog.at_hand().len() < width && self.take_next() {}
        let (batches, mut soonest) = (self.backlog.at_hand(), None::<Instant>);
        // After a split, or a change of settings, one in flight may be beyond the width.
        if batches.iter().filter(|batch| batch.state == State::InFlight).count() >= width {
            return Next::Nothing;
        }
        for (place, batch) in batches.iter().enumerate().take(width) {
            match batch.state {
                State::Resting(until) if until > now => {
                    soonest = Some(soonest.map_or(until, |other| other.min(until)))
                }
                State::Ready | State::Resting(_) => return Next::Offer(place),
                State::Unsaved | State::InFlight => {}
            }
        }
        if batches.len() < width && self.backlog.has_more() && !self.reading {
            return Next::Read;
        }
        soonest.map_or(Next::Nothing, Next::WaitUntil)
    }

    /// Whether the open batch closes at its age. Behind batches that are failing it could not leave
    /// anyway, and a long outage would pile up tiny ones.
    pub(super) fn closes_by_age(&self, has_trim: bool) -> bool {
        (has_trim && self.may_be_trimmed())
            || !(self.pace.is_failing() && self.backlog.has_batches())
    }
}

impl OutboxActor {
    pub(super) fn refresh(&mut self, seat: Seat) {
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        let next = slot.next(Clock::default().now());
        let until = if let Next::WaitUntil(until) = next { Some(until) } else { None };
        if slot.timer.map(|(at, _)| at) != until {
            slot.timer.inspect(|(_, id)| _ = self.deadlines.cancel(*id));
            slot.timer = until.map(|at| (at, self.deadlines.insert(at, Due::Lane(seat))));
        }

        let (backlog, record) = (slot.backlog.size(), &slot.backlog.record);
        let counted = Totals {
            backlog,
            trimmable: if slot.counts_for_trims() { backlog } else { Size::default() },
            dead_bytes: record.dead_charged,
            cached: slot.backlog.cached() as u64,
        };
        let before = std::mem::replace(&mut slot.counted, counted);
        self.totals.replace(&before, &counted);
        if before.backlog.items > 0 && backlog.items == 0 {
            self.parts.tell(Event::Emptied { tag: &slot.tag });
        }

        let trouble = slot.trouble();
        if trouble.as_ref() != self.troubles.get(&slot.tag) {
            self.health_is_stale = true;
            match trouble {
                Some(why) => self.troubles.insert(slot.tag.clone(), why),
                None => self.troubles.remove(&slot.tag),
            };
        }
        slot.answer_flushes();

        let is_due = slot.open.is_due && slot.closes_by_age(self.parts.trim.is_some());
        let is_urgent =
            is_due || slot.open.flush || slot.open.is_uncounted || slot.backlog.awaits_write();
        if is_urgent || slot.backlog.has_unsaved() {
            self.commit.list(seat, slot, is_urgent, &mut self.deadlines);
        }
        let is_spent = backlog.items + slot.backlog.record.ledger.dead == 0 && slot.is_unused();
        match next {
            _ if is_spent => self.retire(seat),
            Next::Offer(_) | Next::Read => self.lanes.wake(seat),
            Next::WaitUntil(_) | Next::Nothing => self.lanes.sleep(seat),
        }
    }

    /// The first trouble, and how many more there are.
    pub(super) fn trouble(&self) -> Option<String> {
        self.commit.store_trouble.clone().or_else(|| {
            let (tag, why) = self.troubles.first_key_value()?;
            let lane = if tag.is_empty() { String::new() } else { format!("lane {tag:?}: ") };
            Some(match self.troubles.len() - 1 {
                0 => format!("{lane}{why}"),
                more => format!("{lane}{why} (other lanes in trouble: {more})"),
            })
        })
    }

    pub(super) fn publish_health(&mut self, cx: &Context<Self>) {
        if std::mem::take(&mut self.health_is_stale) {
            let bad = if self.commit.store_trouble.is_some() {
                Health::Failing
            } else {
                Health::Degraded
            };
            cx.set_health(self.trouble().map_or(Health::Good, bad));
        }
    }
}

impl Slot {
    /// Whether it was removed, or never found a destination, and nothing is under way for it.
    fn is_unused(&self) -> bool {
        let is_unwanted = self.removal.is_some() || self.backlog.record.next == 0;
        matches!(self.routing, Routing::Held(..))
            && is_unwanted
            && self.pushes.is_empty()
            && !self.in_write
    }
}
