//! Durable queues on a keyspace.
//!
//! A queue is a set of lanes. A lane numbers its items from 0 and keeps them in compressed
//! [`Segment`]s. Its [`Bounds`] say where each batch ends, and its [`LaneRecord`] how far it has
//! come. Segments and bounds are keyed by the number after their last item, so everything up to a
//! finished batch goes in one range delete.

mod items;
mod record;
mod segment;

use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, RangeBounds};

pub use items::{Items, ItemsBuilder, Iter};
pub use record::{Bounds, Closed, LaneRecord};
pub use segment::{Packer, Segment};

use crate::{Keyspace, ScanLimit, StoreError, WriteBatch};

const RECORD: u8 = b'a';
const BOUNDS: u8 = b'b';
const SEGMENT: u8 = b's';

/// An id that no other process or machine will come up with.
pub fn random_id() -> u64 {
    // Keyed from the operating system's randomness, unlike a seeded generator.
    RandomState::new().hash_one(())
}

/// The lanes in one keyspace.
#[derive(Clone, Debug)]
pub struct Queue {
    keyspace: Keyspace,
    store_id: u64,
}

impl Queue {
    /// The queue in `keyspace`, which must hold nothing else.
    pub async fn open(keyspace: Keyspace) -> Result<Self, StoreError> {
        Ok(Self { store_id: keyspace.store().identity().await?.id, keyspace })
    }

    /// A packer for this queue's segments.
    pub fn packer(&self) -> Packer {
        Packer::new(self.store_id)
    }

    /// The record of the lane called `tag`.
    pub async fn lane(&self, tag: &str) -> Result<Option<LaneRecord>, StoreError> {
        self.keyspace
            .get(record_key(tag))
            .await?
            .map(|value| LaneRecord::decode(&value))
            .transpose()
    }

    /// The next bounds of `lane`, for the batches from item `first` on.
    pub async fn bounds(&self, lane: u64, first: u64) -> Result<Vec<Bounds>, StoreError> {
        let rows = self.keyspace.scan(after(BOUNDS, lane, first), ScanLimit::default()).await?;
        up_to_damage(rows.iter().map(|row| Bounds::decode(&row.value)))
    }

    /// The next segments of `lane`, from the one that holds item `first`, up to about `bytes` of
    /// items. An error is given only when it is about the first of them.
    pub async fn segments(
        &self,
        lane: u64,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<Segment>, StoreError> {
        // Items usually shrink to a quarter or less. What is read and not unpacked is read again.
        let limit = ScanLimit { rows: 4096, bytes: bytes / 8 };
        let mut rows = self.keyspace.scan(after(SEGMENT, lane, first), limit).await?.into_iter();
        let mut unpacked = 0;
        up_to_damage(std::iter::from_fn(|| {
            let segment = Segment::unpack(
                rows.next().filter(|_| unpacked < bytes)?.value,
                self.store_id,
                lane,
            );
            Some(segment.inspect(|segment| unpacked += segment.items.size()))
        }))
    }

    /// Adds a segment, as a [`Packer`] made it, to `batch`.
    pub fn put_segment(
        &self,
        batch: &mut WriteBatch,
        lane: u64,
        segment: &Segment,
        packed: Vec<u8>,
    ) {
        batch.put(&self.keyspace, key(SEGMENT, lane, segment.end()), packed);
    }

    /// Adds one batch's bounds to `batch`.
    pub fn put_bounds(&self, batch: &mut WriteBatch, lane: u64, bounds: &Bounds) {
        batch.put(&self.keyspace, key(BOUNDS, lane, bounds.end()), bounds.encode());
    }

    /// Adds a lane's record to `batch`.
    pub fn put_record(&self, batch: &mut WriteBatch, record: &LaneRecord) {
        batch.put(&self.keyspace, record_key(&record.tag), record.encode());
    }

    /// Has `batch` remove the segments and bounds that hold only items before `head`.
    pub fn delete_before(&self, batch: &mut WriteBatch, lane: u64, head: u64) {
        for kind in [BOUNDS, SEGMENT] {
            batch.delete_range(&self.keyspace, key(kind, lane, 0)..=key(kind, lane, head));
        }
    }

    /// Applies `batch`, and returns once it is on disk.
    pub async fn write(&self, batch: WriteBatch) -> Result<(), StoreError> {
        self.keyspace.store().write(batch).await
    }
}

/// The rows before the first damaged one, or its error if there are none.
fn up_to_damage<T>(
    mut rows: impl Iterator<Item = Result<T, StoreError>>,
) -> Result<Vec<T>, StoreError> {
    let first = rows.next().transpose()?;
    Ok(first.into_iter().chain(rows.map_while(Result::ok)).collect())
}

fn record_key(tag: &str) -> Vec<u8> {
    [&[RECORD], tag.as_bytes()].concat()
}

fn key(kind: u8, lane: u64, end: u64) -> Vec<u8> {
    [&[kind][..], &lane.to_be_bytes(), &end.to_be_bytes()].concat()
}

fn after(kind: u8, lane: u64, first: u64) -> impl RangeBounds<Vec<u8>> {
    (Bound::Excluded(key(kind, lane, first)), Bound::Included(key(kind, lane, u64::MAX)))
}
