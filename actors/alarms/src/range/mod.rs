//! A fixed span of time that gives up its items as they come due.

mod factory;
mod shape;

use std::fmt;
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;

pub use self::factory::{Packed, RangeFactory, Timed};
pub use self::shape::RangeShape;
use crate::sub_ranges::SubRanges;
use crate::time::{self, Nanos};
use crate::{Moment, ScheduleError};

/// Holds items whose times lie in `[start, last)`, and gives them up in time order.
///
/// It reads no clock and sets no timer. A [`RangeFactory`] makes one.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// use callboard_alarms::{Packed, RangeFactory, RangeShape, SignedDuration};
///
/// let (now, second) = (SystemTime::now(), Duration::from_secs(1));
/// let shape = RangeShape::new(SignedDuration::from_mins(1), second);
/// let mut range = RangeFactory::packed(shape)?.range(now)?;
/// range.add(Packed { time: now + 5 * second, item: "tea" }).unwrap();
///
/// assert_eq!(range.time_to_next(now), 5 * second);
/// assert_eq!(range.extract(now + 5 * second).results, ["tea"]);
/// # Ok::<(), callboard_alarms::ScheduleError>(())
/// ```
pub struct TimeRange<M, R = M> {
    factory: RangeFactory<M, R>,
    start: SystemTime,
    last: SystemTime,
    /// `start` again, which offsets are counted from.
    origin: Nanos,
    length: Nanos,
    items: SubRanges<M>,
}

/// What one [`TimeRange::extract`] gave up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "these results have left the range"]
#[non_exhaustive]
pub struct Extracted<R> {
    /// In time order. Those of one instant are in the comparator's order, or else as they were added.
    pub results: Vec<R>,
    /// How many more the comparator merged into them.
    pub merged: usize,
}

impl<M, R> TimeRange<M, R> {
    fn new(factory: RangeFactory<M, R>, boundary: SystemTime) -> Result<Self, ScheduleError> {
        let RangeShape { duration, interval, .. } = factory.shape;
        let other = time::checked_time(time::since_epoch(boundary) + duration.as_nanos());
        let other = other.ok_or_else(|| {
            let boundary = time::show(boundary);
            ScheduleError(format!(
                "a range must end at a time that can be held, got {duration:#} from {boundary}"
            ))
        })?;
        let (start, last) = (boundary.min(other), boundary.max(other));
        let (origin, length) = (time::since_epoch(start), duration.as_nanos().abs());
        let items = SubRanges::new(time::nanos(interval).min(length) as u64);
        Ok(Self { factory, start, last, origin, length, items })
    }

    /// The earliest time that it takes.
    pub fn start(&self) -> SystemTime {
        self.start
    }

    /// Its end, which is the first time after [`start`](Self::start) that it does not take.
    pub fn last(&self) -> SystemTime {
        self.last
    }

    /// Its length, which is negative if it was built back from its boundary.
    pub fn duration(&self) -> SignedDuration {
        self.factory.shape.duration
    }

    /// The length of a sub-range.
    pub fn interval(&self) -> Duration {
        self.factory.shape.interval
    }

    /// See [`RangeShape::delay`].
    pub fn delay(&self) -> Duration {
        self.factory.shape.delay
    }

    /// See [`RangeShape::complete_timeout`].
    pub fn complete_timeout(&self) -> Duration {
        self.factory.shape.complete_timeout
    }

    /// How many items it holds, before any merging.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `item`, or hands it back if its time is outside the range.
    #[inline(always)]
    pub fn add(&mut self, item: M) -> Result<(), M> {
        let offset = self.offset((self.factory.time_of)(&item));
        if !(0..self.length).contains(&offset) {
            return Err(item);
        }
        self.items.push(offset as u64, item);
        Ok(())
    }

    /// Adds `items`, and hands back those outside the range, in the order given.
    #[must_use = "these items were not added"]
    pub fn add_all(&mut self, items: impl IntoIterator<Item = M>) -> Vec<M> {
        let mut outside = Vec::new();
        for item in items {
            if let Err(item) = self.add(item) {
                outside.push(item);
            }
        }
        outside
    }

    /// Takes out every item whose time is `now` or earlier.
    pub fn extract(&mut self, now: impl Moment) -> Extracted<R> {
        let (held, mut results) = (self.len(), Vec::new());
        if let Ok(limit) = u64::try_from(self.offset(now.system_time()).min(self.length)) {
            let RangeFactory { extractor, comparator, .. } = &self.factory;
            let mut same_instant = Vec::new();
            while let Some((offset, item)) = self.items.pop(limit) {
                let Some(compare) = comparator else {
                    results.push(extractor(item));
                    continue;
                };
                same_instant.push(extractor(item));
                if self.items.first() != Some(offset) {
                    same_instant.sort_by(|a, b| compare(a, b));
                    same_instant.dedup_by(|a, b| compare(a, b).is_eq());
                    results.append(&mut same_instant);
                }
            }
        }
        Extracted { merged: held - self.len() - results.len(), results }
    }

    /// Whether `now` is at least the complete timeout past the range's end.
    pub fn is_expired(&self, now: impl Moment) -> bool {
        self.offset(now.system_time()) >= self.expiry()
    }

    /// Whether it is expired and empty, and so can be dropped.
    pub fn is_complete(&self, now: impl Moment) -> bool {
        self.is_empty() && self.is_expired(now)
    }

    /// How long to wait before looking again: for the nearest item, or with none, for the range to
    /// start and then to expire. Inside the range, a wait for an item that is shorter than the
    /// [delay](RangeShape::delay) is stretched to it, but not past the range's end.
    pub fn time_to_next(&self, now: impl Moment) -> Duration {
        let (now, delay) = (self.offset(now.system_time()), time::nanos(self.delay()));
        time::duration(match self.items.first().map(Nanos::from) {
            nearest if now < 0 => nearest.unwrap_or(0) - now,
            None => self.expiry() - now,
            Some(nearest) if nearest - now >= delay => nearest - now,
            Some(_) => delay.min(self.length - now),
        })
    }

    #[inline]
    fn offset(&self, time: SystemTime) -> Nanos {
        time::since_epoch(time) - self.origin
    }

    fn expiry(&self) -> Nanos {
        self.length + time::nanos(self.complete_timeout())
    }
}

impl<M, R> fmt::Debug for TimeRange<M, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, last) = (time::show(self.start), time::show(self.last));
        write!(f, "TimeRange({} items in [{start}, {last}))", self.len())
    }
}
