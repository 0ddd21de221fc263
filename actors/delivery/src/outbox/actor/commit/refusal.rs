//! Going on after the store has refused a write.

use std::time::Duration;

use callboard_runtime::Clock;
use callboard_store::StoreError;

use super::Write;
use crate::outbox::actor::{Due, OutboxActor};
use crate::{Event, PushError};

/// How long a store that has refused a write is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl OutboxActor {
    /// Takes back a write that failed. An error means that it may be on disk, and cannot be repeated.
    pub(super) fn revert(
        &mut self,
        Write { lanes, riders, .. }: Write,
        error: &StoreError,
    ) -> Result<(), ()> {
        self.parts.tell(Event::StoreFailed(error));
        let is_known =
            error.is_full() || lanes.iter().all(|(_, written, _)| written.is_repeatable());
        let pushes = lanes.iter().flat_map(|(_, _, pushes)| pushes);
        let count = pushes.filter(|waiting| !waiting.is_duplicate).count();
        let had_pushes = count > 0;
        // Pushes that do not fit together may fit apart, and would be refused together for ever.
        let is_split = count > 1 && matches!(error, StoreError::Full { .. });
        if is_split {
            self.commit.most_pushes = count / 2;
        }
        // Pushes wait for the quota, unless they would not fit in an empty store.
        let is_quota = matches!(error, StoreError::Full { needed, .. } if *needed <= self.capacity || self.totals.bytes() > 0);
        for (seat, written, mut pushes) in lanes {
            let Some(slot) = self.lanes.get_mut(seat) else { continue };
            if is_split {
                pushes.iter_mut().for_each(|waiting| waiting.is_duplicate = false);
                slot.pushes.splice(..0, pushes.drain(..));
            }
            let mut least_need = None;
            for waiting in pushes {
                if is_quota {
                    let needs = slot.estimate(&waiting.push.items);
                    slot.turn_away(waiting, needs);
                    self.commit.blocked.insert(seat);
                    least_need = least_need.into_iter().chain([needs]).min();
                } else {
                    waiting.reply.send(Err(PushError::Store(error.clone())));
                }
            }
            slot.backlog.revert(written);
            (slot.in_write, slot.open.is_uncounted) = (false, true);
            self.refresh(seat);
            least_need.into_iter().for_each(|needs| self.note_full(seat, needs));
        }
        self.commit.error = Some(error.clone());
        if !is_known {
            self.fail_pushes();
            return Err(());
        }
        let (commit, later) = (&mut self.commit, Clock::default().after(RETRY_AFTER));
        let since = std::mem::replace(&mut commit.waiting, riders);
        commit.waiting.flushes.extend(since.flushes);
        commit.waiting.retired.extend(since.retired);
        commit.waiting.removals.extend(since.removals);
        commit.waiting.letters = commit.waiting.letters.take().or(since.letters);
        (commit.without_pushes, commit.is_stuck, commit.is_urgent) =
            (had_pushes, !had_pushes, true);
        if is_split {
            return Ok(());
        }
        commit.store_is_full |= is_quota;
        if !is_quota {
            (commit.store_trouble, self.health_is_stale) = (Some(error.to_string()), true);
        }
        if !std::mem::replace(&mut commit.retry_is_timed, true) {
            self.deadlines.insert(later, Due::RetryStore);
        }
        Ok(())
    }

    pub(super) fn fail_pushes(&mut self) {
        let Some(error) = &self.commit.error else { return };
        for seat in &self.commit.listed {
            for waiting in
                self.lanes.get_mut(*seat).into_iter().flat_map(|slot| slot.pushes.drain(..))
            {
                waiting.reply.send(Err(PushError::Store(error.clone())));
            }
        }
    }

    pub(in crate::outbox::actor) fn retry_store(&mut self) {
        let commit = &mut self.commit;
        (commit.retry_is_timed, commit.is_stuck, commit.store_is_full) = (false, false, false);
        commit.is_urgent = true;
        self.release();
    }
}
