//! A span of time cut into sub-ranges, each unsorted until it comes due.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::{mem, vec};

/// A part grows by this many items at a time. A vector that doubled would be copied again and again,
/// each time to memory that the system has yet to supply.
const CHUNK: usize = 256;

/// Items by their offset into the span. They leave in that order, and ties in the order they came.
pub(crate) struct SubRanges<E> {
    interval: u64,
    parts: Vec<Part<E>>,
    /// The numbers of the parts that hold something.
    occupied: BinaryHeap<Reverse<usize>>,
    /// What is left of the part that came due last.
    sorted: vec::IntoIter<(u64, E)>,
    /// While `sorted` or `late` holds anything, parts below this number take no items.
    opened: usize,
    /// Items for those parts, by offset and arrival.
    late: BTreeMap<(u64, u64), E>,
    arrivals: u64,
    len: usize,
}

struct Part<E> {
    earliest: u64,
    full: Vec<Vec<(u64, E)>>,
    /// Those that came after the full chunks. It is empty only if the part is.
    items: Vec<(u64, E)>,
}

impl<E> Default for Part<E> {
    fn default() -> Self {
        Self { earliest: u64::MAX, full: Vec::new(), items: Vec::new() }
    }
}

impl<E> Part<E> {
    fn iter(&self) -> impl Iterator<Item = &(u64, E)> {
        self.full.iter().flatten().chain(&self.items)
    }

    fn into_items(self) -> Vec<(u64, E)> {
        let mut all = Vec::with_capacity(self.full.len() * CHUNK + self.items.len());
        self.full.into_iter().chain([self.items]).for_each(|chunk| all.extend(chunk));
        all
    }
}

impl<E> SubRanges<E> {
    pub fn new(interval: u64) -> Self {
        Self {
            interval,
            parts: Vec::new(),
            occupied: BinaryHeap::new(),
            sorted: vec::IntoIter::default(),
            opened: 0,
            late: BTreeMap::new(),
            arrivals: 0,
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn interval(&self) -> u64 {
        self.interval
    }

    #[inline(always)]
    pub fn push(&mut self, offset: u64, item: E) {
        self.len += 1;
        let number = (offset / self.interval) as usize;
        if number < self.opened {
            if self.sorted.len() > 0 || !self.late.is_empty() {
                return self.push_late(offset, item);
            }
            self.opened = 0;
        }
        if number >= self.parts.len() {
            self.parts.resize_with(number + 1, Part::default);
        }
        let part = &mut self.parts[number];
        if part.items.is_empty() {
            self.occupied.push(Reverse(number));
        } else if part.items.len() == CHUNK {
            part.full.push(mem::replace(&mut part.items, Vec::with_capacity(CHUNK)));
        }
        part.earliest = part.earliest.min(offset);
        part.items.push((offset, item));
    }

    #[cold]
    fn push_late(&mut self, offset: u64, item: E) {
        self.arrivals += 1;
        self.late.insert((offset, self.arrivals), item);
    }

    /// The earliest offset.
    #[inline]
    pub fn first(&self) -> Option<u64> {
        let sorted = self.sorted.as_slice().first().map(|(offset, _)| *offset);
        match (sorted, self.first_late()) {
            (Some(sorted), Some(late)) => Some(sorted.min(late)),
            (None, None) => self.occupied.peek().map(|number| self.parts[number.0].earliest),
            (sorted, late) => sorted.or(late),
        }
    }

    #[inline]
    fn first_late(&self) -> Option<u64> {
        if self.late.is_empty() { None } else { self.late.keys().next().map(|key| key.0) }
    }

    /// What is left of the sub-range that came due last, in order.
    #[inline]
    pub fn upcoming(&self) -> &[(u64, E)] {
        self.sorted.as_slice()
    }

    /// Takes the earliest item, unless its offset is over `limit`.
    #[inline(always)]
    pub fn pop(&mut self, limit: u64) -> Option<(u64, E)> {
        match self.upcoming() {
            [(offset, _), ..] if *offset <= limit && self.late.is_empty() => {
                self.len -= 1;
                self.sorted.next()
            }
            _ => self.search(limit),
        }
    }

    fn search(&mut self, limit: u64) -> Option<(u64, E)> {
        let first = self.first().filter(|first| *first <= limit)?;
        if self.sorted.len() == 0 && self.late.is_empty() {
            self.open_next();
        }
        self.len -= 1;
        match self.sorted.as_slice().first() {
            Some((offset, _)) if *offset == first => self.sorted.next(),
            _ => self.late.pop_first().map(|(_, item)| (first, item)),
        }
    }

    fn open_next(&mut self) {
        let Some(Reverse(number)) = self.occupied.pop() else { return };
        let mut items = mem::take(&mut self.parts[number]).into_items();
        items.sort_by_key(|(offset, _)| *offset);
        (self.sorted, self.opened) = (items.into_iter(), number + 1);
    }

    /// Each item and its offset, in order except within a sub-range.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &E)> {
        let late = self.late.iter().map(|((offset, _), item)| (*offset, item));
        let rest = self.upcoming().iter().chain(self.parts.iter().flat_map(Part::iter));
        late.chain(rest.map(|(offset, item)| (*offset, item)))
    }

    /// Cuts the span anew, with only the items that `keep` wants.
    pub fn rebuild(&mut self, interval: u64, mut keep: impl FnMut(&E) -> bool) {
        let Self { sorted, late, parts, .. } = mem::replace(self, Self::new(interval));
        let late = late.into_iter().map(|((offset, _), item)| (offset, item));
        let all = sorted.chain(late).chain(parts.into_iter().flat_map(Part::into_items));
        all.filter(|(_, item)| keep(item)).for_each(|(offset, item)| self.push(offset, item));
    }
}
