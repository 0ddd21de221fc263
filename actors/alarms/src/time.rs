//! Arithmetic on times that cannot overflow.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::{Timestamp, ZonedDateTime};

const PER_SECOND: u128 = 1_000_000_000;

/// Nanoseconds on either clock. Any time or duration fits in 95 bits, so sums need no check.
pub(crate) type Nanos = i128;

/// A point in time: a `SystemTime`, or jiff's `Timestamp` or `ZonedDateTime`.
pub trait Moment {
    /// The same point, as the system counts it.
    fn system_time(&self) -> SystemTime;
}

impl Moment for SystemTime {
    #[inline]
    fn system_time(&self) -> SystemTime {
        *self
    }
}

impl Moment for Timestamp {
    fn system_time(&self) -> SystemTime {
        time(self.as_nanosecond())
    }
}

impl Moment for ZonedDateTime {
    fn system_time(&self) -> SystemTime {
        self.timestamp().system_time()
    }
}

impl<M: Moment> Moment for &M {
    fn system_time(&self) -> SystemTime {
        M::system_time(self)
    }
}

/// The two readings that a [`Holder`](crate::Holder) is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// The date and time, which due times are compared with. It may step either way.
    pub wall: SystemTime,
    /// Time since any fixed point, which must never step. Retries wait on it.
    pub steady: Duration,
}

impl Now {
    /// The same readings, converted once for a run of alarms.
    pub(crate) fn readings(self) -> Readings {
        Readings { wall: since_epoch(self.wall), steady: nanos(self.steady) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Readings {
    pub wall: Nanos,
    pub steady: Nanos,
}

/// The clock that an alarm is waiting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dial {
    /// For its due time.
    Wall,
    /// For another attempt.
    Steady,
}

impl Readings {
    /// Readings at which no retry is due, or near.
    pub fn before_any_retry(self) -> Self {
        Self { steady: Nanos::MIN / 4, ..self }
    }

    /// Given the first time on each dial, which of them comes sooner and how far off it is. Taking
    /// the one that is more overdue keeps retries and first attempts from starving each other.
    #[inline]
    pub fn sooner(self, wall: Option<Nanos>, steady: Option<Nanos>) -> Option<(Dial, Nanos)> {
        match (wall.map(|at| at - self.wall), steady.map(|at| at - self.steady)) {
            (Some(wall), Some(steady)) if steady < wall => Some((Dial::Steady, steady)),
            (Some(wall), _) => Some((Dial::Wall, wall)),
            (None, steady) => steady.map(|steady| (Dial::Steady, steady)),
        }
    }
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}

/// Zero if `nanos` is negative.
pub(crate) fn duration(nanos: Nanos) -> Duration {
    let nanos = nanos.max(0) as u128;
    u64::try_from(nanos / PER_SECOND)
        .map_or(Duration::MAX, |seconds| Duration::new(seconds, (nanos % PER_SECOND) as u32))
}

#[inline]
pub(crate) fn since_epoch(time: SystemTime) -> Nanos {
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -nanos(before.duration()), nanos)
}

pub(crate) fn checked_time(since_epoch: Nanos) -> Option<SystemTime> {
    match since_epoch {
        0.. => UNIX_EPOCH.checked_add(duration(since_epoch)),
        _ => UNIX_EPOCH.checked_sub(duration(-since_epoch)),
    }
}

/// A time that the platform cannot hold becomes the year 9999, or 1970 if it is in the past.
#[inline]
pub(crate) fn time(since_epoch: Nanos) -> SystemTime {
    match u64::try_from(since_epoch) {
        Ok(nanos) => UNIX_EPOCH + Duration::from_nanos(nanos),
        Err(_) => distant_time(since_epoch),
    }
}

#[cold]
fn distant_time(since_epoch: Nanos) -> SystemTime {
    checked_time(since_epoch).unwrap_or_else(|| {
        if since_epoch < 0 {
            UNIX_EPOCH
        } else {
            UNIX_EPOCH + Timestamp::MAX.as_duration().unsigned_abs()
        }
    })
}

/// For an error message.
pub(crate) fn show(time: SystemTime) -> String {
    Timestamp::try_from(time).map_or_else(|_| format!("{time:?}"), |time| time.to_string())
}
