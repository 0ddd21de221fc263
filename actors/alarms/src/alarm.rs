//! An alarm as it is set, as it fires, and as it is kept once rejected.

use std::time::{Duration, SystemTime};

use crate::repeat::Spec;
use crate::time::{self, Nanos};
use crate::{AlarmError, AlarmId, Moment, Repeat};

/// A payload, and when to hand it to the listener.
#[derive(Clone, Debug)]
#[must_use = "an alarm does nothing until it is set"]
pub struct Alarm<T> {
    first: First,
    pub(crate) id: Option<AlarmId>,
    pub(crate) repeat: Option<Repeat>,
    pub(crate) replaces: bool,
    pub(crate) payload: T,
}

#[derive(Clone, Copy, Debug)]
enum First {
    At(Nanos),
    After(Duration),
    NextRun,
}

impl<T> Alarm<T> {
    /// Fires at `time`, or at once if that has passed.
    pub fn at(time: impl Moment, payload: T) -> Self {
        Self::new(First::At(time::since_epoch(time.system_time())), payload)
    }

    /// Fires when the holder's wall clock reads `wait` more than it does as the alarm is set.
    pub fn after(wait: Duration, payload: T) -> Self {
        Self::new(First::After(wait), payload)
    }

    /// Fires at each run of `repeat`, from the next one on.
    ///
    /// If a pending alarm has the same [`id`](Self::id) and the same `repeat`, only its payload is
    /// replaced. So a schedule can be set at every start, and loses no run by that.
    pub fn repeating(repeat: Repeat, payload: T) -> Self {
        Self::new(First::NextRun, payload).repeat(repeat)
    }

    fn new(first: First, payload: T) -> Self {
        Self { first, id: None, repeat: None, replaces: true, payload }
    }

    /// Has it recur after its first run.
    pub fn repeat(mut self, repeat: Repeat) -> Self {
        self.repeat = Some(repeat);
        self
    }

    /// Gives it your own id in place of a generated one. It replaces any alarm with that id.
    pub fn id(mut self, id: impl Into<AlarmId>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Leaves a pending alarm with the same [`id`](Self::id) as it is.
    pub fn unless_set(mut self) -> Self {
        self.replaces = false;
        self
    }

    /// Its schedule, if it has no time of its own. It then takes over the pending run of an alarm
    /// with the same id and schedule.
    pub(crate) fn continues(&self) -> Option<&Spec> {
        self.repeat.as_ref().filter(|_| matches!(self.first, First::NextRun)).map(Repeat::spec)
    }

    /// Its first due time if it is set at `now`, or the rule that it breaks.
    #[inline(always)]
    pub(crate) fn admit(&self, now: Nanos) -> Result<Nanos, Box<AlarmError>> {
        if let Some(id) = &self.id {
            id.check()?;
        }
        match (self.first, &self.repeat) {
            (First::At(time), _) => Ok(time),
            (First::After(wait), _) => Ok(now + time::nanos(wait)),
            (First::NextRun, None) => Ok(now),
            (First::NextRun, Some(repeat)) => repeat.following(now, now).ok_or_else(|| {
                let now = time::show(time::time(now));
                let rule = format!("a recurring alarm must have a run after {now}, got {repeat:?}");
                AlarmError::Refused(rule).into()
            }),
        }
    }
}

/// An alarm that has come due. Its `id` and `due` are the same at every attempt at one run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fired<T> {
    /// The id that it was set with, or was given.
    pub id: AlarmId,
    /// When this run was due.
    pub due: SystemTime,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// What it was set with.
    pub payload: T,
}

/// A run that the listener rejected, or an alarm that could no longer be read from its store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter<T> {
    /// Its place among this holder's dead letters, from 1.
    pub number: u64,
    /// The alarm's id.
    pub id: AlarmId,
    /// When this run was due.
    pub due: SystemTime,
    /// Why it was given up.
    pub reason: String,
    /// Its payload, or the stored MessagePack if that is not a `T`.
    pub payload: Result<T, Vec<u8>>,
}
