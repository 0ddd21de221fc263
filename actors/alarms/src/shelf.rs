//! What the actor needs from the place where alarms are kept.

use std::iter;
use std::time::SystemTime;

use callboard_runtime::Outcome;
use callboard_store::StoreError;

use crate::time::{Nanos, Readings};
use crate::{Alarm, AlarmError, AlarmId, AlarmsStatus, DeadLetter, Fired};

/// The most dead letters in one listing.
pub(crate) const PAGE: usize = 1000;
/// A batch of stored alarms closes at this size, so that all calls together hold little.
const BATCH_BYTES: usize = 256 << 10;

/// Memory, or a store. It outlives the actor's restarts.
pub(crate) trait Shelf<T>: Send + 'static {
    /// Stands for one attempt at one alarm.
    type Ticket: 'static;

    /// What becomes of pending alarms at a stop, for the shutdown report.
    const AT_STOP: &'static str;

    /// How many alarms are fired before their outcomes are settled.
    const ROUND: usize;

    /// Takes back the alarms whose tickets were lost with an earlier incarnation.
    fn recall(&mut self, now: Readings);

    /// Gets the next alarms ready to be taken.
    async fn prepare(&mut self, now: Readings) -> Result<(), StoreError>;

    /// Settles and removes `ended`, and then makes `changes`, adding to the effect of each.
    ///
    /// After an error, `ended` holds what is still to settle, and each effect says how far it got.
    async fn commit(
        &mut self,
        ended: &mut Vec<Ended<Self::Ticket>>,
        changes: Vec<Change<T>>,
        effects: &mut [Effect],
        now: Readings,
    ) -> Result<(), StoreError>;

    /// Adds due alarms to `batch`, the most overdue first, while it has room.
    fn take(&mut self, batch: &mut Batch<Self::Ticket, T>, now: Readings);

    /// How long until there may be something to take.
    fn time_to_next(&self, now: Readings) -> Option<Nanos>;

    /// Up to `most` of the first alarms on each dial, in any order, without those being fired.
    fn upcoming(&self, most: usize, now: Readings) -> Vec<Upcoming>;

    async fn due(&self, id: AlarmId) -> Result<Option<SystemTime>, StoreError>;

    async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter<T>>, StoreError>;

    /// A status with only the figures that the shelf knows.
    fn status(&self) -> AlarmsStatus;
}

/// An alarm that waits for its time, or for another attempt.
pub(crate) struct Upcoming {
    pub id: AlarmId,
    /// Below zero if it is overdue.
    pub wait: Nanos,
    pub failures: u32,
}

pub(crate) enum Change<T> {
    Set(Vec<Alarm<T>>),
    Cancel(AlarmId),
    Move(AlarmId, SystemTime),
    /// Removes the dead letters up to and including this number.
    Purge(u64),
}

/// What a [`Change`] did.
#[derive(Clone, Default)]
pub(crate) struct Effect {
    /// How many alarms or dead letters it was made to.
    pub count: u64,
    /// The last alarm that it set.
    pub id: Option<AlarmId>,
    /// Why it went no further.
    pub error: Option<AlarmError>,
}

/// The alarms for one call of the listener.
pub(crate) struct Batch<K, T> {
    pub tickets: Vec<K>,
    pub alarms: Vec<Fired<T>>,
    /// Those that came up and cannot be offered, each with the reason.
    pub unreadable: Vec<(K, AlarmId, String)>,
    /// As stored.
    pub bytes: usize,
    size: usize,
    room: usize,
}

impl<K, T> Batch<K, T> {
    pub fn new(size: usize, expected: usize) -> Self {
        let (tickets, alarms) = (Vec::with_capacity(expected), Vec::with_capacity(expected));
        Self { tickets, alarms, unreadable: Vec::new(), bytes: 0, size, room: size }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.alarms.len() < self.room && self.bytes < BATCH_BYTES
    }

    /// Whether an alarm that has failed so many times may join.
    pub fn admits(&self, failures: u32) -> bool {
        self.alarms.len() < self.size_after(failures)
    }

    /// Each failure halves an alarm's batches, so that one which always fails ends up alone and
    /// holds no other back.
    #[inline]
    fn size_after(&self, failures: u32) -> usize {
        self.size.unbounded_shr(failures).max(1)
    }

    #[inline(always)]
    pub fn push(&mut self, ticket: K, alarm: impl FnOnce(&K) -> Fired<T>) {
        // Unlike `push`, this grows the list first and then writes the alarm in place.
        self.alarms.extend(iter::once_with(|| alarm(&ticket)));
        self.tickets.push(ticket);
        let failures = self.alarms.last().map_or(0, |alarm| alarm.attempt - 1);
        self.room = self.room.min(self.size_after(failures));
    }
}

/// A call of the listener that is over.
pub(crate) struct Ended<K> {
    pub tickets: Vec<K>,
    pub outcome: Outcome,
}
