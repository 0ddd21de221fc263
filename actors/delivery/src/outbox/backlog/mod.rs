//! One lane's backlog: which batches are at hand, and what becomes of them.
//!
//! It is a plain structure. `reading` says what to fetch from the store, and `writing` what to put
//! there. Items leave by being settled, in any order, and a segment goes once all its items have.

mod reading;
mod window;
mod writing;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use callboard_store::queue::{Bounds, Closed, Items, LaneRecord, Ledger, random_id};
use callboard_store::timeline::{Stamp, stamp};

use self::window::Window;
use self::writing::Unsaved;
pub(super) use self::writing::{Additions, Written};
use crate::Size;

pub(super) struct Backlog {
    /// What is on disk, and what has been settled since.
    pub record: LaneRecord,
    nonce: u64,
    /// Every item before this is settled or at hand.
    cursor: u64,
    window: Window,
    /// The items and charge of each segment that has been read and is still needed.
    spans: VecDeque<(Range<u64>, u64)>,
    /// Batches taken from the window, in order.
    at_hand: Vec<AtHand>,
    unsaved: Unsaved,
}

pub(super) struct AtHand {
    pub bounds: Bounds,
    pub runs: Arc<[Items]>,
    /// When its first and last items were stored.
    pub stored: Range<Stamp>,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// Its bounds are not on disk yet, so it must not be offered.
    Unsaved,
    Ready,
    /// It has failed, and sits out its own backoff while the lane goes on.
    Resting(std::time::Instant),
    InFlight,
}

/// Picks the count that settled items go to.
pub(super) type Fate = fn(&mut Ledger) -> &mut u64;

impl AtHand {
    pub fn size(&self) -> usize {
        self.runs.iter().map(Items::size).sum()
    }
}

impl Backlog {
    /// `is_stored` says whether the record came from the disk.
    pub fn new(record: LaneRecord, is_stored: bool) -> Self {
        let (window, spans, at_hand) = Default::default();
        let unsaved = Unsaved::new(!is_stored);
        Self { cursor: 0, record, nonce: random_id(), window, spans, at_hand, unsaved }
    }

    pub fn size(&self) -> Size {
        let LaneRecord { batches, charged, .. } = self.record;
        Size { batches, items: self.record.pending(), bytes: charged + batches * Bounds::CHARGE }
    }

    /// Stored items that are in no batch.
    pub fn unbatched(&self) -> u64 {
        self.record.next - self.record.sealed
    }

    /// Whether any closed batch is not settled.
    pub fn has_batches(&self) -> bool {
        self.record.head() < self.record.sealed
    }

    /// The memory held for batches that are not in flight.
    pub fn cached(&self) -> usize {
        let waiting = self.at_hand.iter().filter(|batch| batch.state != State::InFlight);
        self.window.size() + waiting.map(AtHand::size).sum::<usize>()
    }

    pub fn at_hand(&self) -> &[AtHand] {
        &self.at_hand
    }

    /// The place in [`at_hand`](Self::at_hand) of the batch that begins with the item `first`.
    pub fn place(&self, first: u64) -> Option<usize> {
        self.at_hand.iter().position(|batch| batch.bounds.first == first)
    }

    pub fn set_state(&mut self, place: usize, state: State) {
        self.at_hand[place].state = state;
    }

    /// The attempts that a batch has used.
    pub fn attempts(&self, first: u64) -> u32 {
        self.record.attempts.iter().find(|(batch, _)| *batch == first).map_or(0, |(_, used)| *used)
    }

    pub fn use_attempt(&mut self, first: u64) -> u32 {
        let used = self.attempts(first).saturating_add(1);
        self.record.attempts.retain(|(batch, _)| *batch != first);
        self.record.attempts.push((first, used));
        used
    }

    /// Takes the next batch from the window, if all of it is there. Items whose bounds are lost, or
    /// whose batch has lost items, get new bounds, of at most `most_items` in the first case.
    pub fn take_next(&mut self, most_items: usize) -> bool {
        let Some((range, known)) = self.next_batch(most_items) else { return false };
        let count = (range.end - range.start) as u32;
        let (bounds, state) = match known.filter(|known| known.range() == range) {
            Some(bounds) => (bounds, State::Ready),
            None => (self.new_bounds(range.start, count), State::Unsaved),
        };
        let (mut runs, mut stored) = (Vec::new(), None::<Range<Stamp>>);
        self.window.take(range.end, |run, at| {
            stored.get_or_insert(at..at).end = at;
            runs.push(run);
        });
        self.cursor = range.end;
        self.at_hand.push(AtHand {
            bounds,
            runs: runs.into(),
            stored: stored.unwrap_or_default(),
            state,
        });
        self.note_oldest(0);
        true
    }

