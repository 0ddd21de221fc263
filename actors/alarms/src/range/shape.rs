//! The four durations that describe a time range.

use std::time::Duration;

use jiff::SignedDuration;

use crate::ScheduleError;

/// Offsets into a range are 64 bits of nanoseconds.
const LONGEST: Duration = Duration::from_secs(500 * 365 * 24 * 60 * 60);
const MOST_SUB_RANGES: u128 = 1 << 20;

/// How long a [`TimeRange`](super::TimeRange) is, and how it is cut. A bad value is refused when a
/// [`RangeFactory`](super::RangeFactory) is made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct RangeShape {
    pub(super) duration: SignedDuration,
    pub(super) interval: Duration,
    pub(super) delay: Duration,
    pub(super) complete_timeout: Duration,
}

impl RangeShape {
    /// Ranges that lie `duration` after their boundary, or before it if that is negative, cut into
    /// sub-ranges of `interval`.
    pub const fn new(duration: SignedDuration, interval: Duration) -> Self {
        Self { duration, interval, delay: Duration::ZERO, complete_timeout: Duration::ZERO }
    }

    /// The shortest wait that [`time_to_next`](super::TimeRange::time_to_next) asks for inside the
    /// range. The default is zero. A longer one gathers items into fewer, later extractions.
    pub const fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// How long after its end a range still waits for stragglers. The default is zero.
    pub const fn complete_timeout(mut self, timeout: Duration) -> Self {
        self.complete_timeout = timeout;
        self
    }

    pub(super) fn check(&self) -> Result<(), ScheduleError> {
        let Self { duration, interval, .. } = *self;
        let length = duration.unsigned_abs();
        Err(ScheduleError(if length.is_zero() {
            "a range's duration must not be zero, got 0s".into()
        } else if length > LONGEST {
            format!("a range's duration must be within 500 years, got {duration:#}")
        } else if interval.is_zero() {
            "a range's interval must be longer than 0s, got 0s".into()
        } else if length.as_nanos().div_ceil(interval.as_nanos()) > MOST_SUB_RANGES {
            format!(
                "a range may have at most {MOST_SUB_RANGES} sub-ranges, \
                 got an interval of {interval:?} in {length:?}"
            )
        } else {
            return Ok(());
        }))
    }
}
