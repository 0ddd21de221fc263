//! Lanes coming, getting their settings, and going.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use callboard_priority::{Priority, Seat};
use callboard_runtime::{Backoff, Clock, Context, catch_panic};
use callboard_store::queue::LaneRecord;

use super::slot::{Hold, Routing, Slot};
use super::{Due, OutboxActor};
use crate::outbox::backlog::Backlog;
use crate::outbox::route::{Route, check_tag};
use crate::{Lane, Origin};

const MOST_LANES: usize = 100_000;
const MOST_RESOLVING: usize = 64;
const RESOLVE_WITHIN: Duration = Duration::from_secs(30);
const RESOLVE_AGAIN: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

#[derive(Default)]
pub(super) struct Resolving {
    queued: VecDeque<Seat>,
    running: usize,
    /// Lanes whose backlog is being dropped.
    pub removed: VecDeque<Seat>,
}

impl Resolving {
    pub fn is_idle(&self) -> bool {
        self.running == 0 && self.queued.is_empty()
    }
}

impl OutboxActor {
    /// Seats the stored lanes and the declared ones.
    pub(super) fn seat_lanes(&mut self) -> Result<(), String> {
        self.dispatch.paused = self.parts.orders.lock().all_paused;
        for record in std::mem::take(&mut self.stored) {
            let route = self.parts.orders.lock().routes.get(&*record.name.tag).cloned();
            // One with nothing to deliver is resolved at its next push.
            let is_wanted = route.is_some() || record.pending() > 0;
            let seat = self.seat(Backlog::new(record, true));
            match route {
                Some(route) => self.adopt(seat, route)?,
                None if is_wanted => self.look_up(seat, 0),
                None => self.hold(seat, Hold::Unknown, 0),
            }
        }
        let tags: Vec<_> = self.parts.orders.lock().routes.clone().into_iter().collect();
        for (tag, route) in tags {
            if !self.tags.contains_key(&tag) {
                let seat = self.seat_new(&tag)?;
                self.adopt(seat, route)?;
            }
        }
        Ok(())
    }

    fn seat(&mut self, backlog: Backlog) -> Seat {
        let paused = self.parts.orders.lock().paused.contains(&*backlog.record.name.tag);
        let slot = Slot::new(backlog, paused);
        let tag = slot.tag.clone();
        let seat =
            self.lanes.add(Priority::default(), slot).expect("there are fewer lanes than seats");
        self.tags.insert(tag, seat);
        seat
    }

    fn seat_new(&mut self, tag: &str) -> Result<Seat, String> {
        check_tag(tag)?;
        if self.lanes.len() >= MOST_LANES {
            return Err(format!("an outbox may have at most {MOST_LANES} lanes"));
        }
        let record = LaneRecord::new(tag, &self.parts.defaults.framing.encoding());
        Ok(self.seat(Backlog::new(record, false)))
    }

    /// The lane of `tag`, which is made or looked up again if it has no settings and could get some.
    pub(super) fn seat_for_push(&mut self, tag: &str) -> Result<Seat, String> {
        let could_resolve = self.parts.resolver.is_some() || self.parts.catch_all.is_some();
        let seat = match self.tags.get(tag) {
            Some(seat) => *seat,
            None if could_resolve => {
                let seat = self.seat_new(tag)?;
                self.look_up(seat, 0);
                return self.tags.get(tag).copied().ok_or_else(|| Hold::Unknown.to_string());
            }
            None => return Err(Hold::Unknown.to_string()),
        };
        if let Some(slot) = self.lanes.get_mut(seat).filter(|_| could_resolve)
            && let Routing::Held(_, tries) = slot.routing
            && (slot.removal.is_none() || slot.is_kept() || slot.backlog.record.pending() == 0)
        {
            self.commit.end_removal(slot);
            self.look_up(seat, tries);
        }
        Ok(seat)
    }

    fn look_up(&mut self, seat: Seat, tries: u32) {
        // A push with no tag is no customer's, though a resolver may take any text for a name.
        let is_untagged = self.lanes.get(seat).is_some_and(|slot| slot.tag.is_empty());
        if self.parts.resolver.is_none() || is_untagged {
            return self.resolved(seat, Ok(None), tries);
        }
        self.lanes
            .get_mut(seat)
            .into_iter()
            .for_each(|slot| slot.routing = Routing::Resolving(tries));
        self.resolving.queued.push_back(seat);
        self.refresh(seat);
    }

    pub(super) fn resolve_again(&mut self, seat: Seat) {
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        slot.resolve_is_timed = false;
        if let Routing::Held(_, tries) = slot.routing
            && slot.removal.is_none()
        {
            self.look_up(seat, tries);
        }
    }

    /// Has a lane that was idle without settings look for some, now that it has a backlog.
    pub(super) fn wake_for_replay(&mut self, seat: Seat) {
        if let Some(slot) =
            self.lanes.get_mut(seat).filter(|slot| matches!(slot.routing, Routing::Held(..)))
        {
            match &mut slot.removal {
                Some((backlog, _)) => *backlog = crate::Backlog::Keep,
                None => self.look_up(seat, 0),
            }
            self.refresh(seat);
        }
    }

