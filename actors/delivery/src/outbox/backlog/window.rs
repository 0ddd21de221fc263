//! The front of a lane's backlog, held in memory to be delivered.
//!
//! What has just been stored goes straight in while there is room, so a lane that keeps up never
//! reads its store. One that has fallen behind reads ahead from it instead.

use std::collections::VecDeque;

use callboard_store::queue::{Bounds, Items, Segment};
use callboard_store::timeline::{Stamp, stamp};

/// The window reads no further ahead than this, unless its first batch needs more.
const BYTES: usize = 4 << 20;
const BOUNDS: usize = 4096;
/// Counted for each segment, so that tiny ones are bounded too.
const SEGMENT_OVERHEAD: usize = 256;

#[derive(Default)]
pub(super) struct Window {
    bounds: VecDeque<Bounds>,
    /// Each with only the items that have not been taken.
    segments: VecDeque<Segment>,
    bytes: usize,
    /// All bounds that end by here have been read.
    pub bounds_end: u64,
    /// All segments that end by here have been read.
    pub items_end: u64,
}

impl Window {
    /// The memory that it holds.
    pub fn size(&self) -> usize {
        self.bytes + self.bounds.len() * size_of::<Bounds>()
    }

    pub fn has_room_for_bounds(&self) -> bool {
        self.bounds.len() < BOUNDS
    }

    pub fn has_room_for_segments(&self) -> bool {
        self.bytes < BYTES
    }

    pub fn is_low_on_bounds(&self) -> bool {
        self.bounds.len() < BOUNDS / 8
    }

    pub fn is_low_on_segments(&self) -> bool {
        self.bytes < BYTES / 2
    }

    pub fn first_bounds(&self) -> Option<&Bounds> {
        self.bounds.front()
    }

    pub fn first_segment(&self) -> Option<&Segment> {
        self.segments.front()
    }

    pub fn add_bounds(&mut self, bounds: Bounds) {
        self.bounds_end = bounds.end();
        self.bounds.push_back(bounds);
    }

    pub fn add_segment(&mut self, segment: Segment) {
        self.items_end = segment.end();
        self.bytes += segment.items.size() + SEGMENT_OVERHEAD;
        self.segments.push_back(segment);
    }

    /// Removes everything before the item `end`. Gives `each` the runs of items and their stamps.
    pub fn take(&mut self, end: u64, mut each: impl FnMut(Items, Stamp)) {
        while self.bounds.pop_front_if(|bounds| bounds.end() <= end).is_some() {}
        while let Some(segment) = self.segments.front_mut().filter(|segment| segment.first < end) {
            let run = segment.items.take((end - segment.first).try_into().unwrap_or(usize::MAX));
            segment.first += run.count() as u64;
            self.bytes -= run.size();
            each(run, stamp(segment.stored_at));
            if segment.items.count() == 0 {
                self.bytes -= SEGMENT_OVERHEAD;
                self.segments.pop_front();
            }
        }
        (self.bounds_end, self.items_end) = (self.bounds_end.max(end), self.items_end.max(end));
        // An idle lane keeps no room that a backlog once needed.
        if self.segments.is_empty() {
            self.segments.shrink_to(4);
            self.bounds.shrink_to(4.max(2 * self.bounds.len()));
        }
    }
}
