//! A set of keys, as ranges that neither overlap nor touch.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

/// Each range's start, by its end.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<Vec<u8>, Vec<u8>>);

impl Ranges {
    /// Adds a range that is not empty.
    pub fn insert(&mut self, Range { mut start, mut end }: Range<Vec<u8>>) {
        while let Some((other_end, other_start)) =
            self.0.range::<[u8], _>((Included(&start[..]), Unbounded)).next()
            && *other_start <= end
        {
            let other_end = other_end.clone();
            start = self.0.remove(&other_end).into_iter().fold(start, Ord::min);
            end = end.max(other_end);
        }
        self.0.insert(end, start);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<&[u8]>> {
        self.0.iter().map(|(end, start)| &start[..]..&end[..])
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.ending_after(key).next().is_some_and(|range| range.start <= key)
    }

    /// The parts of `within` that are not in the set, in order.
    pub fn gaps<'a>(&'a self, within: Range<&'a [u8]>) -> impl Iterator<Item = Range<&'a [u8]>> {
        let (mut from, mut ranges) = (within.start, self.ending_after(within.start));
        let gaps = std::iter::from_fn(move || {
            let next = ranges.next().unwrap_or(within.end..within.end);
            let start = std::mem::replace(&mut from, next.end);
            (start < within.end).then(|| start..next.start.min(within.end))
        });
        gaps.filter(|gap| gap.start < gap.end)
    }

    fn ending_after<'a>(&'a self, key: &[u8]) -> impl Iterator<Item = Range<&'a [u8]>> + use<'a> {
        let later = self.0.range::<[u8], _>((Excluded(key), Unbounded));
        later.map(|(end, start)| &start[..]..&end[..])
    }
}
