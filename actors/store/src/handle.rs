//! Reaching the store, and its keyspaces.

use std::collections::HashSet;
use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use callboard_runtime::{ActorHandle, Handle};
use parking_lot::Mutex;

use crate::actor::Request;
use crate::disk::{OnDamage, Scan};
use crate::key::Prefix;
use crate::{StoreError, Usage, WriteBatch};

/// Which store this is, and which opening of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Chosen at random when the file was made.
    pub id: u64,
    /// Chosen at random each time the file is opened.
    pub epoch: u64,
}

/// One key and its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The key.
    pub key: Vec<u8>,
    /// The value.
    pub value: Vec<u8>,
}

/// Where a scan stops. It gives at least one row if there is one, however large.
#[derive(Clone, Copy, Debug)]
pub struct ScanLimit {
    /// The most rows.
    pub rows: usize,
    /// No further row is added once the keys and values come to this many bytes.
    pub bytes: usize,
}

impl Default for ScanLimit {
    /// 1,024 rows or 1 MiB.
    fn default() -> Self {
        Self { rows: 1024, bytes: 1 << 20 }
    }
}

/// Writes to a [`Store`](crate::Store) from any thread.
///
/// Nothing here times out, since a slow disk is no reason to lose track of a write.
#[derive(Clone)]
pub struct StoreHandle {
    actor: Handle<Request>,
    /// The prefixes that have a [`Keyspace`] now.
    claimed: Arc<Mutex<HashSet<Prefix>>>,
}

impl StoreHandle {
    pub(crate) fn new(actor: Handle<Request>) -> Self {
        Self { actor, claimed: Arc::default() }
    }

    /// Claims the keyspace `name`, which is empty until it is first written to.
    ///
    /// It is refused while an earlier claim lives, so that two components cannot overwrite each
    /// other. Clone the keyspace to share it on purpose.
    pub fn keyspace(&self, name: &str) -> Result<Keyspace, StoreError> {
        if name.is_empty() || name.len() > 255 {
            let length = name.len();
            return Err(StoreError::Refused(format!(
                "a keyspace's name must have 1 to 255 bytes, got {length}"
            )));
        }
        let prefix = Prefix::of(name);
        if !self.claimed.lock().insert(prefix) {
            return Err(StoreError::Refused(format!(
                "the keyspace {name:?} is already in use on this store"
            )));
        }
        Ok(Keyspace(Arc::new(Claim { store: self.clone(), name: name.into(), prefix })))
    }

    /// Applies `batch`, and returns once it is on disk, unless the store was set to
    /// [`sync_every`](crate::Store::sync_every). If [`StoreError::is_full`], nothing was written.
    ///
    /// If this future is dropped, the batch may or may not have been stored, but never in part.
    pub async fn write(&self, batch: WriteBatch) -> Result<(), StoreError> {
        batch.check(self.key())?;
        self.actor.call(|reply| Request::Write(batch, reply)).no_timeout().await?
    }

    /// The store's id and its current epoch.
    pub async fn identity(&self) -> Result<Identity, StoreError> {
        self.actor.call(Request::Identify).no_timeout().await?
    }

    /// How full the store is, and what damage it has met.
    pub async fn usage(&self) -> Result<Usage, StoreError> {
        self.actor.call(Request::Usage).no_timeout().await?
    }

    /// Says that the recovery and the damaged rows met so far have been seen. The store stops
    /// reporting that recovery, and its health is good again.
    pub async fn acknowledge_damage(&self) -> Result<(), StoreError> {
        self.actor.call(Request::Acknowledge).no_timeout().await?
    }

    /// The path of the store's actor in its tree.
    pub fn actor_path(&self) -> Arc<str> {
        self.actor.path()
    }

    /// The same for all handles of one store.
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(&self.claimed).addr()
    }
}

impl fmt::Debug for StoreHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreHandle").field(&self.actor.path()).finish()
    }
}

/// An ordered map from bytes to bytes within a store. Change it with a [`WriteBatch`].
///
/// A read sees every write that was sent before it.
#[derive(Clone)]
pub struct Keyspace(Arc<Claim>);

impl fmt::Debug for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyspace").field(&self.0.store).field(&self.0.name).finish()
    }
}

struct Claim {
    store: StoreHandle,
    name: Box<str>,
    prefix: Prefix,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.store.claimed.lock().remove(&self.prefix);
    }
}

impl Keyspace {
    /// The store that it is in.
    pub fn store(&self) -> &StoreHandle {
        &self.0.store
    }

    /// The value of `key`.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>, StoreError> {
        let key = key.as_ref();
        Ok(self.scan(key..=key, ScanLimit::default()).await?.pop().map(|row| row.value))
    }

    /// Sets `key` to `value`, and returns once that is on disk.
    pub async fn put(
        &self,
        key: impl AsRef<[u8]>,
        value: impl Into<Vec<u8>>,
    ) -> Result<(), StoreError> {
        let mut batch = WriteBatch::new();
        batch.put(self, key, value);
        self.store().write(batch).await
    }

    /// Removes `key` if it is there, and returns once that is on disk.
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<(), StoreError> {
        let mut batch = WriteBatch::new();
        batch.delete(self, key);
        self.store().write(batch).await
    }

    /// The first rows of `range`, in key order; `""..` is all. To read on, scan again from after the last key.
    ///
    /// At a damaged row it fails with [`StoreError::Damaged`]. That row is deleted, so the same
    /// scan then goes past it.
    pub async fn scan<K: AsRef<[u8]>>(
        &self,
        range: impl RangeBounds<K>,
        limit: ScanLimit,
    ) -> Result<Vec<Row>, StoreError> {
        self.read(range, limit, OnDamage::Fail).await
    }

    /// Like [`scan`](Self::scan), but passes over damaged rows where that fails with
    /// [`StoreError::Damaged`]. An empty result still means the end of the range.
    pub async fn scan_intact<K: AsRef<[u8]>>(
        &self,
        range: impl RangeBounds<K>,
        limit: ScanLimit,
    ) -> Result<Vec<Row>, StoreError> {
        self.read(range, limit, OnDamage::PassOver).await
    }

    async fn read<K: AsRef<[u8]>>(
        &self,
        range: impl RangeBounds<K>,
        limit: ScanLimit,
        on_damage: OnDamage,
    ) -> Result<Vec<Row>, StoreError> {
        let scan = Scan { range: self.prefix().range(range), limit, on_damage };
        self.0.store.actor.call(|reply| Request::Scan(scan, reply)).no_timeout().await?
    }

    pub(crate) fn prefix(&self) -> Prefix {
        self.0.prefix
    }
}
