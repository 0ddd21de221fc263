//! The write that all lanes share.

mod plan;
mod refusal;

use std::collections::HashSet;
use std::time::Duration;

use callboard_priority::Seat;
use callboard_runtime::{BoxError, Clock, Context, Deadlines, Reply};
use callboard_store::StoreError;
use callboard_store::queue::QueueRecord;

use super::flush::Flush;
use super::intake::{Pushed, Waiting};
use super::letters::Page;
use super::slot::Slot;
use super::{Due, OutboxActor};
use crate::Event;
use crate::outbox::backlog::Written;

/// How long a delivery waits for a push to share its commit with. A crash in this time repeats it.
const SAVE_WITHIN: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Commit {
    /// The lanes that have something for the next write.
    listed: Vec<Seat>,
    is_urgent: bool,
    save_is_timed: bool,
    retry_is_timed: bool,
    /// A write is in flight, or its pushes are being answered.
    is_busy: bool,
    /// The last write was refused for its pushes, so the next goes without any.
    without_pushes: bool,
    /// The most pushes in a write. It halves when the store has no room for several, and doubles
    /// when it has.
    most_pushes: usize,
    /// Even a write without pushes was refused.
    is_stuck: bool,
    /// The store is at its quota, whatever this outbox's own figures say.
    pub store_is_full: bool,
    pub store_trouble: Option<String>,
    /// Why the last write failed.
    error: Option<StoreError>,
    /// The lanes with pushes that wait for room.
    pub blocked: HashSet<Seat>,
    /// The queue's record as it is on disk. `None` has the next write save it.
    pub saved: Option<QueueRecord>,
    /// Dead letters with lower ids are on disk.
    pub letters_saved: u64,
    pub waiting: Riders,
}

/// What rides along with a write, beside the lanes' own parts.
#[derive(Default)]
pub(super) struct Riders {
    pub flushes: Vec<(Vec<Seat>, Flush)>,
    /// Lanes to delete, and who waits for each removal.
    pub retired: Vec<u64>,
    pub removals: Vec<Reply<()>>,
    pub letters: Option<Page>,
}

/// A write in flight.
struct Write {
    lanes: Vec<(Seat, Written, Vec<Waiting>)>,
    ids: Vec<(u64, Vec<u128>)>,
    record: QueueRecord,
    riders: Riders,
}

impl Commit {
    pub fn new(record: QueueRecord) -> Self {
        Self { letters_saved: record.next_letter, most_pushes: usize::MAX, ..Self::default() }
    }

    pub fn list(
        &mut self,
        seat: Seat,
        slot: &mut Slot,
        is_urgent: bool,
        deadlines: &mut Deadlines<Due>,
    ) {
        if !std::mem::replace(&mut slot.listed, true) {
            self.listed.push(seat);
        }
        self.is_urgent |= is_urgent;
        if !is_urgent && !std::mem::replace(&mut self.save_is_timed, true) {
            deadlines.insert(Clock::default().after(SAVE_WITHIN), Due::Save);
        }
    }

    /// Forgets that a lane was removed. Those who wait for that are answered after the next write.
    pub fn end_removal(&mut self, slot: &mut Slot) {
        if let Some((_, waiting)) = slot.removal.take() {
            self.waiting.removals.extend(waiting);
            self.hurry();
        }
    }

    pub fn save_now(&mut self) {
        (self.save_is_timed, self.is_urgent) = (false, true);
    }

    pub fn hurry(&mut self) {
        self.is_urgent = true;
    }
}

