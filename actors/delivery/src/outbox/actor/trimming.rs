//! Dropping the oldest batches, to make room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;
use std::time::Duration;

use callboard_priority::Seat;
use callboard_runtime::{Clock, Context};
use callboard_store::charge;
use callboard_store::timeline::Stamp;

use super::slot::{Routing, Slot};
use super::{Due, OutboxActor};
use crate::outbox::backlog::State;
use crate::outbox::room::Room;
use crate::trim::Limit;
use crate::{Event, Size, TrimMode};

/// After a trim by age, how many milliseconds pass before the lanes are searched again.
const AGE_CHECK: u64 = 1000;
/// How often a push that waits has a trim look again, as batches grow old or come back from attempts.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Trimming {
    at_start: bool,
    /// A batch has closed.
    pub is_wanted: bool,
    /// The highest rank of a push that found the outbox full.
    full_for: Option<i16>,
    retry_is_timed: bool,
    /// Nothing is too old before this.
    age_check: Stamp,
    run: Option<Run>,
}

struct Run {
    /// By rank, and then by the age of their oldest item.
    lanes: BinaryHeap<Reverse<(i16, Stamp, Seat)>>,
    goal: Goal,
    old: Size,
    new: Size,
    dropped: BTreeMap<Arc<str>, u64>,
}

#[derive(Clone, Copy)]
enum Goal {
    Batches(u64),
    Bytes(u64),
    NoneBefore(Stamp),
}

/// The oldest batch of a lane that can be dropped.
pub(super) enum Spare {
    At(usize),
    Unread,
    None,
}

impl Trimming {
    pub fn holds_delivery(&self) -> bool {
        self.at_start
    }

    pub fn is_called_for(&self) -> bool {
        self.full_for.is_some() && self.run.is_none() && !self.at_start
    }

    /// A lane has new settings, so its items may be the oldest that can be dropped.
    pub fn look_at_ages(&mut self, oldest: Stamp) {
        self.age_check = self.age_check.min(oldest);
    }
}

impl Slot {
    /// A lane with no settings may be one that forbids it, whose resolver is down.
    pub(super) fn may_be_trimmed(&self) -> bool {
        self.route().is_some_and(|route| route.lane.may_be_trimmed)
    }

    /// At the start, one that is being resolved may turn out to allow it.
    pub(super) fn counts_for_trims(&self) -> bool {
        self.may_be_trimmed() || matches!(self.routing, Routing::Resolving(0))
    }

    pub(super) fn spare(&mut self) -> Spare {
        loop {
            match self.backlog.at_hand().iter().position(|batch| batch.state != State::InFlight) {
                Some(place) => return Spare::At(place),
                None if self.take_next() => {}
                None if self.backlog.has_more() => return Spare::Unread,
                None => return Spare::None,
            }
        }
    }
}

impl OutboxActor {
    /// Calls for a trim on behalf of a push that `needs` room, unless no trim could make that. It
    /// would drop all that other lanes store for as long as the push waited.
    pub(super) fn note_full(&mut self, seat: Seat, needs: u64) {
        let (Some(slot), room) = (self.lanes.get(seat), self.room()) else { return };
        let held = slot.counted.bytes() - slot.counted.trimmable.bytes;
        let emptied = Room { used: room.used - self.totals.trimmable.bytes, ..room };
        let could_fit =
            emptied.admits(held, None, needs).is_ok() && charge(0, needs as usize) < self.capacity;
        self.trimming.full_for = self.trimming.full_for.max(could_fit.then(|| slot.rank()));
    }

    pub(super) fn trim_at_start(&mut self) {
        let trim = self.parts.trim.filter(|trim| trim.applies(TrimMode::AtStart));
        // Delivery waits for this trim, so it is only called for if there is something to drop.
        self.trimming.at_start = trim.is_some_and(|trim| self.over(trim.limit).is_some());
        self.trimming.age_check = 0;
    }

    /// What to trim to, if the backlog is over `limit`.
    fn over(&mut self, limit: Limit) -> Option<Goal> {
        let (now, size) = (self.timeline.now(), self.totals.trimmable);
        match limit {
            Limit::Batches { max, to } if size.batches > max => Some(Goal::Batches(to)),
            Limit::Bytes { max, to } if size.bytes > max => Some(Goal::Bytes(to)),
            Limit::Age { max, to } if now >= self.trimming.age_check => {
                let [max, to] =
                    [max, to].map(|age| u64::try_from(age.as_millis()).unwrap_or(u64::MAX));
                let slots = self.lanes.iter().map(|(_, slot)| slot);
                let slots = slots.filter(|slot| slot.counts_for_trims());
                let records = slots.map(|slot| &slot.backlog.record);
                let oldest =
                    records.filter(|record| record.pending() > 0).map(|record| record.oldest).min();
                let too_old_at = oldest.unwrap_or(now).saturating_add(max);
                self.trimming.age_check =
                    if now > too_old_at { now + AGE_CHECK } else { too_old_at };
                (now > too_old_at).then_some(Goal::NoneBefore(now.saturating_sub(to)))
            }
            _ => None,
        }
    }

