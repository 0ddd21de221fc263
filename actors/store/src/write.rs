//! Changes that are stored together or not at all.

use std::ops::{Bound, RangeBounds};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Keyspace, StoreError};

/// The longest key: 1 KiB.
pub const MAX_KEY_BYTES: usize = 1 << 10;
/// The most that one [`WriteBatch`] may hold, counting keys, values and 64 bytes a change: 256 MiB.
pub const MAX_WRITE_BYTES: usize = 256 << 20;
/// Counted for each change, so that tiny ones are bounded too.
const CHANGE_OVERHEAD: usize = 64;

pub(crate) type KeyRange = (Bound<ByteBuf>, Bound<ByteBuf>);

pub(crate) fn owned_range<K: AsRef<[u8]>>(range: impl RangeBounds<K>) -> KeyRange {
    let own = |key: &K| ByteBuf::from(key.as_ref());
    (range.start_bound().map(own), range.end_bound().map(own))
}

/// The log holds these as they are, so they are part of the file's format.
#[derive(Serialize, Deserialize)]
pub(crate) struct TableChanges {
    pub table: String,
    pub changes: Vec<Change>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Change {
    Put(ByteBuf, ByteBuf),
    Delete(ByteBuf),
    DeleteRange(KeyRange),
}

/// Changes to any keyspaces of one store. They apply in order, and all of them or none.
#[derive(Default)]
pub struct WriteBatch {
    pub(crate) tables: Vec<TableChanges>,
    pub(crate) bytes: usize,
    longest_key: usize,
    pub(crate) completing: bool,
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
        key: impl Into<Vec<u8>>,
        value: impl Into<Vec<u8>>,
    ) -> &mut Self {
        let (key, value) = (key.into(), value.into());
        self.longest_key = self.longest_key.max(key.len());
        self.add(keyspace, key.len() + value.len(), Change::Put(key.into(), value.into()))
    }

    /// Removes `key`, if it is there.
    pub fn delete(&mut self, keyspace: &Keyspace, key: impl Into<Vec<u8>>) -> &mut Self {
        let key = key.into();
        self.add(keyspace, key.len(), Change::Delete(key.into()))
    }

    /// Removes every key in `range`.
    pub fn delete_range<K: AsRef<[u8]>>(
        &mut self,
        keyspace: &Keyspace,
        range: impl RangeBounds<K>,
    ) -> &mut Self {
        let range = owned_range(range);
        let bytes = [&range.0, &range.1].map(|bound| match bound {
            Bound::Included(key) | Bound::Excluded(key) => key.len(),
            Bound::Unbounded => 0,
        });
        self.add(keyspace, bytes.iter().sum(), Change::DeleteRange(range))
    }

    /// Marks this as a batch that finishes or removes work: deletes, a row of progress, an item
    /// moved to the dead letters. It is never refused for quota, and may use the reserve on a full
    /// disk, so it should not add much more than it removes. A batch of only deletes needs no mark.
    pub fn completing(&mut self) -> &mut Self {
        self.completing = true;
        self
    }

    fn add(&mut self, keyspace: &Keyspace, bytes: usize, change: Change) -> &mut Self {
        self.bytes += bytes + CHANGE_OVERHEAD;
        if !self.stores.contains(&keyspace.store().key()) {
            self.stores.push(keyspace.store().key());
        }
        match self.tables.last_mut() {
            Some(last) if last.table == **keyspace.table() => last.changes.push(change),
            _ => self
                .tables
                .push(TableChanges { table: keyspace.table().to_string(), changes: vec![change] }),
        }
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