impl OutboxActor {
    pub(super) async fn write(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let commit = &mut self.commit;
        if commit.is_busy || !(std::mem::take(&mut commit.is_urgent) || self.stopping) {
            return Ok(());
        }
        if commit.is_stuck {
            // Delivery goes on, so a flush can end without a write.
            let flushes = std::mem::take(&mut commit.waiting.flushes);
            self.arrive(Riders { flushes, ..Riders::default() });
            self.fail_pushes();
            return Ok(());
        }
        let mut riders = std::mem::take(&mut commit.waiting);
        let (mut ids, mut feeds) = (HashSet::new(), Vec::new());
        let mut plans = self.plan(&mut riders, &mut ids, &mut feeds);
        if !feeds.is_empty() {
            let (places, feeds): (Vec<usize>, _) = feeds.into_iter().unzip();
            let ends = self.parts.cutter.add(feeds).await?.ok_or("the batcher was restarted")?;
            places.into_iter().zip(ends).for_each(|(place, ends)| plans[place].1.ends = ends);
        }

        let (mut changes, now, mut lanes) = (self.queue.changes(), self.timeline.now(), Vec::new());
        for (seat, additions, pushes) in plans {
            let Some(slot) = self.lanes.get_mut(seat) else { continue };
            if !additions.is_empty() || slot.backlog.has_unsaved() {
                slot.in_write = true;
                lanes.push((
                    seat,
                    slot.backlog.write(additions, now, &mut self.packer, &mut changes),
                    pushes,
                ));
            }
        }
        if lanes.is_empty() && riders.retired.is_empty() && riders.letters.is_none() {
            self.arrive(riders);
            // Pushes that were left out of this write, or a trim to make room for those turned away.
            if self.commit.is_urgent || (self.trimming.is_called_for() && !self.stopping) {
                Box::pin(self.advance(cx)).await;
            }
            return Ok(());
        }
        riders.retired.iter().for_each(|lane| changes.delete_lane(*lane));
        riders.letters.iter().flat_map(Page::deleted).for_each(|ids| changes.delete_letters(ids));
        self.record.clock_lead = self.timeline.lead(self.record.clock_lead);
        if self.commit.saved != Some(self.record) {
            changes.put_queue_record(&self.record);
        }
        if lanes.iter().all(|(_, _, pushes)| pushes.is_empty()) {
            changes.completing();
        }
        let write =
            Write { ids: self.ids.write(ids, &mut changes), lanes, record: self.record, riders };
        self.commit.is_busy = true;
        cx.spawn(changes.write(), async move |this, result, cx| {
            this.commit.is_busy = false;
            let stored = match result {
                Ok(()) => this.apply(write),
                Err(error) => match this.revert(write, &error) {
                    Ok(()) => Vec::new(),
                    Err(()) => return cx.fail(error),
                },
            };
            if !stored.is_empty() {
                this.answer_before_next_write(stored, cx);
            }
            Box::pin(this.advance(cx)).await;
        });
        Ok(())
    }

    /// Those who push again at once can then join that write. If it went first, they would be split
    /// over the two after it, and each write costs a sync.
    fn answer_before_next_write(&mut self, stored: Vec<Vec<Waiting>>, cx: &mut Context<Self>) {
        self.commit.is_busy = true;
        let answering = async move {
            stored.into_iter().flatten().for_each(acknowledge);
            tokio::task::yield_now().await;
        };
        cx.spawn(answering, async |this, (), cx| {
            this.commit.is_busy = false;
            Box::pin(this.advance(cx)).await;
        });
    }

    /// Gives the pushes to acknowledge.
    fn apply(&mut self, Write { lanes, ids, record, riders }: Write) -> Vec<Vec<Waiting>> {
        (self.commit.saved, self.commit.letters_saved) = (Some(record), record.next_letter);
        self.ids.apply(ids);
        let (mut stored, mut frees_room) = (Vec::new(), !riders.retired.is_empty());
        for (seat, written, pushes) in lanes {
            let room = self.cache_room();
            let Some(slot) = self.lanes.get_mut(seat) else { continue };
            let (items, lost) = (written.accepted, written.lost);
            frees_room |= written.frees_room();
            self.trimming.is_wanted |= written.closes_batches();
            slot.backlog.apply(written, room);
            slot.in_write = false;
            if items > 0 {
                self.parts.tell(Event::Stored { tag: &slot.tag, items });
                stored.push(pushes);
            }
            self.report_damage(seat, lost);
            self.refresh(seat);
        }
        if !stored.is_empty() {
            self.commit.most_pushes = self.commit.most_pushes.saturating_mul(2);
        }
        // A full disk still takes the writes that bring nothing new.
        if !stored.is_empty() || frees_room {
            self.health_is_stale |= self.commit.store_trouble.take().is_some();
        }
        self.commit.store_is_full &= !frees_room;
        // New items can leave room too, as they were let in by their size before compression.
        self.release();
        self.arrive(riders);
        stored
    }

    fn arrive(&mut self, Riders { flushes, removals, letters, .. }: Riders) {
        flushes.into_iter().for_each(|(seats, flush)| self.start_flush(seats, flush));
        removals.into_iter().for_each(|reply| reply.send(()));
        letters.into_iter().for_each(|page| self.end_page(page));
    }
}

fn acknowledge(Waiting { reply, is_duplicate, .. }: Waiting) {
    reply.send(Ok(if is_duplicate { Pushed::Duplicate } else { Pushed::Stored }));
}
