//! Which lane makes the next attempt, and reading the batches that it needs.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use callboard_priority::Seat;
use callboard_runtime::{Context, Task};

use super::OutboxActor;
use super::attempts::Attempt;
use super::refresh::Next;
use super::slot::Slot;
use crate::Event;
use crate::outbox::route::check_tag;

/// The memory for batches that are not in flight, over all lanes. Beyond it, a lane reads only what
/// its turn needs.
const CACHE_BYTES: u64 = 24 << 20;
/// No attempt starts while the batches in flight take this much. Failing lanes get half.
const IN_FLIGHT_BYTES: usize = 256 << 20;
const MOST_READS: usize = 8;
const READ_BYTES: usize = 2 << 20;
const SHORT_READ_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Dispatch {
    pub paused: bool,
    pub attempts: HashMap<u64, Attempt>,
    pub started: u64,
    pub all: Load,
    /// The attempts of lanes that were failing.
    pub retries: Load,
    reads: usize,
    parked: VecDeque<Seat>,
    /// Lanes in a backoff that a lower lane's recovery may end, by rank.
    sleeping: BTreeSet<(i16, Seat)>,
    /// Gives up on the attempts during a stop.
    pub last_chance: Option<Task>,
}

#[derive(Default)]
pub(super) struct Load {
    pub attempts: usize,
    pub bytes: usize,
}

impl Dispatch {
    pub fn may_read(&self) -> bool {
        self.reads < MOST_READS
    }

    pub fn note_sleep(&mut self, seat: Seat, slot: &mut Slot, may_be_woken: bool) {
        slot.sleeps_as.take().map(|rank| self.sleeping.remove(&(rank, seat)));
        slot.sleeps_as = may_be_woken.then(|| slot.rank());
        self.sleeping.extend(slot.sleeps_as.map(|rank| (rank, seat)));
    }

    /// The loads that an attempt counts towards.
    pub fn loads(&mut self, is_retry: bool) -> impl Iterator<Item = &mut Load> {
        is_retry.then_some(&mut self.retries).into_iter().chain([&mut self.all])
    }
}

impl Load {
    /// How many more attempts may start, given this `part` of what is allowed.
    fn room(&self, most: usize, part: usize) -> usize {
        if self.bytes >= IN_FLIGHT_BYTES / part {
            0
        } else {
            most.div_ceil(part).saturating_sub(self.attempts)
        }
    }
}

impl OutboxActor {
    pub(super) fn cache_room(&self) -> usize {
        CACHE_BYTES.saturating_sub(self.totals.cached) as usize
    }

    pub(super) fn deliver(&mut self, cx: &mut Context<Self>) {
        let most = self.parts.in_flight;
        let mut retries = self.dispatch.retries.room(most, 2);
        while retries > 0
            && let Some(seat) = self.dispatch.parked.pop_front()
        {
            let Some(slot) = self.lanes.get_mut(seat) else { continue };
            slot.parked = false;
            // One that was paused or emptied while it waited leaves its attempt to the next.
            retries -=
                usize::from(matches!(slot.next(cx.clock().now()), Next::Offer(_) | Next::Read));
            self.refresh(seat);
        }
        // A lane that reads keeps its place, or one of lower rank would take it meanwhile.
        while !self.dispatch.paused
            && !self.trimming.holds_delivery()
            && self.dispatch.all.room(most, 1) > self.dispatch.reads
            && let Some((seat, slot)) = self.lanes.whose()
        {
            match slot.next(cx.clock().now()) {
                Next::Offer(_) | Next::Read
                    if slot.pace.is_failing() && self.dispatch.retries.room(most, 2) == 0 =>
                {
                    slot.parked = true;
                    self.dispatch.parked.push_back(seat);
                }
                Next::Offer(place) => {
                    let is_low = slot.backlog.is_running_low();
                    self.lanes.gave(seat);
                    self.attempt(seat, place, cx);
                    if is_low
                        && self.cache_room() > READ_BYTES
                        && self.dispatch.reads < MOST_READS / 2
                    {
                        self.read(seat, false, cx);
                    }
                }
                Next::Read if !self.dispatch.may_read() => break,
                Next::Read => self.read(seat, true, cx),
                Next::WaitUntil(_) | Next::Nothing => {}
            }
            self.refresh(seat);
        }
    }

