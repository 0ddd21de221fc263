//! What the actor needs from the place where alarms are kept.

use std::time::SystemTime;

use callboard_runtime::Outcome;
use callboard_store::StoreError;

use crate::time::{Nanos, Readings};
use crate::{Alarm, AlarmError, AlarmId, AlarmsStatus, DeadLetter, Fired};

/// The most dead letters in one listing.
pub(crate) const PAGE: usize = 1000;

/// Memory, or a store. It outlives the actor's restarts.
pub(crate) trait Shelf<T>: Send + 'static {
    /// Stands for one attempt at one alarm.
    type Ticket: 'static;

    /// What becomes of pending alarms at a stop, for the shutdown report.
    const AT_STOP: &'static str;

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

    /// The alarm that is most overdue.
    fn take(&mut self, now: Readings) -> Option<Taken<Self::Ticket, T>>;

    /// How long until there may be something to take.
    fn time_to_next(&self, now: Readings) -> Option<Nanos>;

    async fn due(&self, id: AlarmId) -> Result<Option<SystemTime>, StoreError>;

    async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter<T>>, StoreError>;

    /// A status with only the figures that the shelf knows.
    fn status(&self) -> AlarmsStatus;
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

impl Effect {
    #[inline]
    pub fn note_set(&mut self, result: Result<AlarmId, AlarmError>) {
        match result {
            Ok(id) => (self.count, self.id) = (self.count + 1, Some(id)),
            Err(error) => self.error = Some(error),
        }
    }
}

pub(crate) struct Taken<K, T> {
    pub ticket: K,
    /// As stored.
    pub bytes: usize,
    /// Or its id, and why it cannot be read.
    pub alarm: Result<Fired<T>, (AlarmId, String)>,
}

/// A call of the listener that is over.
pub(crate) struct Ended<K> {
    pub tickets: Vec<K>,
    pub outcome: Outcome,
}
