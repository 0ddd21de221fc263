//! Durable queues on a keyspace.
//!
//! A queue is a set of lanes. A lane numbers its items from 0 and keeps them in compressed
//! [`Segment`]s. Its [`Bounds`] say where each batch ends, and its [`LaneRecord`] how far it has
//! come. Segments and bounds are keyed by the number after their last item, so a run of finished
//! batches goes in one range delete. Items that are given up become dead [`Letter`]s.
//!
//! Reads pass over damaged rows, and rows that disagree with their keys. The gap that one leaves in
//! a lane's numbers is what was lost.

mod changes;
mod items;
mod load;
mod ranges;
mod record;
mod segment;

use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, Range};

pub use changes::Changes;
pub use items::{Items, ItemsBuilder, Iter};
pub use ranges::Ranges;
use record::decode;
pub use record::{Bounds, Closed, LaneName, LaneRecord, Ledger, Letter, QueueRecord};
pub use segment::{Packer, Segment};

use crate::{Keyspace, Row, ScanLimit, StoreError, StoreHandle};

/// The first byte of a key.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Kind {
    Record = b'a',
    Bounds = b'b',
    Letter = b'd',
    LetterItems = b'e',
    Ids = b'i',
    Name = b'n',
    Queue = b'q',
    Segment = b's',
}

impl Kind {
    fn key(self, numbers: &[u64]) -> Vec<u8> {
        let mut key = Vec::with_capacity(1 + size_of_val(numbers));
        key.push(self as u8);
        numbers.iter().for_each(|number| key.extend(number.to_be_bytes()));
        key
    }

    /// The keys of the rows of `lane` that end within `items`.
    fn ending_in(self, lane: u64, items: Range<u64>) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let key = |end| self.key(&[lane, end]);
        (Bound::Excluded(key(items.start)), Bound::Included(key(items.end)))
    }

    fn key_length(self) -> usize {
        let numbers = if matches!(self, Self::Bounds | Self::Segment) { 2 } else { 1 };
        1 + numbers * size_of::<u64>()
    }

    fn numbered(self, numbers: Range<u64>) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        (Bound::Included(self.key(&[numbers.start])), Bound::Excluded(self.key(&[numbers.end])))
    }
}

/// The last number in a row's key, which is one of the queue's own.
fn number(row: &Row) -> u64 {
    row.key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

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

/// Some rows of a lane.
#[derive(Debug)]
pub struct Page<T> {
    /// The intact ones, in order.
    pub rows: Vec<T>,
    /// The item that the page reaches to. Whatever it lacks before that is lost.
    pub end: u64,
}

impl Queue {
    /// The queue in `keyspace`, which must hold nothing else.
    pub async fn open(keyspace: Keyspace) -> Result<Self, StoreError> {
        Ok(Self { store_id: keyspace.store().identity().await?.id, keyspace })
    }

    /// The store that it is in.
    pub fn store(&self) -> &StoreHandle {
        self.keyspace.store()
    }

    /// A packer for this queue's segments.
    pub fn packer(&self) -> Packer {
        Packer::new(self.store_id)
    }

    /// Starts a write.
    pub fn changes(&self) -> Changes {
        Changes::new(self.keyspace.clone())
    }

    /// The first intact rows of `kind` among `keys`. A key of another length is not the queue's,
    /// and is passed over, since its number would not say where the next page starts.
    async fn scan(
        &self,
        kind: Kind,
        mut keys: (Bound<Vec<u8>>, Bound<Vec<u8>>),
        limit: ScanLimit,
    ) -> Result<Vec<Row>, StoreError> {
        loop {
            let mut rows = self.keyspace.scan_intact(keys.clone(), limit).await?;
            let Some(last) = rows.last() else { return Ok(rows) };
            keys.0 = Bound::Excluded(last.key.clone());
            rows.retain(|row| row.key.len() == kind.key_length());
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
    }

    /// The first bounds of `lane` that end within `items`, up to `most` of them.
    pub async fn bounds(
        &self,
        lane: u64,
        items: Range<u64>,
        most: usize,
    ) -> Result<Page<Bounds>, StoreError> {
        let limit = ScanLimit { rows: most, ..ScanLimit::default() };
        let rows = self.scan(Kind::Bounds, Kind::Bounds.ending_in(lane, items.clone()), limit);
        let rows = rows.await?;
        let end = rows.last().map_or(items.end, number);
        let read = |row: &Row| decode(&row.value).filter(|it: &Bounds| it.end() == number(row));
        Ok(Page { rows: rows.iter().filter_map(read).collect(), end })
    }

    /// The first segments of `lane` that end within `items`, up to about `bytes` of items.
    pub async fn segments(
        &self,
        lane: u64,
        items: Range<u64>,
        bytes: usize,
    ) -> Result<Page<Segment>, StoreError> {
        // Items usually shrink to a quarter or less. What is read and not unpacked is read again.
        let limit = ScanLimit { rows: 4096, bytes: bytes / 8 };
        let rows = self.scan(Kind::Segment, Kind::Segment.ending_in(lane, items.clone()), limit);
        let (mut page, mut unpacked) = (Page { rows: Vec::new(), end: items.end }, 0);
        for row in rows.await? {
            page.end = number(&row);
            let segment = self.unpack(row.value, lane).filter(|it| it.end() == page.end);
            page.rows.extend(segment.inspect(|new| unpacked += new.items.size()));
            if unpacked >= bytes {
                break;
            }
        }
        Ok(page)
    }

    fn unpack(&self, packed: Vec<u8>, lane: u64) -> Option<Segment> {
        Segment::unpack(packed, self.store_id, lane)
            .inspect_err(|error| tracing::error!(%error, "a row of a queue cannot be read"))
            .ok()
    }

    /// The first dead letters with these ids, up to `most` of them.
    pub async fn letters(&self, ids: Range<u64>, most: usize) -> Result<Page<Letter>, StoreError> {
        let limit = ScanLimit { rows: most, ..ScanLimit::default() };
        let rows = self.scan(Kind::Letter, Kind::Letter.numbered(ids.clone()), limit).await?;
        let end = rows.last().map_or(ids.end, |row| number(row) + 1);
        let read = |row: &Row| decode(&row.value).filter(|it: &Letter| it.id == number(row));
        Ok(Page { rows: rows.iter().filter_map(read).collect(), end })
    }

    /// The items of a dead letter, unless they are damaged or it has been removed.
    pub async fn letter_items(&self, letter: &Letter) -> Result<Option<Items>, StoreError> {
        let key = Kind::LetterItems.numbered(letter.id..letter.id + 1);
        let row = self.scan(Kind::LetterItems, key, ScanLimit::default()).await?.pop();
        Ok(row.and_then(|row| self.unpack(row.value, letter.lane)).map(|segment| segment.items))
    }
}
