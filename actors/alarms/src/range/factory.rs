//! The ways to tell a time range what its items are.

use std::cmp::Ordering;
use std::convert::identity;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::{RangeShape, TimeRange};
use crate::{Moment, ScheduleError};

/// An item that knows its own time.
pub trait Timed {
    /// When it fires.
    fn time(&self) -> SystemTime;
}

/// Any item, with a time attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packed<T> {
    /// When it fires.
    pub time: SystemTime,
    /// What comes out.
    pub item: T,
}

impl<T> Timed for Packed<T> {
    fn time(&self) -> SystemTime {
        self.time
    }
}

type Comparator<R> = Arc<dyn Fn(&R, &R) -> Ordering + Send + Sync>;

/// Makes [`TimeRange`]s of one shape, which store items of type `M` and give results of type `R`.
pub struct RangeFactory<M, R = M> {
    pub(super) shape: RangeShape,
    pub(super) time_of: Arc<dyn Fn(&M) -> SystemTime + Send + Sync>,
    pub(super) extractor: Arc<dyn Fn(M) -> R + Send + Sync>,
    pub(super) comparator: Option<Comparator<R>>,
}

impl<M, R> RangeFactory<M, R> {
    /// The general form: `time_of` reads an item's time as it is added, and `extractor` turns it
    /// into a result as it fires.
    pub fn new(
        shape: RangeShape,
        time_of: impl Fn(&M) -> SystemTime + Send + Sync + 'static,
        extractor: impl Fn(M) -> R + Send + Sync + 'static,
    ) -> Result<Self, ScheduleError> {
        shape.check()?;
        let (time_of, extractor) = (Arc::new(time_of), Arc::new(extractor));
        Ok(Self { shape, time_of, extractor, comparator: None })
    }

    /// Merges results that fire together, have the same time and compare as equal. The one that was
    /// added first stays. Without a comparator, all are kept.
    #[must_use]
    pub fn comparator(
        mut self,
        comparator: impl Fn(&R, &R) -> Ordering + Send + Sync + 'static,
    ) -> Self {
        self.comparator = Some(Arc::new(comparator));
        self
    }

    /// An empty range that starts at `boundary`, or ends there if the duration is negative. It is
    /// refused if its other end is not a time that the platform can hold.
    pub fn range(&self, boundary: impl Moment) -> Result<TimeRange<M, R>, ScheduleError> {
        TimeRange::new(self.clone(), boundary.system_time())
    }
}

impl<T: 'static> RangeFactory<Packed<T>, T> {
    /// For [`Packed`] items, which come out unpacked.
    pub fn packed(shape: RangeShape) -> Result<Self, ScheduleError> {
        Self::new(shape, Packed::time, |packed| packed.item)
    }
}

impl<M: 'static> RangeFactory<M> {
    /// For items that are [`Timed`], and come out as they went in.
    pub fn self_timed(shape: RangeShape) -> Result<Self, ScheduleError>
    where
        M: Timed,
    {
        Self::new(shape, M::time, identity)
    }

    /// For items that are times themselves.
    pub fn times(shape: RangeShape) -> Result<Self, ScheduleError>
    where
        M: Moment,
    {
        Self::new(shape, M::system_time, identity)
    }
}

impl<M, R> Clone for RangeFactory<M, R> {
    fn clone(&self) -> Self {
        Self {
            shape: self.shape,
            time_of: self.time_of.clone(),
            extractor: self.extractor.clone(),
            comparator: self.comparator.clone(),
        }
    }
}

impl<M, R> fmt::Debug for RangeFactory<M, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RangeFactory").field(&self.shape).finish()
    }
}
