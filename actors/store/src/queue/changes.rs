//! Writing to a queue.

use std::ops::Range;

use super::record::{encode, encode_short};
use super::{Bounds, Kind, LaneName, LaneRecord, Letter, QueueRecord};
use crate::{Keyspace, StoreError, WriteBatch};

/// Changes to a [`Queue`](super::Queue). They apply in order, and all of them or none.
#[must_use = "nothing changes until it is written"]
pub struct Changes {
    keyspace: Keyspace,
    batch: WriteBatch,
}

impl Changes {
    pub(super) fn new(keyspace: Keyspace) -> Self {
        Self { keyspace, batch: WriteBatch::new() }
    }

    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.batch.put(&self.keyspace, key, value);
    }

    /// Adds the segment whose items end at `end`, as a [`Packer`](super::Packer) made it.
    pub fn put_segment(&mut self, lane: u64, end: u64, packed: Vec<u8>) {
        self.put(Kind::Segment.key(&[lane, end]), packed);
    }

    /// Removes the segments that end within `items`.
    pub fn delete_segments(&mut self, lane: u64, items: Range<u64>) {
        self.batch.delete_range(&self.keyspace, Kind::Segment.ending_in(lane, items));
    }

    /// Adds one batch's bounds, in place of any with the same end.
    pub fn put_bounds(&mut self, lane: u64, bounds: &Bounds) {
        self.put(Kind::Bounds.key(&[lane, bounds.end()]), encode_short(bounds));
    }

    /// Removes the bounds that end within `items`.
    pub fn delete_bounds(&mut self, lane: u64, items: Range<u64>) {
        self.batch.delete_range(&self.keyspace, Kind::Bounds.ending_in(lane, items));
    }

    /// Sets a lane's record.
    pub fn put_record(&mut self, record: &LaneRecord) {
        self.put(Kind::Record.key(&[record.name.id]), encode_short(record));
    }

    /// Sets the second copy of what a lane is. It must be stored with the lane's first items.
    pub fn put_name(&mut self, name: &LaneName) {
        self.put(Kind::Name.key(&[name.id]), encode(name));
    }

    /// Removes a lane and its backlog.
    pub fn delete_lane(&mut self, lane: u64) {
        self.delete_segments(lane, 0..u64::MAX);
        self.delete_bounds(lane, 0..u64::MAX);
        for kind in [Kind::Record, Kind::Name] {
            self.batch.delete(&self.keyspace, kind.key(&[lane]));
        }
    }

    /// Sets what the queue records beside its lanes.
    pub fn put_queue_record(&mut self, record: &QueueRecord) {
        self.put(Kind::Queue.key(&[0]), encode(record));
    }

    /// Adds a dead letter, and the segment that holds its items.
    pub fn put_letter(&mut self, letter: &Letter, packed: Vec<u8>) {
        self.put(Kind::Letter.key(&[letter.id]), encode(letter));
        self.put(Kind::LetterItems.key(&[letter.id]), packed);
    }

    /// Removes the dead letters with these ids.
    pub fn delete_letters(&mut self, ids: Range<u64>) {
        for kind in [Kind::Letter, Kind::LetterItems] {
            self.batch.delete_range(&self.keyspace, kind.numbered(ids.clone()));
        }
    }

    /// Sets one numbered row of digests of pushed ids.
    pub fn put_ids(&mut self, row: u64, ids: &[u128]) {
        self.put(Kind::Ids.key(&[row]), ids.iter().flat_map(|id| id.to_le_bytes()).collect());
    }

    /// Removes the rows of ids before number `row`.
    pub fn delete_ids(&mut self, row: u64) {
        self.batch.delete_range(&self.keyspace, Kind::Ids.numbered(0..row));
    }

    /// Says that it brings in no new work, so that it is never refused for the quota.
    pub fn completing(&mut self) {
        self.batch.completing();
    }

    /// Applies the changes, and returns once they are on disk.
    pub async fn write(self) -> Result<(), StoreError> {
        self.keyspace.store().write(self.batch).await
    }
}
