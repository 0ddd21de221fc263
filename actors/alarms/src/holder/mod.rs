//! Alarms in memory, as a plain state machine.

mod chain;
mod slots;

use std::fmt;
use std::time::{Duration, SystemTime};

use callboard_runtime::{Backoff, Outcome};

use self::chain::Chain;
use self::slots::{Entry, Mark, Slots};
use crate::fate::{DEFAULT_BACKOFF, Fate, Run};
use crate::time::{self, Dial, Nanos, Readings};
use crate::{Alarm, AlarmError, AlarmId, Fired, Moment, Now};

pub(crate) const DEFAULT_LIMIT: u64 = 10_000_000;
/// Void marks are swept out of the chains once they outnumber the alarms by this many.
const SWEEP_SLACK: usize = 1024;

/// Holds alarms for any time, past or future. It reads no clock and sets no timer:
/// [`Alarms`](crate::Alarms) is the actor that drives one for you.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// use callboard_alarms::{Alarm, Holder, Now};
/// use callboard_runtime::Outcome;
///
/// let (start, minute) = (SystemTime::now(), Duration::from_secs(60));
/// let after = |steady| Now { wall: start + steady, steady };
/// let mut holder = Holder::new();
/// holder.set(Alarm::after(minute, "tea"), after(Duration::ZERO))?;
/// assert_eq!(holder.time_to_next(after(Duration::ZERO)), Some(minute));
///
/// let (ticket, alarm) = holder.take(after(minute)).unwrap();
/// assert_eq!(alarm.payload, "tea");
/// holder.settle(ticket, &Outcome::Done, after(minute));
/// assert!(holder.is_empty());
/// # Ok::<(), callboard_alarms::AlarmError>(())
/// ```
pub struct Holder<T> {
    slots: Slots<T>,
    /// By [`Dial`]. A cancelled or moved alarm leaves a void mark behind.
    chains: [Chain<Mark>; 2],
    backoff: Backoff,
    limit: u64,
}

/// Stands for one attempt, until it is given to the [`Holder::settle`] of the holder that made it.
#[derive(Debug)]
#[must_use = "the alarm stays pending, and does not fire again, until this is settled"]
pub struct Ticket(Mark);

impl<T> Default for Holder<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Holder<T> {
    /// No alarms.
    pub fn new() -> Self {
        let chains = [Chain::new(), Chain::new()];
        Self { slots: Slots::new(), chains, backoff: DEFAULT_BACKOFF, limit: DEFAULT_LIMIT }
    }

    /// The waits between attempts at one alarm. The default doubles from 1 s to 5 min.
    #[must_use]
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// The most pending alarms. The default is ten million, and it counts as at most `u32::MAX`.
    #[must_use]
    pub fn limit(mut self, alarms: u64) -> Self {
        self.limit = alarms.min(u32::MAX.into());
        self
    }

    /// How many alarms are pending, counting those that are taken and not settled.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether none is pending.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sets `alarm`, and gives its id.
    pub fn set(&mut self, alarm: Alarm<T>, now: Now) -> Result<AlarmId, AlarmError> {
        self.set_at(alarm, now.readings())
    }

    #[inline]
    pub(crate) fn set_at(&mut self, alarm: Alarm<T>, now: Readings) -> Result<AlarmId, AlarmError> {
        let due = alarm.admit(now.wall)?;
        let Alarm { id, repeat, replaces, payload, .. } = alarm;
        // Dropped last, since its destructor is the application's code.
        let mut _replaced = None;
        if let Some(id) = &id
            && let Some(slot) = self.slots.find(id)
        {
            if !replaces {
                return Ok(id.clone());
            }
            _replaced = self.slots.remove(slot);
        } else if self.len() as u64 >= self.limit {
            return Err(AlarmError::Full(self.limit));
        }
        let entry = Entry { due, failures: 0, is_out: false, repeat, payload };
        let (id, slot) = self.slots.insert(id, entry);
        self.arm(slot, Dial::Wall, time::since_epoch(due));
        Ok(id)
    }

    /// Removes an alarm, and gives its payload if it was pending.
    pub fn cancel(&mut self, id: impl Into<AlarmId>) -> Option<T> {
        let (_, entry) = self.slots.remove(self.slots.find(&id.into())?)?;
        Some(entry.payload)
    }

    /// Makes an alarm due at `time`, from its first attempt, and says whether it was pending.
    pub fn move_to(&mut self, id: impl Into<AlarmId>, time: impl Moment) -> bool {
        self.slots.find(&id.into()).map(|slot| self.start_run(slot, time.system_time())).is_some()
    }

