//! Changes that are stored together or not at all.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use crate::{Keyspace, StoreError};

/// The longest key: 1 KiB.
pub const MAX_KEY_BYTES: usize = 1 << 10;
/// The most keys and values that one [`WriteBatch`] may hold: 256 MiB.
pub const MAX_WRITE_BYTES: usize = 256 << 20;

pub(crate) type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub(crate) fn owned_range<K: AsRef<[u8]>>(range: impl RangeBounds<K>) -> KeyRange {
    let own = |key: &K| key.as_ref().to_vec();
    (range.start_bound().map(own), range.end_bound().map(own))
}

pub(crate) enum Change {
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    DeleteRange(KeyRange),
}

/// Changes to any keyspaces of one store. They apply in order, and all of them or none.
#[derive(Default)]
pub struct WriteBatch {
    /// Runs of changes to one table.
    pub(crate) tables: Vec<(Arc<str>, Vec<Change>)>,
    pub(crate) bytes: usize,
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
        key: impl Into<Vec<u8>>,
        value: impl Into<Vec<u8>>,
    ) -> &mut Self {
        let (key, value) = (key.into(), value.into());
        self.longest_key = self.longest_key.max(key.len());
        self.add(keyspace, key.len() + value.len(), Change::Put(key, value))
    }

    /// Removes `key`, if it is there.
    pub fn delete(&mut self, keyspace: &Keyspace, key: impl Into<Vec<u8>>) -> &mut Self {
        let key = key.into();
        self.add(keyspace, key.len(), Change::Delete(key))
    }

    /// Removes every key in `range`.
    pub fn delete_range<K: AsRef<[u8]>>(
        &mut self,
        keyspace: &Keyspace,
        range: impl RangeBounds<K>,
    ) -> &mut Self {
        self.add(keyspace, MAX_KEY_BYTES, Change::DeleteRange(owned_range(range)))
    }

    /// Whether it holds no change.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    fn add(&mut self, keyspace: &Keyspace, bytes: usize, change: Change) -> &mut Self {
        self.bytes += bytes;
        if !self.stores.contains(&keyspace.store().key()) {
            self.stores.push(keyspace.store().key());
        }
        match self.tables.last_mut() {
            Some((table, changes)) if table == keyspace.table() => changes.push(change),
            _ => self.tables.push((keyspace.table().clone(), vec![change])),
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
