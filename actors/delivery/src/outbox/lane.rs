//! One lane's bookkeeping: what to write, what to read, and which batch is next.

use std::time::SystemTime;

use callboard_store::queue::{Bounds, Items, LaneRecord, Packer, Queue, Segment, random_id};
use callboard_store::{StoreError, WriteBatch};

use super::window::Window;
use crate::Batch;
use crate::batch::Framing;
use crate::batching::Cut;

/// How much is read from the store at a time.
const READ_BYTES: usize = 2 << 20;

pub(super) struct Lane {
    queue: Queue,
    packer: Packer,
    framing: Framing,
    nonce: u64,
    /// As it is on disk.
    stored: LaneRecord,
    /// The first item that is not delivered. The disk learns of it with the next write.
    head: u64,
    /// The disk space of what is delivered and not yet deleted.
    freed: u64,
    window: Window,
    /// The batch at the head, and the space that finishing it frees.
    current: Option<(Batch, u64)>,
}

/// What a write in flight will have changed.
pub(super) struct Written {
    record: LaneRecord,
    freed: u64,
    segments: Vec<Segment>,
    bounds: Vec<Bounds>,
}

pub(super) enum Read {
    Bounds(u64, Vec<Bounds>),
    Segments(u64, Vec<Segment>),
}

impl Lane {
    pub fn new(queue: Queue, stored: LaneRecord, framing: Framing) -> Self {
        let (packer, head) = (queue.packer(), stored.head);
        Self {
            queue,
            packer,
            framing,
            nonce: random_id(),
            stored,
            head,
            freed: 0,
            window: Window::new(head),
            current: None,
        }
    }

    pub fn accepted(&self) -> u64 {
        self.stored.next
    }

    pub fn delivered(&self) -> u64 {
        self.head
    }

    /// Stored items that are in no batch.
    pub fn unbatched(&self) -> u64 {
        self.stored.next - self.stored.sealed
    }

    /// The disk space of the backlog.
    pub fn charged(&self) -> u64 {
        self.stored.charged.saturating_sub(self.freed)
    }

    /// Whether the disk has yet to learn of a delivery.
    pub fn has_unsaved_progress(&self) -> bool {
        self.head > self.stored.head
    }

    /// One write with `items`, the bounds of `cuts`, and the removal of what has been delivered.
    /// No other write may be planned until this one has been [applied](Self::apply).
    pub fn write(
        &mut self,
        mut items: Items,
        cuts: Vec<Cut>,
        now: SystemTime,
    ) -> impl Future<Output = Result<Written, StoreError>> + use<> {
        let mut record = self.stored.clone();
        (record.head, record.charged) = (self.head, self.charged());
        let (mut batch, mut segments, mut all_bounds) = (WriteBatch::new(), Vec::new(), Vec::new());
        if self.has_unsaved_progress() {
            self.queue.delete_before(&mut batch, record.id, self.head);
        }
        while items.count() > 0 {
            let (segment, packed) = self.packer.pack(&mut items, record.id, record.next, now);
            self.queue.put_segment(&mut batch, record.id, &segment, packed);
            (record.next, record.charged) = (segment.end(), record.charged + segment.charge);
            segments.push(segment);
        }
        for Cut { count, closed } in cuts {
            let bounds = Bounds { first: record.sealed, count, closed, nonce: self.nonce };
            self.queue.put_bounds(&mut batch, record.id, &bounds);
            (record.sealed, record.charged) = (bounds.end(), record.charged + Bounds::CHARGE);
            all_bounds.push(bounds);
        }
        self.queue.put_record(&mut batch, &record);
        let (queue, written) = (
            self.queue.clone(),
            Written { record, freed: self.freed, segments, bounds: all_bounds },
        );
        async move { queue.write(batch).await.map(|()| written) }
    }

    pub fn apply(&mut self, Written { record, freed, segments, bounds }: Written) {
        (self.stored, self.freed) = (record, self.freed - freed);
        let window = &mut self.window;
        bounds.into_iter().all(|bounds| window.has_room_for_bounds() && window.add_bounds(bounds));
        segments
            .into_iter()
            .all(|segment| window.has_room_for_segments() && window.add_segment(segment));
    }

    /// The read that the window needs next, if any.
    pub fn read(&self) -> Option<impl Future<Output = Result<Read, StoreError>> + use<>> {
        let Window { bounds_end, items_end, .. } = self.window;
        let bounds = self.window.is_low_on_bounds() && bounds_end < self.stored.sealed;
        let segments = self.window.is_low_on_segments() && items_end < self.stored.next;
        let (queue, lane) = (bounds || segments).then(|| (self.queue.clone(), self.stored.id))?;
        Some(async move {
            Ok(if bounds {
                Read::Bounds(bounds_end, queue.bounds(lane, bounds_end).await?)
            } else {
                Read::Segments(items_end, queue.segments(lane, items_end, READ_BYTES).await?)
            })
        })
    }

    /// Takes in a read. It must begin where it was asked to, since the record says there is more.
    ///
    /// A read can see a write that has not been applied here yet. That part is left for `apply`.
    pub fn take_in(&mut self, read: Read) -> Result<(), StoreError> {
        let Self { window, stored, .. } = self;
        let (what, from, reached) = match read {
            Read::Bounds(from, all) => {
                all.into_iter()
                    .all(|bounds| bounds.end() <= stored.sealed && window.add_bounds(bounds));
                ("the bounds of the batch at", from, window.bounds_end)
            }
            Read::Segments(from, all) => {
                all.into_iter()
                    .all(|segment| segment.end() <= stored.next && window.add_segment(segment));
                ("the segment with", from, window.items_end)
            }
        };
        if reached == from {
            return Err(StoreError::Damaged(format!("{what} item {from} cannot be found")));
        }
        Ok(())
    }

    /// The batch to deliver. It stays the same until it is [finished](Self::finish).
    pub fn batch(&mut self) -> Option<Batch> {
        if self.current.is_none() {
            let taken = self.window.take()?;
            let (lane, framing) = (self.stored.id, self.framing);
            self.current = Some((
                Batch { lane, bounds: taken.bounds, runs: taken.runs.into(), framing },
                taken.frees,
            ));
        }
        self.current.as_ref().map(|(batch, _)| batch.clone())
    }

    pub fn finish(&mut self) {
        if let Some((batch, frees)) = self.current.take() {
            (self.head, self.freed) = (batch.bounds.end(), self.freed + frees);
        }
    }
}