    /// When an alarm is or was due, if it is pending.
    pub fn due(&self, id: impl Into<AlarmId>) -> Option<SystemTime> {
        self.slots.get(self.slots.find(&id.into())?).map(|(_, entry)| entry.due)
    }

    /// How long to wait before the next [`take`](Self::take), or `None` if nothing is waiting. It
    /// is never too long, but after a cancel or a move it can be too short.
    pub fn time_to_next(&self, now: Now) -> Option<Duration> {
        self.sooner(now.readings()).map(|(_, wait)| time::duration(wait))
    }

    /// Gives a copy of the alarm that is most overdue, if any is due.
    pub fn take(&mut self, now: Now) -> Option<(Ticket, Fired<T>)>
    where
        T: Clone,
    {
        self.take_at(now.readings())
    }

    #[inline]
    pub(crate) fn take_at(&mut self, now: Readings) -> Option<(Ticket, Fired<T>)>
    where
        T: Clone,
    {
        loop {
            let (dial, _) = self.sooner(now).filter(|(_, wait)| *wait <= 0)?;
            let mark = self.chains[dial as usize].pop(|next| self.slots.warm(*next))?;
            if self.slots.is_valid(mark) {
                let (id, entry) = self.slots.get_mut(mark.slot)?;
                // Before the copy, so that `recall` finds the alarm if that panics.
                entry.is_out = true;
                let (attempt, payload) = (entry.failures.saturating_add(1), entry.payload.clone());
                let fired = Fired { id: id.clone(), due: entry.due, attempt, payload };
                return Some((Ticket(mark), fired));
            }
        }
    }

    /// Ends an attempt: the alarm is finished, set for its next run or attempt, or handed back if
    /// it was rejected. Nothing happens if it has been cancelled, moved or replaced meanwhile.
    pub fn settle(&mut self, ticket: Ticket, outcome: &Outcome, now: Now) -> Option<Fired<T>> {
        self.settle_at(ticket, outcome, now.readings()).map(|(rejected, _)| rejected)
    }

    #[inline]
    pub(crate) fn settle_at<'a>(
        &mut self,
        Ticket(mark): Ticket,
        outcome: &'a Outcome,
        now: Readings,
    ) -> Option<(Fired<T>, &'a str)> {
        if !self.slots.is_valid(mark) {
            return None;
        }
        let (_, entry) = self.slots.get_mut(mark.slot)?;
        let run = Run { due: entry.due, failures: entry.failures, repeat: entry.repeat.as_ref() };
        match run.fate(outcome, &self.backoff, now) {
            Fate::Finished => drop(self.slots.remove(mark.slot)),
            Fate::Recurs(due) => self.start_run(mark.slot, due),
            Fate::Retried { failures, at } => {
                (entry.failures, entry.is_out) = (failures, false);
                self.arm(mark.slot, Dial::Steady, at);
            }
            Fate::Rejected(why) => {
                let (id, Entry { due, failures, payload, .. }) = self.slots.remove(mark.slot)?;
                return Some((
                    Fired { id, due, attempt: failures.saturating_add(1), payload },
                    why,
                ));
            }
        }
        None
    }

    /// Counts every attempt that is not settled as failed, for when their tickets are lost.
    pub fn recall(&mut self, now: Now) {
        self.recall_at(now.readings());
    }

    pub(crate) fn recall_at(&mut self, now: Readings) {
        for mark in self.slots.out() {
            self.settle_at(Ticket(mark), &Outcome::Retry(String::new()), now);
        }
    }

    #[inline]
    pub(crate) fn sooner(&self, now: Readings) -> Option<(Dial, Nanos)> {
        let [wall, steady] = &self.chains;
        now.sooner(wall.first(), steady.first())
    }

    fn start_run(&mut self, slot: u32, due: SystemTime) {
        if let Some((_, entry)) = self.slots.get_mut(slot) {
            (entry.due, entry.failures, entry.is_out) = (due, 0, false);
            self.arm(slot, Dial::Wall, time::since_epoch(due));
        }
    }

    #[inline]
    fn arm(&mut self, slot: u32, dial: Dial, at: Nanos) {
        let (mark, chain) = (self.slots.mark(slot), &mut self.chains[dial as usize]);
        chain.push(at, mark);
        if chain.len() > 2 * self.slots.len() + SWEEP_SLACK {
            chain.retain(|mark| self.slots.is_valid(*mark));
        }
    }
}

impl<T> fmt::Debug for Holder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Holder({} alarms)", self.len())
    }
}
