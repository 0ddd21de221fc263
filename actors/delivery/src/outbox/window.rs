//! The front of a lane's backlog, held in memory to be delivered.
//!
//! What has just been stored goes straight in while there is room, so a lane that keeps up never
//! reads its store. One that has fallen behind reads ahead from it instead.

use std::collections::VecDeque;

use callboard_store::queue::{Bounds, Items, Segment};

/// The window takes no more segments beyond this, unless its first batch needs them.
const BYTES: usize = 4 << 20;
/// Counted for each segment, so that tiny ones are bounded too.
const SEGMENT_OVERHEAD: usize = 256;
const BOUNDS: usize = 4096;

pub(super) struct Window {
    bounds: VecDeque<Bounds>,
    /// Each segment's items that are in no batch yet, and its disk charge.
    segments: VecDeque<(Items, u64)>,
    bytes: usize,
    /// The first item whose bounds are not here.
    pub bounds_end: u64,
    /// The first item that is not here.
    pub items_end: u64,
}

/// A batch's items, and the disk space that finishing it frees.
pub(super) struct Taken {
    pub bounds: Bounds,
    pub runs: Vec<Items>,
    pub frees: u64,
}

impl Window {
    pub fn new(head: u64) -> Self {
        Self {
            bounds: VecDeque::new(),
            segments: VecDeque::new(),
            bytes: 0,
            bounds_end: head,
            items_end: head,
        }
    }

    pub fn has_room_for_bounds(&self) -> bool {
        self.bounds.len() < BOUNDS
    }

    pub fn has_room_for_segments(&self) -> bool {
        self.bytes < BYTES || self.lacks_items()
    }

    pub fn is_low_on_bounds(&self) -> bool {
        self.bounds.len() < BOUNDS / 8
    }

    pub fn is_low_on_segments(&self) -> bool {
        self.bytes < BYTES / 2 || self.lacks_items()
    }

    fn lacks_items(&self) -> bool {
        self.bounds.front().is_some_and(|bounds| bounds.end() > self.items_end)
    }

    /// Adds `bounds` if they come next, and says whether they did.
    pub fn add_bounds(&mut self, bounds: Bounds) -> bool {
        let next = bounds.first == self.bounds_end && bounds.count > 0;
        if next {
            self.bounds_end = bounds.end();
            self.bounds.push_back(bounds);
        }
        next
    }

    /// Adds `segment` if it holds the next item, and says whether it did.
    pub fn add_segment(&mut self, mut segment: Segment) -> bool {
        let end = segment.end();
        let next = (segment.first..end).contains(&self.items_end);
        if next {
            // A batch that ended inside this segment was finished before a restart.
            segment.items.take((self.items_end - segment.first) as usize);
            self.items_end = end;
            self.bytes += segment.items.size() + SEGMENT_OVERHEAD;
            self.segments.push_back((segment.items, segment.charge));
        }
        next
    }

    /// Removes the first batch, if all of it is here.
    pub fn take(&mut self) -> Option<Taken> {
        let bounds = self.bounds.pop_front_if(|bounds| bounds.end() <= self.items_end)?;
        let mut taken = Taken { bounds, runs: Vec::new(), frees: Bounds::CHARGE };
        let mut missing = bounds.count as usize;
        while missing > 0 {
            let (items, charge) = self.segments.front_mut()?;
            let run = items.take(missing);
            missing -= run.count();
            self.bytes -= run.size();
            taken.runs.push(run);
            if items.count() == 0 {
                taken.frees += *charge;
                self.bytes -= SEGMENT_OVERHEAD;
                self.segments.pop_front();
            }
        }
        Some(taken)
    }
}
