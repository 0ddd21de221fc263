//! Filling a backlog's window from the store, and finding what is missing there.

use callboard_store::StoreError;
use callboard_store::queue::{Bounds, Page, Queue, Segment};

use super::Backlog;

pub(in crate::outbox) struct Read {
    bounds: Option<Page<Bounds>>,
    segments: Option<Page<Segment>>,
}

impl Backlog {
    /// Whether there are closed batches that are not at hand.
    pub fn has_more(&self) -> bool {
        self.record.settled.gap(self.cursor).start < self.record.sealed
    }

    /// Whether a read would keep the window from running dry.
    pub fn is_running_low(&self) -> bool {
        let (window, record) = (&self.window, &self.record);
        (window.is_low_on_bounds() && window.bounds_end < record.sealed)
            || (window.is_low_on_segments() && window.items_end < record.next)
    }

    /// Reads about `bytes` more. It is `urgent` when the next batch is not all there.
    pub fn read(
        &self,
        queue: &Queue,
        bytes: usize,
        urgent: bool,
    ) -> impl Future<Output = Result<Read, StoreError>> + use<> {
        let (window, record, queue) = (&self.window, &self.record, queue.clone());
        // Ending where the record does leaves out a write that has not been applied here yet.
        let (lane, bounds, items) =
            (record.name.id, window.bounds_end..record.sealed, window.items_end..record.next);
        let bounds = Some(bounds).filter(|range| !range.is_empty() && window.is_low_on_bounds());
        let items = Some(items)
            .filter(|range| !range.is_empty() && (urgent || window.is_low_on_segments()));
        async move {
            let mut read = Read { bounds: None, segments: None };
            if let Some(bounds) = bounds {
                read.bounds = Some(queue.bounds(lane, bounds, (bytes >> 11).max(1)).await?);
            }
            if let Some(items) = items {
                read.segments = Some(queue.segments(lane, items, bytes).await?);
            }
            Ok(read)
        }
    }

    /// Takes in a read, and gives how many items turn out to be lost.
    pub fn take_in(&mut self, Read { bounds, segments }: Read) -> u64 {
        if let Some(Page { rows, end }) = bounds {
            for bounds in rows {
                if bounds.end() > self.window.bounds_end {
                    self.window.add_bounds(bounds);
                }
            }
            self.window.bounds_end = self.window.bounds_end.max(end);
        }
        let Some(Page { rows, end }) = segments else { return 0 };
        let mut lost = 0;
        for mut segment in rows {
            lost += self.lose_up_to(segment.first);
            if segment.end() > self.window.items_end {
                let span = segment.first..segment.end();
                segment.items.take((self.window.items_end - segment.first) as usize);
                segment.first = self.window.items_end;
                // One that is all settled has been credited, and is on its way off the disk.
                if self.record.settled.covers(span.clone()) {
                    self.unsaved.segments.insert(span);
                } else {
                    self.spans.push_back((span, segment.charge));
                }
                self.window.add_segment(segment);
            }
        }
        lost + self.lose_up_to(end)
    }

    fn lose_up_to(&mut self, end: u64) -> u64 {
        let missing = self.window.items_end..end;
        if missing.is_empty() {
            return 0;
        }
        self.window.items_end = end;
        self.unsaved.segments.insert(missing.clone());
        self.settle_items(missing, |ledger| &mut ledger.damaged)
    }
}