    fn next_batch(&mut self, most_items: usize) -> Option<(Range<u64>, Option<Bounds>)> {
        let Range { start, end } = self.record.settled.gap(self.cursor);
        self.window.take(start, |_, _| {});
        let Window { bounds_end, items_end, .. } = self.window;
        if start >= self.record.sealed.min(bounds_end).min(items_end) {
            return None;
        }
        let (end, known) = match self.window.first_bounds() {
            Some(bounds) if bounds.first <= start => (end.min(bounds.end()), Some(*bounds)),
            later => {
                let unbounded = later.map_or(bounds_end, |later| later.first);
                let safe = self.window.first_segment()?.end().min(start + most_items as u64);
                (end.min(unbounded).min(safe), None)
            }
        };
        (end <= items_end).then_some((start..end, known))
    }

    fn new_bounds(&mut self, first: u64, count: u32) -> Bounds {
        let bounds = Bounds { first, count, closed: Closed::Split, nonce: self.nonce };
        self.unsaved.bounds.push(bounds);
        bounds
    }

    /// Replaces a batch of several items with its halves.
    pub fn split(&mut self, place: usize) {
        let AtHand { bounds, runs, stored, .. } = self.at_hand.remove(place);
        let (mut rest, half) = (Items::join(runs.iter()), bounds.count / 2);
        let halves =
            [(bounds.first, rest.take(half as usize)), (bounds.first + u64::from(half), rest)];
        let halves = halves.map(|(first, items)| AtHand {
            bounds: self.new_bounds(first, items.count() as u32),
            runs: [items].into(),
            stored: stored.clone(),
            state: State::Unsaved,
        });
        self.at_hand.splice(place..place, halves);
        self.record.batches += 1;
    }

    /// Takes a batch out of the queue.
    pub fn settle(&mut self, place: usize, fate: Fate) -> AtHand {
        let batch = self.at_hand.remove(place);
        self.record.attempts.retain(|(first, _)| *first != batch.bounds.first);
        self.record.batches = self.record.batches.saturating_sub(1);
        self.settle_items(batch.bounds.range(), fate);
        self.note_oldest(batch.stored.end);
        batch
    }

    /// Gives how many of them were not settled before.
    fn settle_items(&mut self, items: Range<u64>, fate: Fate) -> u64 {
        let Self { record, spans, unsaved, .. } = self;
        let count = record.settled.insert(items.clone());
        *fate(&mut record.ledger) += count;
        unsaved.settled |= count > 0;
        let mut at = spans.partition_point(|(span, _)| span.end <= items.start);
        while let Some((span, charge)) = spans.get(at).filter(|(span, _)| span.start < items.end) {
            if record.settled.covers(span.clone()) {
                unsaved.segments.insert(span.clone());
                record.charged = record.charged.saturating_sub(*charge);
                spans.remove(at);
            } else {
                at += 1;
            }
        }
        if record.pending() == 0 {
            // Rows that were lost to damage were never credited.
            (record.charged, record.batches) = (0, 0);
            record.attempts.clear();
            spans.shrink_to(4);
        }
        count
    }

    /// `otherwise` stands in when no item is in memory.
    fn note_oldest(&mut self, otherwise: Stamp) {
        let in_window = || self.window.first_segment().map(|segment| stamp(segment.stored_at));
        let known = self.at_hand.first().map(|batch| batch.stored.start).or_else(in_window);
        self.record.oldest = known.unwrap_or(otherwise);
    }

    /// Frees its memory, unless a batch is in flight or has bounds that are not on disk.
    pub fn unload(&mut self) {
        if self.at_hand.iter().all(|batch| matches!(batch.state, State::Ready | State::Resting(_)))
        {
            (self.cursor, self.window, self.spans, self.at_hand) = Default::default();
        }
    }
}
