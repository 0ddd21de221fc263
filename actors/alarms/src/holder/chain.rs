//! A rolling chain of ranges, which together take any time.

use std::collections::BTreeMap;

use crate::sub_ranges::SubRanges;
use crate::time::Nanos;

/// A range spans about 17 s.
const SPAN_BITS: u32 = 34;
const SPAN: u64 = 1 << SPAN_BITS;
/// A range starts as one sub-range, so that a lone item costs little. It is cut [`FINER`] times
/// finer whenever its sub-ranges average this many items, down to about 17 ms.
const CROWD: u64 = 1024;
const FINER: u64 = 32;
const FINEST: u64 = SPAN / FINER / FINER;
const FORESIGHT: usize = 64;

/// A range exists only while it holds something.
pub(super) struct Chain<E> {
    ranges: BTreeMap<i64, SubRanges<E>>,
    len: usize,
}

impl<E> Chain<E> {
    pub fn new() -> Self {
        Self { ranges: BTreeMap::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, at: Nanos, item: E) {
        let number = (at >> SPAN_BITS) as i64;
        let range = match self.ranges.get_mut(&number) {
            Some(range) => range,
            None => self.ranges.entry(number).or_insert(SubRanges::new(SPAN)),
        };
        range.push(at as u64 % SPAN, item);
        if range.interval() > FINEST && range.len() as u64 * range.interval() > CROWD * SPAN {
            range.rebuild(range.interval() / FINER, |_| true);
        }
        self.len += 1;
    }

    /// The earliest time.
    #[inline]
    pub fn first(&self) -> Option<Nanos> {
        let (number, range) = self.ranges.first_key_value()?;
        Some((Nanos::from(*number) << SPAN_BITS) + Nanos::from(range.first()?))
    }

    /// Takes the earliest item, unless it is later than `limit`. Now and then it shows `foresee`
    /// those that are likely to follow.
    #[inline(always)]
    pub fn pop(&mut self, limit: Nanos, foresee: impl Fn(&E)) -> Option<E> {
        let mut range = self.ranges.first_entry()?;
        let limit = (limit - (Nanos::from(*range.key()) << SPAN_BITS)).min(SPAN.into());
        let (_, item) = range.get_mut().pop(limit.try_into().ok()?)?;
        if self.len.is_multiple_of(FORESIGHT) {
            range.get().upcoming().iter().take(FORESIGHT).for_each(|(_, item)| foresee(item));
        }
        if range.get().len() == 0 {
            range.remove();
        }
        self.len -= 1;
        Some(item)
    }

    /// Each item and its time, in order except within a sub-range.
    pub fn iter(&self) -> impl Iterator<Item = (Nanos, &E)> {
        self.ranges.iter().flat_map(|(number, range)| {
            let start = Nanos::from(*number) << SPAN_BITS;
            range.iter().map(move |(offset, item)| (start + Nanos::from(offset), item))
        })
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&E) -> bool) {
        self.ranges.retain(|_, range| {
            range.rebuild(range.interval(), &mut keep);
            range.len() > 0
        });
        self.len = self.ranges.values().map(SubRanges::len).sum();
    }
}
