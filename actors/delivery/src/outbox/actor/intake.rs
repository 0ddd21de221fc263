//! Pushes: which are let into the next write, and which are told to wait.

use std::collections::HashSet;
use std::sync::Arc;

use callboard_priority::Seat;
use callboard_runtime::Reply;
use callboard_store::queue::{Bounds, Items, LaneRecord};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::OutboxActor;
use super::slot::{Hold, Routing, Slot};
use crate::PushError;
use crate::outbox::room::{Full, Room};

pub(in crate::outbox) struct Push {
    pub items: Items,
    pub id: Option<u128>,
    /// Its share of the memory for unstored pushes.
    pub _room: OwnedSemaphorePermit,
}

/// It closes when the push is worth making again. A value is the reason why it never will be.
type Signal = watch::Receiver<Option<PushError>>;

pub(in crate::outbox) enum Pushed {
    Stored,
    Duplicate,
    Full(Signal),
    Resolving(Signal),
}

pub(super) struct Waiting {
    pub push: Push,
    pub reply: Reply<Result<Pushed, PushError>>,
    pub is_duplicate: bool,
}

/// The pushes that have been told to wait.
pub(super) struct Blocked {
    signal: watch::Sender<Option<PushError>>,
    /// The room that the first of them needs, unless they wait for the resolver.
    needs: Option<u64>,
}

impl Blocked {
    pub fn lacks_room(&self) -> bool {
        self.needs().is_some()
    }

    /// The room that pushes are still waiting for.
    pub fn needs(&self) -> Option<u64> {
        self.needs.filter(|_| !self.signal.is_closed())
    }
}

impl Slot {
    fn signal(&mut self, needs: Option<u64>) -> Signal {
        let blocked =
            self.blocked.get_or_insert_with(|| Blocked { signal: watch::Sender::new(None), needs });
        if blocked.signal.is_closed() {
            blocked.needs = needs;
        }
        blocked.signal.subscribe()
    }

    pub(super) fn refusal(&self) -> Option<PushError> {
        let (why, tag) = (self.hold()?, self.tag.clone());
        Some(match self.routing {
            Routing::Held(Hold::Unresolved(_), _) => PushError::Unresolved { tag, why },
            Routing::Held(Hold::Unknown | Hold::Removed, _) => PushError::NoLane { tag, why },
            Routing::Set(_) | Routing::Resolving(_) => PushError::Disabled { tag, why },
        })
    }

    /// Has the pushes that wait try again, or fail if the lane takes none now.
    pub(super) fn unblock(&mut self) {
        if let Some(blocked) = self.blocked.take() {
            blocked.signal.send_replace(self.refusal());
        }
    }

    /// Tells a push to wait for room. Only delivery makes room, so the open batch closes.
    pub(super) fn turn_away(&mut self, waiting: Waiting, needs: u64) {
        self.open.flush = true;
        waiting.reply.send(Ok(Pushed::Full(self.signal(Some(needs)))));
    }

    /// The most that `items` will take on disk, but for rounding.
    pub(super) fn estimate(&self, items: &Items) -> u64 {
        let per_batch = self.route().map_or(1, |route| route.rules.batching.most_items());
        items.size() as u64 + (items.count() / per_batch) as u64 * Bounds::CHARGE
    }
}

impl OutboxActor {
    pub(super) fn room(&self) -> Room {
        let own_rows = self.lanes.len() as u64 * LaneRecord::CHARGE + self.ids.charge();
        let capacity =
            self.capacity.saturating_sub(own_rows).min(self.parts.quota.unwrap_or(u64::MAX));
        let is_shared =
            self.lanes.len() > 1 || self.parts.resolver.is_some() || self.parts.catch_all.is_some();
        Room { capacity, used: self.totals.bytes(), is_shared }
    }

    pub(super) fn take_push(
        &mut self,
        tag: Arc<str>,
        push: Push,
        reply: Reply<Result<Pushed, PushError>>,
    ) {
        let seat = match self.seat_for_push(&tag) {
            Ok(seat) => seat,
            Err(why) => return reply.send(Err(PushError::NoLane { tag, why })),
        };
        let Some(slot) = self.lanes.get_mut(seat) else { return };
        if matches!(slot.routing, Routing::Resolving(_)) {
            return reply.send(Ok(Pushed::Resolving(slot.signal(None))));
        }
        slot.pushes.push(Waiting { push, reply, is_duplicate: false });
        self.commit.list(seat, slot, true, &mut self.deadlines);
    }

    /// The pushes of a lane that go into the write being planned, which takes `most` more. Those
    /// beyond that stay for the next, and the rest are answered.
    pub(super) fn admit(
        &mut self,
        seat: Seat,
        room: &mut Room,
        most: &mut usize,
        ids: &mut HashSet<u128>,
    ) -> Vec<Waiting> {
        let Some(slot) = self.lanes.get_mut(seat).filter(|slot| !slot.pushes.is_empty()) else {
            return Vec::new();
        };
        let (pushes, refusal, mut held) =
            (std::mem::take(&mut slot.pushes), slot.refusal(), slot.counted.bytes());
        let (mut admitted, mut needs) = (Vec::with_capacity(pushes.len()), None);
        for mut waiting in pushes {
            let (id, size) = (waiting.push.id, slot.estimate(&waiting.push.items));
            if *most == 0 {
                slot.pushes.push(waiting);
            } else if id.is_some_and(|id| self.ids.contains(id)) {
                waiting.reply.send(Ok(Pushed::Duplicate));
            } else if let Some(refusal) = &refusal {
                waiting.reply.send(Err(refusal.clone()));
            } else if slot.route().is_none() {
                // It was removed and is being resolved again, so there is no rule to batch by.
                waiting.reply.send(Ok(Pushed::Resolving(slot.signal(None))));
            } else if id.is_some_and(|id| ids.contains(&id)) {
                // It is answered with the push that it repeats.
                waiting.is_duplicate = true;
                admitted.push(waiting);
            } else if slot.blocked.as_ref().is_some_and(Blocked::lacks_room) {
                // Behind those that wait, or small pushes could starve a large one.
                slot.turn_away(waiting, size);
            } else {
                let lack = room.admits(held, slot.quota(), size).err();
                if let Some(full) = lack.or(self.commit.store_is_full.then_some(Full::Outbox)) {
                    slot.turn_away(waiting, size);
                    self.commit.blocked.insert(seat);
                    needs = needs.or((full == Full::Outbox).then_some(size));
                    continue;
                }
                (held, room.used) = (held + size, room.used + size);
                *most -= 1;
                ids.extend(id);
                admitted.push(waiting);
            }
        }
        needs.into_iter().for_each(|needs| self.note_full(seat, needs));
        admitted
    }

    /// Has the pushes that now have room try again.
    pub(super) fn release(&mut self) {
        if self.commit.store_is_full {
            return;
        }
        let (room, mut crowded_out) = (self.room(), Vec::new());
        self.commit.blocked.retain(|seat| {
            let Some(slot) = self.lanes.get_mut(*seat) else { return false };
            let Some(needs) = slot.blocked.as_ref().and_then(Blocked::needs) else { return false };
            let fits = room.admits(slot.counted.bytes(), slot.quota(), needs);
            match fits {
                Ok(()) => slot.unblock(),
                Err(Full::Outbox) => crowded_out.push((*seat, needs)),
                Err(Full::Lane) => {}
            }
            fits.is_err()
        });
        crowded_out.into_iter().for_each(|(seat, needs)| self.note_full(seat, needs));
    }
}