    /// Reads more of a lane, unless it is reading. It is `urgent` if its next batch is not all there.
    pub(super) fn read(&mut self, seat: Seat, urgent: bool, cx: &mut Context<Self>) {
        // Among many lanes, a long read would mostly be thrown away before its turn came.
        let bytes = if self.cache_room() > MOST_READS * READ_BYTES / 2 {
            READ_BYTES
        } else {
            SHORT_READ_BYTES
        };
        let Some(slot) = self.lanes.get_mut(seat).filter(|slot| !slot.reading) else { return };
        slot.reading = true;
        self.dispatch.reads += 1;
        cx.when(slot.backlog.read(&self.queue, bytes, urgent), async move |this, read, cx| {
            this.dispatch.reads -= 1;
            let read = match read {
                Ok(read) => read,
                Err(error) => return cx.fail(error),
            };
            if let Some(slot) = this.lanes.get_mut(seat) {
                slot.reading = false;
                let lost = slot.backlog.take_in(read);
                this.report_damage(seat, lost);
                this.refresh(seat);
            }
            this.advance(cx).await;
        });
    }

    /// Frees a lane's memory if others need it. A lane that is failing gives way sooner.
    pub(super) fn relieve(&mut self, seat: Seat) {
        let cached = self.totals.cached;
        if let Some(slot) = self.lanes.get_mut(seat).filter(|slot| !slot.reading)
            && cached > if slot.pace.is_failing() { CACHE_BYTES / 2 } else { CACHE_BYTES }
        {
            slot.backlog.unload();
        }
    }

    pub(super) fn report_damage(&self, seat: Seat, items: u64) {
        if let Some(Slot { tag, .. }) = self.lanes.get(seat).filter(|_| items > 0) {
            tracing::error!(lane = &**tag, items, "items are lost to damage in the store");
            self.parts.tell(Event::Damaged { tag, items });
        }
    }

    pub(super) fn pause(&mut self, tag: Option<Arc<str>>, paused: bool) -> Result<(), String> {
        let Some(tag) = tag else {
            (self.parts.orders.lock().all_paused, self.dispatch.paused) = (paused, paused);
            self.hurry(|_| !paused);
            return Ok(());
        };
        check_tag(&tag)?;
        let seat = self.seat_for_push(&tag).map_err(|why| format!("lane {tag:?}: {why}"))?;
        let Some(slot) = self.lanes.get_mut(seat) else { return Ok(()) };
        slot.paused = paused;
        if paused {
            self.parts.orders.lock().paused.insert(tag);
        } else {
            self.parts.orders.lock().paused.remove(&tag);
            slot.pace = Default::default();
            if std::mem::take(&mut slot.backlog.record.disabled) {
                slot.backlog.record.failing = None;
                slot.backlog.touch();
            }
        }
        self.refresh(seat);
        Ok(())
    }

    /// Ends the backoff of the lanes that `is_meant` picks.
    pub(super) fn hurry(&mut self, is_meant: impl Fn(&Slot) -> bool) {
        for seat in self.seats(None) {
            if let Some(slot) = self.lanes.get_mut(seat).filter(|slot| is_meant(slot)) {
                slot.pace.hurry();
                self.refresh(seat);
            }
        }
    }

    /// A lane of `rank` works again. Higher ones may have been failing on the same link, and would
    /// otherwise sit out their backoff while it takes all the turns.
    pub(super) fn wake_above(&mut self, rank: i16) {
        while let Some(&(_, seat)) = self.dispatch.sleeping.last().filter(|(its, _)| *its > rank) {
            self.dispatch.sleeping.pop_last();
            self.lanes.get_mut(seat).into_iter().for_each(|slot| slot.pace.wake());
            self.refresh(seat);
        }
    }

    pub(super) fn await_network(&self, cx: &mut Context<Self>) {
        let courier = self.parts.courier.clone();
        // If the courier restarts, trying again does no harm either.
        cx.when(
            async move { courier.network_changed().no_timeout().await },
            async |this, changed, cx| {
                if !changed.is_err_and(|error| error.never_ran()) {
                    this.network_changed();
                    this.await_network(cx);
                    this.advance(cx).await;
                }
            },
        );
    }
}
