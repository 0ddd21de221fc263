//! One attempt at a batch, and what its verdict leads to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_priority::Seat;
use callboard_runtime::{Context, Task};
use callboard_store::queue::Letter;
use callboard_store::timeline::stamp;

use super::OutboxActor;
use crate::outbox::backlog::State;
use crate::outbox::pace::after;
use crate::outbox::route::Route;
use crate::verdict::clip;
use crate::{Answer, Batch, Event, Verdict};

/// How long a stop waits for attempts in flight. Their batches are kept either way; waiting only
/// spares the destinations a repeat.
const LAST_CHANCE: Duration = Duration::from_millis(500);

pub(super) struct Attempt {
    task: Task,
    bytes: usize,
    is_retry: bool,
}

impl OutboxActor {
    pub(super) fn attempt(&mut self, seat: Seat, place: usize, cx: &mut Context<Self>) {
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        let Some(route) = slot.route().cloned() else { return };
        let (began, is_retry) = (cx.clock().now(), slot.pace.is_failing());
        slot.pace.started(&route, began);
        slot.backlog.set_state(place, State::InFlight);
        let at_hand = &slot.backlog.at_hand()[place];
        let batch = Batch {
            tag: slot.tag.clone(),
            lane: slot.backlog.record.name.id,
            attempt: slot.backlog.attempts(at_hand.bounds.first).saturating_add(1),
            after_pause: slot.pace.follows_pause(),
            bounds: at_hand.bounds,
            runs: at_hand.runs.clone(),
            framing: self.parts.defaults.framing,
        };
        let (courier, offered, bytes) = (self.parts.courier.clone(), batch.clone(), at_hand.size());
        let (destination, origin) = (route.lane.destination.clone(), route.origin);
        let errand =
            async move { courier.attempt(destination, origin, offered).no_timeout().await };
        self.dispatch.started += 1;
        let id = self.dispatch.started;
        let task = cx.spawn(errand, async move |this, answer, cx| {
            this.forget_attempt(id);
            let answer = match answer {
                Ok(answer) => answer,
                Err(error) if error.never_ran() => return cx.fail(error),
                Err(_) => Verdict::Retry("the courier was restarted".into()).into(),
            };
            let now = cx.clock().now();
            this.parts.tell(Event::Attempted { batch: &batch, answer: &answer, took: now - began });
            this.judge(seat, &route, &batch, answer, now, cx);
            this.relieve(seat);
            this.refresh(seat);
            this.advance(cx).await;
        });
        let dispatch = &mut self.dispatch;
        for load in dispatch.loads(is_retry) {
            (load.attempts, load.bytes) = (load.attempts + 1, load.bytes + bytes);
        }
        dispatch.attempts.insert(id, Attempt { task, bytes, is_retry });
    }

    fn forget_attempt(&mut self, id: u64) {
        let dispatch = &mut self.dispatch;
        let Some(Attempt { task, bytes, is_retry }) = dispatch.attempts.remove(&id) else { return };
        task.cancel();
        for load in dispatch.loads(is_retry) {
            (load.attempts, load.bytes) = (load.attempts - 1, load.bytes - bytes);
        }
        dispatch.last_chance.take_if(|_| dispatch.attempts.is_empty()).inspect(Task::cancel);
    }

