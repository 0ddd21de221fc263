//! Segments: runs of items, compressed, that say what they are and where they belong.

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut, Bytes};
use lz4_flex::block;

use super::Items;
use crate::StoreError;
use crate::quota::row_overhead;
use crate::unpack::are_plausible;

const MAGIC: [u8; 8] = *b"CBSEGMT1";
const HEADER: usize = 53;
const PLAIN: u8 = 0;
const LZ4: u8 = 1;

/// The longest key that a segment is expected to be stored under.
const KEY: usize = 32;
/// redb rounds a large value up to a power of two, so segments aim just under this one.
const BLOCK: usize = 64 << 10;
const PAYLOAD: usize = BLOCK - row_overhead(KEY) - HEADER;
/// The most that a segment of several items unpacks to, however well they compress.
const MOST_UNPACKED: usize = 1 << 20;
/// LZ4 cannot shrink anything by more than this.
const BEST_RATIO: usize = 255;

/// Consecutive items of one lane that are stored as one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The number of its first item.
    pub first: u64,
    /// Its items.
    pub items: Items,
    /// When it was stored, to the millisecond.
    pub stored_at: SystemTime,
    /// The disk space that it takes.
    pub charge: u64,
}

impl Segment {
    /// The number after its last item.
    pub fn end(&self) -> u64 {
        self.first + self.items.count() as u64
    }

    /// Reads a segment of `lane` in the store `store`. It has no checksum of its own, as the
    /// store checks every row.
    pub fn unpack(packed: Vec<u8>, store: u64, lane: u64) -> Result<Self, StoreError> {
        let damaged = |problem| StoreError::Damaged(format!("a segment {problem}"));
        let packed = Bytes::from(packed);
        let (header, payload) =
            packed.split_at_checked(HEADER).ok_or_else(|| damaged("is cut short"))?;
        let mut header = header.strip_prefix(&MAGIC).ok_or_else(|| damaged("has no header"))?;
        if (header.get_u64_le(), header.get_u64_le()) != (store, lane) {
            return Err(damaged("belongs to another store or lane"));
        }
        let (first, millis) = (header.get_u64_le(), header.get_u64_le());
        let [count, size, stored] = [(); 3].map(|()| header.get_u32_le() as usize);
        let bytes = match header.get_u8() {
            _ if stored != payload.len() || size / BEST_RATIO > stored => None,
            PLAIN => Some(packed.slice_ref(payload)),
            LZ4 => block::decompress(payload, size).ok().map(Bytes::from),
            _ => None,
        };
        let items =
            bytes.filter(|bytes| bytes.len() == size).and_then(|bytes| Items::parse(bytes, count));
        let items = items.filter(|_| are_plausible([first]));
        let stored_at = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
        let (items, stored_at) =
            items.zip(stored_at).ok_or_else(|| damaged("does not match its header"))?;
        Ok(Self { first, items, stored_at, charge: charge(packed.len()) })
    }
}

fn charge(packed: usize) -> u64 {
    crate::charge(KEY, packed)
}

/// Cuts items into segments that fill their blocks.
#[derive(Debug)]
pub struct Packer {
    store: u64,
    /// How many bytes of items lately filled a block.
    fitting: usize,
    scratch: Vec<u8>,
}

impl Packer {
    /// A packer for the store with this id.
    pub fn new(store: u64) -> Self {
        Self { store, fitting: 4 * PAYLOAD, scratch: Vec::new() }
    }

    /// Moves the first of `items`, which is number `first` of `lane`, and as many more as fit,
    /// into a segment. Gives it and its stored form.
    pub fn pack(
        &mut self,
        items: &mut Items,
        lane: u64,
        first: u64,
        now: SystemTime,
    ) -> (Segment, Vec<u8>) {
        let (taken, compressed) = loop {
            let mut rest = items.clone();
            let taken = rest.take_size(self.fitting);
            let compressed = self.compress(taken.as_bytes());
            if compressed > PAYLOAD / 4 || taken.size() > MOST_UNPACKED / 4 {
                // The margin lets the next items compress a little worse and still fit.
                let fitting = (taken.size() as u64 * PAYLOAD as u64 / compressed as u64) as usize;
                self.fitting = (fitting - fitting / 32).min(MOST_UNPACKED);
            }
            if compressed <= PAYLOAD || taken.count() == 1 {
                *items = rest;
                break (taken, compressed);
            }
        };
        let (method, payload) = if compressed < taken.size() {
            (LZ4, &self.scratch[..compressed])
        } else {
            (PLAIN, taken.as_bytes())
        };
        let millis =
            now.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64);

        let mut packed = Vec::with_capacity(HEADER + payload.len());
        packed.put_slice(&MAGIC);
        [self.store, lane, first, millis].into_iter().for_each(|field| packed.put_u64_le(field));
        [taken.count(), taken.size(), payload.len()]
            .into_iter()
            .for_each(|field| packed.put_u32_le(field as u32));
        packed.put_u8(method);
        packed.put_slice(payload);

        self.scratch.truncate(block::get_maximum_output_size(MOST_UNPACKED));
        self.scratch.shrink_to(block::get_maximum_output_size(MOST_UNPACKED));
        let stored_at = SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        (Segment { first, items: taken, stored_at, charge: charge(packed.len()) }, packed)
    }

    /// Compresses into the scratch buffer. Gives the size to store, which is never above the input's.
    fn compress(&mut self, bytes: &[u8]) -> usize {
        let room = block::get_maximum_output_size(bytes.len());
        if self.scratch.len() < room {
            self.scratch.resize(room, 0);
        }
        let compressed = block::compress_into(bytes, &mut self.scratch);
        compressed.expect("the buffer has the largest size that can be needed").min(bytes.len())
    }
}
