//! Changes that are stored together or not at all.

use std::ops::RangeBounds;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::disk::LOGGABLE;
use crate::key::PREFIX;
use crate::{Keyspace, StoreError, charge};

/// The longest key: 1 KiB.
pub const MAX_KEY_BYTES: usize = 1 << 10;
/// The most that one [`WriteBatch`] may hold, counting keys, values and 64 bytes a change: 256 MiB.
pub const MAX_WRITE_BYTES: usize = 256 << 20;
/// Counted for each change, so that tiny ones are bounded too.
const CHANGE_OVERHEAD: usize = 64;

/// The log holds these as they are, so they are part of the file's format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    Put(ByteBuf, Bytes),
    Delete(ByteBuf),
    /// From the first key up to, but not including, the second.
    DeleteRange(ByteBuf, ByteBuf),
}

/// Changes to any keyspaces of one store. They apply in order, and all of them or none.
#[derive(Default)]
pub struct WriteBatch {
    pub(crate) changes: Vec<Change>,
    pub(crate) bytes: usize,
    /// The disk space that its puts take.
    pub(crate) charge: u64,
    completing: bool,
    longest_key: usize,
    /// The stores that the keyspaces belong to.
    stores: Vec<usize>,
}

impl WriteBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `key` to `value`.
    pub fn put(
        &mut self,
        keyspace: &Keyspace,
        key: impl AsRef<[u8]>,
        value: impl Into<Vec<u8>>,
    ) -> &mut Self {
        let (key, value) = (key.as_ref(), value.into());
        self.longest_key = self.longest_key.max(key.len());
        self.charge += charge(key.len(), value.len());
        let bytes = key.len() + value.len();
        self.add(keyspace, bytes, Change::Put(keyspace.prefix().key(key).into(), value.into()))
    }

    /// Removes `key`, if it is there.
    pub fn delete(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> &mut Self {
        let key = key.as_ref();
        self.add(keyspace, key.len(), Change::Delete(keyspace.prefix().key(key).into()))
    }

    /// Removes every key in `range`.
    pub fn delete_range<K: AsRef<[u8]>>(
        &mut self,
        keyspace: &Keyspace,
        range: impl RangeBounds<K>,
    ) -> &mut Self {
        let range = keyspace.prefix().range(range);
        let bytes = range.start.len() + range.end.len() - 2 * PREFIX;
        self.add(keyspace, bytes, Change::DeleteRange(range.start.into(), range.end.into()))
    }

    /// Marks this as a batch that finishes or removes work: deletes, a row of progress, an item
    /// moved to the dead letters. It is never refused for quota, and may use the reserve on a full
    /// disk, so it should not add much more than it removes. A batch of only deletes needs no mark.
    pub fn completing(&mut self) -> &mut Self {
        self.completing = true;
        self
    }

    pub(crate) fn is_completing(&self) -> bool {
        self.completing || self.charge == 0
    }

    /// Its changes, if they are too large for the log and so must reach the tables all at once.
    pub(crate) fn unlogged(&self) -> &[Change] {
        if self.bytes > LOGGABLE { &self.changes } else { &[] }
    }

    fn add(&mut self, keyspace: &Keyspace, bytes: usize, change: Change) -> &mut Self {
        self.bytes += bytes + CHANGE_OVERHEAD;
        if !self.stores.contains(&keyspace.store().key()) {
            self.stores.push(keyspace.store().key());
        }
        self.changes.push(change);
        self
    }

    pub(crate) fn check(&self, store: usize) -> Result<(), StoreError> {
        let Self { bytes, longest_key, .. } = *self;
        Err(StoreError::Refused(if longest_key > MAX_KEY_BYTES {
            format!("a key may have at most {MAX_KEY_BYTES} bytes, got {longest_key}")
        } else if bytes > MAX_WRITE_BYTES {
            format!("a write batch may hold at most {MAX_WRITE_BYTES} bytes, got {bytes}")
        } else if self.stores.iter().any(|other| *other != store) {
            "a write batch may only use keyspaces of the store that it is written to".into()
        } else {
            return Ok(());
        }))
    }
}
