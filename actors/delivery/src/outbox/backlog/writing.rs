//! A backlog's part in a write.
//!
//! Nothing that a write adds counts until it has succeeded, and what it was to save is put back if
//! it is refused. Only one write may be under way at a time.

use callboard_store::charge;
use callboard_store::queue::{
    Bounds, Changes, Closed, Items, LaneRecord, Letter, Packer, Ranges, Segment,
};
use callboard_store::timeline::{Stamp, time};

use super::{Backlog, State};
use crate::batching::End;

/// What a dead letter's row takes beside its texts.
const LETTER_BYTES: usize = 112;

/// What the disk has yet to learn.
#[derive(Default)]
pub(super) struct Unsaved {
    name: bool,
    record: bool,
    pub settled: bool,
    /// The items of segments that can go.
    pub segments: Ranges,
    pub bounds: Vec<Bounds>,
    letters: Vec<(Letter, Vec<u8>)>,
}

impl Unsaved {
    pub fn new(name: bool) -> Self {
        Self { name, ..Self::default() }
    }
}

/// What a write is to bring to a lane.
#[derive(Default)]
pub(in crate::outbox) struct Additions {
    /// Closes the batch that is open, whose length the batcher does not know.
    pub close_unbatched: bool,
    pub items: Items,
    pub ends: Vec<End>,
    /// Dead letters to queue again, each as a batch. No batch may be open after `ends`.
    pub replayed: Vec<(Letter, Option<Items>)>,
    pub purged: Vec<Letter>,
}

impl Additions {
    pub fn is_empty(&self) -> bool {
        let Self { close_unbatched, items, ends, replayed, purged } = self;
        !close_unbatched && items.count() + ends.len() + replayed.len() + purged.len() == 0
    }
}

/// A backlog's part in a write that is under way.
pub(in crate::outbox) struct Written {
    saved: Unsaved,
    segments: Vec<Segment>,
    bounds: Vec<Bounds>,
    pub accepted: u64,
    /// Dead letters' items that left, by the way they went, and the space that they took.
    replayed: u64,
    purged: u64,
    pub lost: u64,
    freed: u64,
    at: Stamp,
}

impl Written {
    pub fn closes_batches(&self) -> bool {
        !self.bounds.is_empty()
    }

    /// Whether it can be made again after a failure that may have left it on disk.
    pub fn is_repeatable(&self) -> bool {
        self.segments.is_empty() && self.bounds.is_empty() && self.freed == 0
    }

    pub fn frees_room(&self) -> bool {
        self.saved.settled || self.freed > 0
    }

    fn add_to(&self, record: &mut LaneRecord) {
        if record.pending() == 0 {
            record.oldest = self.at;
            // Time with nothing to send is not time spent failing.
            let idle = self.at.saturating_sub(record.written);
            record.failing.iter_mut().for_each(|(since, _)| *since += idle);
        }
        record.next = self.segments.last().map_or(record.next, Segment::end);
        record.sealed = self.bounds.last().map_or(record.sealed, Bounds::end);
        record.batches += self.bounds.len() as u64;
        record.charged += self.segments.iter().map(|segment| segment.charge).sum::<u64>();
        record.dead_charged = record.dead_charged.saturating_sub(self.freed);
        record.written = self.at;
        let ledger = &mut record.ledger;
        let left = self.replayed + self.purged + self.lost;
        // A salvage can bring back letters that were counted out.
        ledger.accepted += self.accepted + left.saturating_sub(ledger.dead);
        ledger.dead = ledger.dead.saturating_sub(left);
        ledger.trimmed += self.purged;
        ledger.damaged += self.lost;
    }
}

impl Backlog {
    /// Has the next write save the record.
    pub fn touch(&mut self) {
        self.unsaved.record = true;
    }

    /// Has the next write save what the lane is.
    pub fn touch_name(&mut self) {
        (self.unsaved.name, self.unsaved.record) = (true, self.record.next > 0);
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved.record || self.unsaved.settled || self.awaits_write()
    }

    /// Whether delivery is held up until the next write.
    pub fn awaits_write(&self) -> bool {
        !self.unsaved.bounds.is_empty() || self.unsaved_letters() > 0
    }

    /// The memory held by dead letters that are not in a write yet.
    pub fn unsaved_letters(&self) -> usize {
        self.unsaved.letters.iter().map(|(letter, _)| letter.charge as usize).sum()
    }