    pub(super) fn resolve(&mut self, cx: &mut Context<Self>) {
        while self.resolving.running < MOST_RESOLVING
            && let Some(seat) = self.resolving.queued.pop_front()
        {
            let Some((slot, resolver)) = self.lanes.get(seat).zip(self.parts.resolver.clone())
            else {
                continue;
            };
            self.resolving.running += 1;
            let asked =
                tokio::time::timeout(RESOLVE_WITHIN, catch_panic(resolver(slot.tag.to_string())));
            cx.when(asked, async move |this, answer, cx| {
                this.resolving.running -= 1;
                let answer = match answer {
                    Ok(Ok(answer)) => {
                        answer.map_err(|error| format!("the resolver failed: {error}"))
                    }
                    Ok(Err(panic)) => Err(format!("the resolver {panic}")),
                    Err(_) => Err(format!("the resolver did not answer within {RESOLVE_WITHIN:?}")),
                };
                // Unless it has been set or removed meanwhile.
                if let Some(&Routing::Resolving(tries)) =
                    this.lanes.get(seat).map(|slot| &slot.routing)
                {
                    this.resolved(seat, answer, tries);
                }
                this.advance(cx).await;
            });
        }
    }

    fn resolved(&mut self, seat: Seat, answer: Result<Option<Lane>, String>, tries: u32) {
        let Some(slot) = self.lanes.get(seat) else { return };
        let record = &slot.backlog.record;
        let is_free = record.name.catch_all || record.pending() + record.ledger.dead == 0;
        let route = answer.and_then(|lane| match lane {
            Some(lane) => {
                self.parts.defaults.route(Some(&slot.tag), lane, Origin::Dynamic).map(Some)
            }
            None => Ok(self.parts.catch_all.clone().filter(|_| is_free)),
        });
        let why = match route.and_then(|route| route.map(|it| self.adopt(seat, it)).transpose()) {
            Ok(Some(())) => return,
            Ok(None) => Hold::Unknown,
            Err(why) => Hold::Unresolved(why),
        };
        self.hold(seat, why, tries.saturating_add(1));
    }

    fn adopt(&mut self, seat: Seat, route: Arc<Route>) -> Result<(), String> {
        let Some(slot) = self.lanes.get_mut(seat) else { return Ok(()) };
        let (record, encoding) = (&mut slot.backlog.record, self.parts.defaults.framing.encoding());
        if record.name.encoding != encoding && record.pending() + record.ledger.dead > 0 {
            let stored = &record.name.encoding;
            return Err(format!(
                "the backlog was stored with the codec {stored:?}, so deliver it with that, and replay or purge its dead letters, before changing to {encoding:?}"
            ));
        }
        if (&record.name.encoding, record.name.catch_all) != (&encoding, route.is_catch_all) {
            (record.name.encoding, record.name.catch_all) = (encoding, route.is_catch_all);
            slot.backlog.touch_name();
        }
        if slot.backlog.record.pending() > 0 {
            self.trimming.look_at_ages(slot.backlog.record.oldest);
        }
        let priority = route.lane.priority;
        (slot.routing, slot.pace) = (Routing::Set(route), Default::default());
        self.commit.end_removal(slot);
        slot.unblock();
        self.lanes.set_priority(seat, priority)?;
        self.refresh(seat);
        Ok(())
    }

    pub(super) fn hold(&mut self, seat: Seat, why: Hold, tries: u32) {
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        if slot.backlog.record.pending() > 0 && slot.removal.is_none() {
            tracing::warn!(lane = &*slot.tag, %why, "a lane's backlog is held");
            if self.parts.resolver.is_some() && !std::mem::replace(&mut slot.resolve_is_timed, true)
            {
                self.deadlines
                    .insert(Clock::default().after(RESOLVE_AGAIN.wait(tries)), Due::Resolve(seat));
            }
        }
        slot.routing = Routing::Held(why, tries);
        slot.unblock();
        self.refresh(seat);
    }

    pub(super) fn set_route(&mut self, tag: Arc<str>, lane: Lane) -> Result<(), String> {
        let route = self.parts.defaults.route(Some(&tag), lane, Origin::Dynamic)?;
        let seat = self.tags.get(&tag).copied().map_or_else(|| self.seat_new(&tag), Ok)?;
        if self.lanes.get(seat).is_some_and(Slot::is_being_emptied) {
            return Err(format!("the lane {tag:?} is still being removed"));
        }
        self.adopt(seat, route.clone())?;
        // A new destination does not answer for the time that the old one failed.
        if let Some(slot) = self.lanes.get_mut(seat)
            && let Some((since, _)) = &mut slot.backlog.record.failing
        {
            *since = self.timeline.now();
        }
        self.parts.orders.lock().routes.insert(tag, route);
        Ok(())
    }

    /// Forgets a lane that holds nothing. Its counts stay in the outbox's.
    pub(super) fn retire(&mut self, seat: Seat) {
        let Some(mut slot) = self.lanes.remove(seat) else { return };
        if self.tags.get(&slot.tag) == Some(&seat) {
            self.tags.remove(&slot.tag);
        }
        self.totals.replace(&slot.counted, &Default::default());
        self.dispatch.note_sleep(seat, &mut slot, false);
        self.parts.orders.lock().paused.remove(&slot.tag);
        let record = &slot.backlog.record;
        if record.next > 0 {
            self.record.retired += record.ledger;
            self.commit.waiting.retired.push(record.name.id);
        }
        self.commit.end_removal(&mut slot);
        self.commit.hurry();
    }
}
