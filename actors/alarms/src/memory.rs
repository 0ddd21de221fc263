//! The shelf for alarms that end with the process.

use std::collections::VecDeque;
use std::time::SystemTime;

use callboard_store::StoreError;

use crate::shelf::{Batch, Change, Effect, Ended, PAGE, Shelf, Upcoming};
use crate::time::{Nanos, Readings};
use crate::{AlarmId, AlarmsStatus, DeadLetter, Fired, Holder, Ticket};

pub(crate) struct Memory<T> {
    holder: Holder<T>,
    dead: DeadLetters<T>,
}

struct DeadLetters<T> {
    /// Up to [`PAGE`] of them. All have been counted and logged.
    latest: VecDeque<DeadLetter<T>>,
    count: u64,
}

impl<T> DeadLetters<T> {
    fn add(&mut self, Fired { id, due, payload, .. }: Fired<T>, reason: &str) {
        if self.latest.len() == PAGE {
            self.latest.pop_front();
        }
        self.count += 1;
        let (number, reason) = (self.count, reason.into());
        self.latest.push_back(DeadLetter { number, id, due, reason, payload: Ok(payload) });
    }
}

impl<T> Memory<T> {
    pub fn new(holder: Holder<T>) -> Self {
        Self { holder, dead: DeadLetters { latest: VecDeque::new(), count: 0 } }
    }

    fn change(&mut self, change: Change<T>, effect: &mut Effect, now: Readings) {
        match change {
            Change::Set(alarms) => *effect = self.holder.set_all(alarms, now),
            Change::Cancel(id) => effect.count = self.holder.cancel(id).is_some().into(),
            Change::Move(id, time) => effect.count = self.holder.move_to(id, time).into(),
            Change::Purge(through) => {
                let count = self.dead.latest.partition_point(|letter| letter.number <= through);
                effect.count = self.dead.latest.drain(..count).len() as u64;
            }
        }
    }
}

impl<T: Clone + Send + 'static> Shelf<T> for Memory<T> {
    type Ticket = Ticket;

    const AT_STOP: &'static str = "dropped, as they were only in memory";
    /// Few enough that their slots are still in the processor's caches.
    const ROUND: usize = 512;

    fn recall(&mut self, now: Readings) {
        self.holder.recall_at(now);
    }

    async fn prepare(&mut self, _: Readings) -> Result<(), StoreError> {
        Ok(())
    }

    async fn commit(
        &mut self,
        ended: &mut Vec<Ended<Ticket>>,
        changes: Vec<Change<T>>,
        effects: &mut [Effect],
        now: Readings,
    ) -> Result<(), StoreError> {
        for Ended { tickets, outcome } in ended.drain(..) {
            for ticket in tickets {
                self.holder
                    .settle_at(ticket, &outcome, now, |alarm, why| self.dead.add(alarm, why));
            }
        }
        for (change, effect) in changes.into_iter().zip(effects) {
            self.change(change, effect, now);
        }
        self.holder.trim();
        Ok(())
    }

    fn take(&mut self, batch: &mut Batch<Ticket, T>, now: Readings) {
        while batch.has_room()
            && let Some(ticket) = self.holder.next_ticket(now, |failures| batch.admits(failures))
        {
            batch.push(ticket, |ticket| self.holder.copy(ticket));
        }
    }

    fn time_to_next(&self, now: Readings) -> Option<Nanos> {
        self.holder.sooner(now).map(|(_, wait)| wait)
    }

    fn upcoming(&self, most: usize, now: Readings) -> Vec<Upcoming> {
        self.holder.upcoming(most, now)
    }

    async fn due(&self, id: AlarmId) -> Result<Option<SystemTime>, StoreError> {
        Ok(self.holder.due(id))
    }

    async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter<T>>, StoreError> {
        Ok(self.dead.latest.iter().filter(|letter| letter.number > after).cloned().collect())
    }

    fn status(&self) -> AlarmsStatus {
        let (pending, dead_letters) = (self.holder.len() as u64, self.dead.latest.len() as u64);
        AlarmsStatus { pending, dead_letters, ..AlarmsStatus::default() }
    }
}

/// Unlike a stop hook, this also runs when the actor was cut off or its tree gave up.
impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        if !self.holder.is_empty() {
            tracing::warn!(alarms = self.holder.len(), "pending alarms in memory were dropped");
        }
    }
}
