//! What goes into the next write, and which open batches it closes.

use std::collections::HashSet;

use callboard_priority::Seat;
use callboard_runtime::Context;
use callboard_store::queue::Items;

use super::Riders;
use crate::outbox::actor::OutboxActor;
use crate::outbox::actor::intake::Waiting;
use crate::outbox::actor::letters::Page;
use crate::outbox::backlog::Additions;
use crate::outbox::cutter::Feed;

impl OutboxActor {
    /// What each listed lane brings, and what the batcher must hear about which of those.
    pub(super) fn plan(
        &mut self,
        riders: &mut Riders,
        ids: &mut HashSet<u128>,
        feeds: &mut Vec<(usize, Feed)>,
    ) -> Vec<(Seat, Additions, Vec<Waiting>)> {
        let (mut room, mut plans) = (self.room(), Vec::new());
        let without_pushes = std::mem::take(&mut self.commit.without_pushes);
        let mut most = if without_pushes { 0 } else { self.commit.most_pushes };
        for seat in riders.letters.iter().flat_map(Page::lanes) {
            if let Some(slot) = self.lanes.get_mut(seat) {
                self.commit.list(seat, slot, false, &mut self.deadlines);
            }
        }
        for seat in std::mem::take(&mut self.commit.listed) {
            let pushes = self.admit(seat, &mut room, &mut most, ids);
            let Some(slot) = self.lanes.get_mut(seat) else { continue };
            slot.listed = false;
            if !slot.pushes.is_empty() {
                self.commit.list(seat, slot, true, &mut self.deadlines);
            }
            let new = pushes.iter().filter(|waiting| !waiting.is_duplicate);
            let mut additions = Additions {
                items: Items::join(new.map(|waiting| &waiting.push.items)),
                close_unbatched: std::mem::take(&mut slot.open.is_uncounted),
                ..Additions::default()
            };
            if let Some(page) = &riders.letters {
                page.add_to(seat, &mut additions);
            }
            let expire = slot.closes_by_age(self.parts.trim.is_some());
            let is_due = expire && std::mem::take(&mut slot.open.is_due);
            // A flush that came after pushes still waiting here has to cover them too.
            let flush = slot.open.flush || !additions.replayed.is_empty();
            slot.open.flush &= !slot.pushes.is_empty();
            let (items, forget) = (additions.items.clone(), additions.close_unbatched);
            if items.count() > 0 || forget || ((is_due || flush) && slot.backlog.unbatched() > 0) {
                let route = slot.route().cloned();
                feeds.push((plans.len(), Feed { lane: seat, route, forget, expire, items, flush }));
            }
            additions.close_unbatched &= slot.backlog.unbatched() > 0;
            plans.push((seat, additions, pushes));
        }
        if most == 0 {
            // Pushes may have been left out, so the flushes wait with them.
            self.commit.waiting.flushes = std::mem::take(&mut riders.flushes);
            self.commit.is_urgent = true;
        }
        plans
    }

    pub(in crate::outbox::actor) fn await_age(&self, cx: &mut Context<Self>) {
        let cutter = self.parts.cutter.clone();
        cx.when(async move { cutter.due().no_timeout().await }, async |this, due, cx| {
            let Ok(due) = due else { return cx.fail("the batcher was restarted") };
            for seat in due {
                this.lanes.get_mut(seat).into_iter().for_each(|slot| slot.open.is_due = true);
                this.refresh(seat);
            }
            this.await_age(cx);
            this.advance(cx).await;
        });
    }
}