    fn begin_trim(&mut self) -> Option<Run> {
        let (trimming, size) = (&mut self.trimming, self.totals.trimmable);
        let (is_wanted, full_for) =
            (std::mem::take(&mut trimming.is_wanted), trimming.full_for.take());
        let trim = self.parts.trim?;
        let on_ready = trim.applies(TrimMode::OnReady);
        if !(trimming.at_start || (on_ready && (is_wanted || full_for.is_some()))) {
            return None;
        }
        if on_ready && full_for.is_some() && !std::mem::replace(&mut trimming.retry_is_timed, true)
        {
            self.deadlines.insert(Clock::default().after(RETRY_AFTER), Due::RetryTrim);
        }
        let (goal, highest) = match (self.over(trim.limit), trim.limit) {
            (Some(goal), _) => (goal, i16::MAX),
            (None, Limit::Bytes { to, .. }) if on_ready => {
                (Goal::Bytes(to.min(size.bytes / 10 * 9)), full_for?)
            }
            (None, _) => return None,
        };
        let lanes = self
            .lanes
            .iter()
            .filter(|(_, slot)| slot.backlog.has_batches() && slot.rank() <= highest);
        let lanes =
            lanes.map(|(seat, slot)| Reverse((slot.rank(), slot.backlog.record.oldest, seat)));
        Some(Run { lanes: lanes.collect(), goal, old: size, new: size, dropped: BTreeMap::new() })
    }

    pub(super) fn trim(&mut self, cx: &mut Context<Self>) {
        // At the start, ranks are not known until the resolver has answered.
        if self.trimming.at_start && !self.resolving.is_idle() {
            return;
        }
        while let Some(mut run) = self.trimming.run.take().or_else(|| self.begin_trim()) {
            if !self.go_on(&mut run, cx) {
                self.trimming.run = Some(run);
                return;
            }
            let Run { old, new, dropped, .. } = run;
            if new.items < old.items {
                for (lane, items) in &dropped {
                    tracing::warn!(actor = %cx.path(), lane = &**lane, items, "the oldest items were trimmed");
                }
                self.parts.tell(Event::Trimmed { old, new, lanes: &dropped });
                self.commit.hurry();
                // Pushes that came meanwhile may fit now. Those that do not say so after the write.
                self.trimming.full_for = None;
            }
            self.trimming.at_start = false;
        }
        self.trimming.at_start = false;
    }

    pub(super) fn retry_trim(&mut self) {
        self.trimming.retry_is_timed = false;
        self.release();
    }

    /// Says whether the trim has ended. Otherwise it waits for a read.
    fn go_on(&mut self, run: &mut Run, cx: &mut Context<Self>) -> bool {
        while let Some(&Reverse((rank, _, seat))) = run.lanes.peek() {
            // Delivery beside the trim counts towards its goal, and new pushes do not count against it.
            let now = self.totals.trimmable;
            match run.goal {
                Goal::Batches(to) if now.batches.min(run.new.batches) <= to => break,
                Goal::Bytes(to) if now.bytes.min(run.new.bytes) <= to => break,
                _ => {}
            }
            let Some(slot) = self.lanes.get_mut(seat).filter(|slot| slot.may_be_trimmed()) else {
                run.lanes.pop();
                continue;
            };
            let place = match slot.spare() {
                Spare::At(place) => Some(place),
                Spare::None => None,
                Spare::Unread => {
                    self.read(seat, true, cx);
                    return false;
                }
            };
            run.lanes.pop();
            let is_old = |place: &usize| match run.goal {
                Goal::NoneBefore(cutoff) => slot.backlog.at_hand()[*place].stored.end < cutoff,
                _ => true,
            };
            if let Some(place) = place.filter(is_old) {
                let before = slot.backlog.size();
                let dropped = slot.backlog.settle(place, |ledger| &mut ledger.trimmed);
                let after = slot.backlog.size();
                *run.dropped.entry(slot.tag.clone()).or_default() += before.items - after.items;
                run.new.batches = run.new.batches.saturating_sub(1);
                run.new.items = run.new.items.saturating_sub(before.items - after.items);
                run.new.bytes = run.new.bytes.saturating_sub(before.bytes - after.bytes);
                run.lanes.push(Reverse((
                    rank,
                    slot.backlog.record.oldest.max(dropped.stored.end),
                    seat,
                )));
            }
            self.relieve(seat);
            self.refresh(seat);
        }
        true
    }
}