    /// Turns a batch into dead letters, numbered from `like.id`. Gives the id after the last.
    pub fn bury(&mut self, place: usize, mut like: Letter, packer: &mut Packer) -> u64 {
        let batch = self.settle(place, |ledger| &mut ledger.dead);
        let (mut items, mut first) = (Items::join(batch.runs.iter()), batch.bounds.first);
        let own =
            charge(9, LETTER_BYTES + like.key.len() + like.reason.len() + like.response.len());
        while items.count() > 0 {
            let (segment, packed) =
                packer.pack(&mut items, like.lane, first, time(batch.stored.end));
            (like.count, like.charge) = (segment.end() - first, segment.charge + own);
            self.record.dead_charged += like.charge;
            self.unsaved.letters.push((like.clone(), packed));
            (first, like.id) = (segment.end(), like.id + 1);
        }
        like.id
    }

    /// Adds this lane's part to `changes`.
    pub fn write(
        &mut self,
        additions: Additions,
        now: Stamp,
        packer: &mut Packer,
        changes: &mut Changes,
    ) -> Written {
        let Additions { close_unbatched, items, ends, replayed, purged } = additions;
        let (lane, saved) = (self.record.name.id, std::mem::take(&mut self.unsaved));
        // Before the deletes, which take away the bounds of a batch that has been dropped since.
        saved.bounds.iter().for_each(|bounds| changes.put_bounds(lane, bounds));
        if saved.settled {
            self.record.settled.iter().for_each(|items| changes.delete_bounds(lane, items));
        }
        saved.segments.iter().for_each(|items| changes.delete_segments(lane, items));
        saved
            .letters
            .iter()
            .for_each(|(letter, packed)| changes.put_letter(letter, packed.clone()));
        if saved.name {
            changes.put_name(&self.record.name);
        }

        let count = |intact: bool| {
            let letters = replayed.iter().filter(|(_, items)| items.is_some() == intact);
            letters.map(|(letter, _)| letter.count).sum()
        };
        let letters = replayed.iter().map(|(letter, _)| letter).chain(&purged);
        let mut written = Written {
            saved,
            segments: Vec::new(),
            bounds: Vec::new(),
            accepted: items.count() as u64,
            replayed: count(true),
            purged: purged.iter().map(|letter| letter.count).sum(),
            lost: count(false),
            freed: letters.map(|letter| letter.charge).sum(),
            at: now,
        };
        let again = || replayed.iter().filter_map(|(_, items)| items.as_ref());
        let (mut next, mut sealed) = (self.record.next, self.record.sealed);
        for mut items in [items, Items::join(again())] {
            while items.count() > 0 {
                let (segment, packed) = packer.pack(&mut items, lane, next, time(now));
                next = segment.end();
                changes.put_segment(lane, next, packed);
                written.segments.push(segment);
            }
        }
        let open = End { count: self.unbatched() as u32, closed: Closed::Flush };
        let open = Some(open).filter(|open| close_unbatched && open.count > 0);
        let again =
            again().map(|items| End { count: items.count() as u32, closed: Closed::Replay });
        for End { count, closed } in open.into_iter().chain(ends).chain(again) {
            let bounds = Bounds { first: sealed, count, closed, nonce: self.nonce };
            changes.put_bounds(lane, &bounds);
            written.bounds.push(bounds);
            sealed = bounds.end();
        }
        let mut record = self.record.clone();
        written.add_to(&mut record);
        changes.put_record(&record);
        written
    }

    /// Takes in a write that succeeded. Its items stay in memory while there is `room`.
    pub fn apply(&mut self, written: Written, mut room: usize) {
        self.window.take(self.record.settled.gap(self.cursor).start, |_, _| {});
        written.add_to(&mut self.record);
        for batch in self.at_hand.iter_mut().filter(|batch| batch.state == State::Unsaved) {
            if written.saved.bounds.contains(&batch.bounds) {
                batch.state = State::Ready;
            }
        }
        let window = &mut self.window;
        for bounds in written.bounds {
            if room > 0 && window.has_room_for_bounds() && bounds.first == window.bounds_end {
                room = room.saturating_sub(size_of::<Bounds>());
                window.add_bounds(bounds);
            }
        }
        for segment in written.segments {
            if room > 0 && window.has_room_for_segments() && segment.first == window.items_end {
                room = room.saturating_sub(segment.items.size());
                self.spans.push_back((segment.first..segment.end(), segment.charge));
                window.add_segment(segment);
            }
        }
    }

    /// Takes back a write that did not happen.
    pub fn revert(&mut self, Written { saved, .. }: Written) {
        let since = std::mem::replace(&mut self.unsaved, saved);
        let unsaved = &mut self.unsaved;
        (unsaved.name, unsaved.record) = (unsaved.name | since.name, unsaved.record | since.record);
        unsaved.settled |= since.settled;
        since.segments.iter().for_each(|items| _ = unsaved.segments.insert(items));
        unsaved.bounds.extend(since.bounds);
        unsaved.letters.extend(since.letters);
    }
}
