//! Removing a lane, and dealing with its backlog.

use callboard_runtime::{Context, Reply};

use super::OutboxActor;
use super::slot::{Hold, Slot};
use super::trimming::Spare;
use crate::{Backlog, Verdict};

/// How much of a removed lane becomes dead letters in one write.
const BURIED_AT_ONCE: usize = 4 << 20;

impl Slot {
    /// Whether it was removed with its backlog kept.
    pub(super) fn is_kept(&self) -> bool {
        matches!(self.removal, Some((Backlog::Keep, _)))
    }

    pub(super) fn is_being_emptied(&self) -> bool {
        self.removal.is_some()
            && !self.is_kept()
            && (self.backlog.record.pending() > 0 || self.in_write)
    }
}

impl OutboxActor {
    pub(super) fn remove_route(&mut self, tag: &str, backlog: Backlog, reply: Reply<()>) {
        let mut orders = self.parts.orders.lock();
        orders.routes.remove(tag);
        orders.paused.remove(tag);
        drop(orders);
        let Some((seat, slot)) =
            self.tags.get(tag).and_then(|seat| Some((*seat, self.lanes.get_mut(*seat)?)))
        else {
            return reply.send(());
        };
        (slot.paused, slot.open.flush) = (false, true);
        let (_, waiting) = slot.removal.take().unzip();
        let mut waiting: Vec<_> = waiting.unwrap_or_default();
        // A lane that has callers waiting is in the queue already.
        if waiting.is_empty() {
            self.resolving.removed.push_back(seat);
        }
        waiting.retain(Reply::is_awaited);
        waiting.push(reply);
        slot.removal = Some((backlog, waiting));
        self.hold(seat, Hold::Removed, 0);
    }

    /// Deals with the backlogs of removed lanes.
    pub(super) fn empty_removed(&mut self, cx: &mut Context<Self>) {
        let mut reading = Vec::new();
        for _ in 0..self.resolving.removed.len() {
            // The rest go on as reads end, or thousands of backlogs could be in memory together.
            if !self.dispatch.may_read() {
                break;
            }
            let Some(seat) = self.resolving.removed.pop_front() else { break };
            while let Some(slot) = self.lanes.get_mut(seat)
                && let Some((backlog, _)) = slot.removal
                && backlog != Backlog::Keep
                && slot.backlog.unsaved_letters() < BURIED_AT_ONCE
            {
                match slot.spare() {
                    Spare::At(place) if backlog == Backlog::Discard => {
                        slot.backlog.settle(place, |ledger| &mut ledger.trimmed);
                    }
                    Spare::At(place) => {
                        self.bury(
                            seat,
                            place,
                            "its lane was removed".into(),
                            &Verdict::Done.into(),
                            cx,
                        );
                    }
                    Spare::Unread => {
                        self.read(seat, true, cx);
                        break;
                    }
                    Spare::None => break,
                }
            }
            self.refresh(seat);
            match self.lanes.get_mut(seat) {
                // It takes in its read before another lane starts one.
                Some(slot) if slot.is_being_emptied() && slot.reading => reading.push(seat),
                Some(slot) if slot.is_being_emptied() => self.resolving.removed.push_back(seat),
                Some(Slot { removal: Some((_, waiting)), .. }) => {
                    self.commit.waiting.removals.append(waiting);
                    self.commit.hurry();
                }
                _ => {}
            }
        }
        reading.into_iter().rev().for_each(|seat| self.resolving.removed.push_front(seat));
    }
}