    fn judge(
        &mut self,
        seat: Seat,
        used: &Arc<Route>,
        batch: &Batch,
        answer: Answer,
        now: Instant,
        cx: &Context<Self>,
    ) {
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        let Some(place) = slot.backlog.place(batch.bounds.first) else { return };
        let (lane, verdict) = (batch.tag(), &answer.verdict);
        // An early attempt must not use up one of a limited number.
        let has_attempts_to_spare = used.lane.attempts.is_none();
        let may_be_woken = slot.pace.may_be_woken(verdict) && has_attempts_to_spare;
        self.dispatch.note_sleep(seat, slot, may_be_woken);
        let Some(why) = verdict.reason().map(clip) else {
            slot.backlog.settle(place, |ledger| &mut ledger.delivered);
            slot.pace.answered();
            slot.backlog.record.disabled = false;
            if slot.backlog.record.failing.take().is_some() {
                tracing::info!(actor = %cx.path(), lane, "delivery works again");
                self.wake_above(used.lane.priority.get_rank());
            }
            return;
        };
        slot.backlog.set_state(place, State::Ready);
        if matches!(verdict, Verdict::Split(_)) && batch.count() > 1 {
            slot.pace.answered();
            return slot.backlog.split(place);
        }

        let failing = &mut slot.backlog.record.failing;
        let since = failing.as_ref().map_or(self.timeline.now(), |(since, _)| *since);
        // The same failure again is not worth a write.
        if failing.replace((since, why.clone())).is_none_or(|(_, before)| before != why) {
            slot.backlog.touch();
        }
        let route = slot.route().filter(|route| Arc::ptr_eq(route, used)).cloned();
        let given_up = match (verdict, &route) {
            (Verdict::Reject(_) | Verdict::Split(_), _) => {
                slot.pace.answered();
                Some(why)
            }
            // The lane was removed or changed meanwhile, so this says nothing about its destination.
            (_, None) => None,
            (_, Some(route)) => {
                tracing::warn!(actor = %cx.path(), lane, attempt = batch.attempt, why, "an attempt failed");
                slot.pace.failed(verdict, route, now);
                let is_offline = matches!(verdict, Verdict::Offline(_));
                let used =
                    if is_offline { 0 } else { slot.backlog.use_attempt(batch.bounds.first) };
                if route.lane.in_flight > 1 {
                    slot.backlog
                        .set_state(place, State::Resting(after(now, route.backoff.wait(used))));
                }
                if route.lane.attempts.is_some() && !is_offline {
                    slot.backlog.touch();
                    self.commit.hurry();
                }
                let age = self.timeline.since(slot.backlog.at_hand()[place].stored.end);
                match (route.lane.attempts, route.lane.give_up_after) {
                    (Some(limit), _) if used >= limit => {
                        Some(format!("attempt {used} was the last allowed: {why}"))
                    }
                    (_, Some(limit)) if age > limit => {
                        Some(format!("it was not delivered within {limit:?}: {why}"))
                    }
                    _ => None,
                }
            }
        };
        let limit = route.and_then(|route| route.lane.disable_after);
        if limit.is_some_and(|limit| self.timeline.since(since) >= limit)
            && !slot.backlog.record.disabled
        {
            tracing::error!(actor = %cx.path(), lane, "a lane has failed for too long, and is disabled");
            slot.backlog.record.disabled = true;
            slot.backlog.touch();
            slot.unblock();
            self.parts.tell(Event::Disabled { tag: lane });
        }
        if let Some(reason) = given_up {
            self.bury_if_room(seat, place, reason, &answer, cx);
        }
    }

    /// Dead letters take more room than their items did. Once they have outgrown the quota, a batch
    /// stays in its lane instead.
    fn bury_if_room(
        &mut self,
        seat: Seat,
        place: usize,
        reason: String,
        answer: &Answer,
        cx: &Context<Self>,
    ) {
        let room = self.room();
        if room.used < room.capacity || self.totals.dead_bytes < room.capacity / 16 {
            return self.bury(seat, place, reason, answer, cx);
        }
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        let why =
            format!("there is no room for more dead letters, so replay or purge some: {reason}");
        if let Some(route) = slot.route().cloned() {
            slot.pace.stall(&route, cx.clock().now());
        }
        slot.backlog.record.failing.iter_mut().for_each(|(_, last)| last.clone_from(&why));
    }

    pub(super) fn bury(
        &mut self,
        seat: Seat,
        place: usize,
        reason: String,
        answer: &Answer,
        cx: &Context<Self>,
    ) {
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        let (lane, bounds) = (slot.backlog.record.name.id, slot.backlog.at_hand()[place].bounds);
        let (tag, items) = (&*slot.tag, u64::from(bounds.count));
        tracing::warn!(actor = %cx.path(), lane = tag, items, reason, "items became dead letters");
        self.parts.tell(Event::Dead { tag, items, reason: &reason });
        let like = Letter {
            id: self.record.next_letter,
            lane,
            count: 0,
            charge: 0,
            at: stamp(cx.clock().wall()),
            key: crate::batch::key(lane, &bounds),
            reason,
            status: answer.status,
            response: clip(&answer.response),
        };
        self.record.next_letter = slot.backlog.bury(place, like, &mut self.packer);
    }

    /// At a stop, waits a moment for the attempts of lanes that are not failing.
    pub(super) fn give_last_chance(&mut self, cx: &mut Context<Self>) {
        let retries = self.dispatch.attempts.iter().filter(|(_, attempt)| attempt.is_retry);
        Vec::from_iter(retries.map(|(id, _)| *id))
            .into_iter()
            .for_each(|id| self.forget_attempt(id));
        if !self.dispatch.attempts.is_empty() {
            self.dispatch.last_chance =
                Some(cx.spawn(cx.clock().sleep(LAST_CHANCE), async |this, (), _| {
                    this.dispatch.attempts.values().for_each(|attempt| attempt.task.cancel());
                }));
        }
    }
}
