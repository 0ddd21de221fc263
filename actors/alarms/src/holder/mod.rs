//! Alarms in memory, as a plain state machine.

mod attempts;
mod chain;
mod slots;

use std::fmt;
use std::time::{Duration, SystemTime};

use callboard_runtime::Backoff;

pub use self::attempts::Ticket;
use self::chain::Chain;
use self::slots::{Mark, Slots};
use crate::fate::DEFAULT_BACKOFF;
use crate::shelf::{Effect, Upcoming};
use crate::time::{self, Dial, Nanos, Readings};
use crate::{Alarm, AlarmError, AlarmId, Moment, Now};

pub(crate) const DEFAULT_LIMIT: u64 = 10_000_000;
/// Void marks are swept out of the chains once they outnumber the alarms by this many.
const SWEEP_SLACK: usize = 1024;
/// A listing looks at no more alarms than this, so that it never holds up those that are due.
const MOST_COMPARED: usize = 8192;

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

    /// The most pending alarms. The default is ten million, and it counts as at most two billion.
    #[must_use]
    pub fn limit(mut self, alarms: u64) -> Self {
        self.limit = alarms.min(2_000_000_000);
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
        let slot = self.place(alarm, now.readings()).map_err(|refusal| *refusal)?;
        Ok(self.slots.id(slot))
    }

    /// Sets `alarms` until one is refused.
    pub(crate) fn set_all(&mut self, alarms: Vec<Alarm<T>>, now: Readings) -> Effect {
        let (mut count, mut last) = (0, None);
        let placed = alarms.into_iter().try_for_each(|alarm| {
            self.place(alarm, now).map(|slot| (count, last) = (count + 1, Some(slot)))
        });
        let error = placed.err().map(|refusal| *refusal);
        Effect { count, id: last.map(|slot| self.slots.id(slot)), error }
    }

    /// The error is boxed so that the result fits in registers.
    #[inline(always)]
    fn place(&mut self, alarm: Alarm<T>, now: Readings) -> Result<u32, Box<AlarmError>> {
        let due = alarm.admit(now.wall)?;
        // Dropped last, since its destructor is the application's code.
        let _replaced = match alarm.id.as_ref().and_then(|id| self.slots.find(id)) {
            Some(slot) if !alarm.replaces => return Ok(slot),
            Some(slot) if self.is_continued_by(slot, &alarm) => {
                self.slots.get_mut(slot).payload.replace(alarm.payload);
                return Ok(slot);
            }
            Some(slot) => self.slots.remove(slot),
            None if (self.len() as u64) < self.limit => None,
            None => return Err(AlarmError::Full(self.limit).into()),
        };
        let slot = self.slots.insert(alarm.id, alarm.repeat, alarm.payload);
        self.start_run(slot, due);
        Ok(slot)
    }

    fn is_continued_by(&self, slot: u32, alarm: &Alarm<T>) -> bool {
        self.slots.get(slot).repeat().is_some_and(|old| alarm.continues() == Some(old.spec()))
    }

    /// Removes an alarm, and gives its payload if it was pending.
    pub fn cancel(&mut self, id: impl Into<AlarmId>) -> Option<T> {
        let payload = self.slots.remove(self.slots.find(&id.into())?);
        self.trim();
        payload
    }

    /// Gives memory back after a peak.
    pub(crate) fn trim(&mut self) {
        if self.slots.trim() {
            for chain in &mut self.chains {
                chain.retain(|mark| self.slots.is_valid(*mark));
            }
        }
    }

    /// Makes an alarm due at `time`, from its first attempt, and says whether it was pending.
    pub fn move_to(&mut self, id: impl Into<AlarmId>, time: impl Moment) -> bool {
        let due = time::since_epoch(time.system_time());
        self.slots.find(&id.into()).map(|slot| self.start_run(slot, due)).is_some()
    }

    /// When an alarm is or was due, if it is pending.
    pub fn due(&self, id: impl Into<AlarmId>) -> Option<SystemTime> {
        self.slots.find(&id.into()).map(|slot| time::time(self.slots.get(slot).due()))
    }

    /// How long to wait before the next [`take`](Self::take), or `None` if nothing is waiting. It
    /// is never too long, but after a cancel or a move it can be too short.
    pub fn time_to_next(&self, now: Now) -> Option<Duration> {
        self.sooner(now.readings()).map(|(_, wait)| time::duration(wait))
    }

    pub(crate) fn upcoming(&self, most: usize, now: Readings) -> Vec<Upcoming> {
        let on_dial = |(chain, now): (&Chain<Mark>, Nanos)| {
            let nearest = chain.iter().filter(|(_, mark)| self.slots.is_valid(**mark));
            let mut nearest: Vec<_> = nearest.take(MOST_COMPARED).map(|(at, m)| (at, *m)).collect();
            nearest.sort_by_key(|(at, _)| *at);
            nearest.into_iter().take(most).map(move |(at, Mark { slot, .. })| Upcoming {
                id: self.slots.id(slot),
                wait: at - now,
                failures: self.slots.get(slot).failures,
            })
        };
        self.chains.iter().zip([now.wall, now.steady]).flat_map(on_dial).collect()
    }

    #[inline]
    pub(crate) fn sooner(&self, now: Readings) -> Option<(Dial, Nanos)> {
        let [wall, steady] = &self.chains;
        now.sooner(wall.first(), steady.first())
    }

    #[inline]
    fn start_run(&mut self, slot: u32, due: Nanos) {
        self.slots.get_mut(slot).start_run(due);
        self.arm(slot, Dial::Wall, due);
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
