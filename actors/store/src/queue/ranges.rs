//! Sets of item numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A set of numbers, held as a few ranges that are in order and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    /// Adds `range`, and gives how many of its numbers are new.
    pub fn insert(&mut self, range: Range<u64>) -> u64 {
        if range.is_empty() {
            return 0;
        }
        let from = self.0.partition_point(|(_, end)| *end < range.start);
        let to = self.0.partition_point(|(start, _)| *start <= range.end);
        let (mut merged, mut held) = ((range.start, range.end), 0);
        for (start, end) in &self.0[from..to] {
            (merged, held) = ((merged.0.min(*start), merged.1.max(*end)), held + (end - start));
        }
        self.0.splice(from..to, [merged]);
        merged.1 - merged.0 - held
    }

    /// The first run of numbers, at or after `from`, that are not in the set.
    pub fn gap(&self, from: u64) -> Range<u64> {
        let mut later = self.0[self.0.partition_point(|(_, end)| *end <= from)..].iter().peekable();
        let start = later.next_if(|(start, _)| *start <= from).map_or(from, |(_, end)| *end);
        start..later.next().map_or(u64::MAX, |(start, _)| *start)
    }

    /// Whether all of `range` is in the set.
    pub fn covers(&self, range: Range<u64>) -> bool {
        self.gap(range.start).start >= range.end
    }

    /// How many numbers are in the set.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    /// Its ranges, in order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }
}
