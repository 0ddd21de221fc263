//! Pushing to an outbox from any thread.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use callboard_runtime::{ActorHandle, CallError};
use callboard_store::queue::ItemsBuilder;
use tokio::sync::Semaphore;

use super::actor::OutboxActorHandle;
use super::{OutboxError, PushAllError, PushError};
use crate::{Encode, Json};

/// The largest item, as encoded: 4 MiB.
pub const MAX_ITEM_BYTES: usize = 4 << 20;
/// A bulk push is stored in parts of about this size, one after another.
const PART_BYTES: usize = 1 << 20;
/// The most that may be on its way to the disk. Further pushes wait their turn.
const UNSTORED_BYTES: usize = 8 << 20;
/// Counted for each push, so that tiny ones are bounded too.
const PUSH_OVERHEAD: usize = 256;
/// Counted for each item, since each may become a batch with a row of its own.
const ITEM_OVERHEAD: usize = 64;

/// Pushes items to an [`Outbox`](super::Outbox) whose codec is `C`.
pub struct OutboxHandle<C = Json> {
    outbox: OutboxActorHandle,
    /// The mailbox counts messages. This bounds their bytes, also after their senders have left.
    room: Arc<Semaphore>,
    codec: PhantomData<fn() -> C>,
}

/// An outbox's figures over the life of its store. `accepted = delivered + pending`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutboxStatus {
    /// Items that have been stored.
    pub accepted: u64,
    /// Items that the destination has taken.
    pub delivered: u64,
    /// Items that are stored and not delivered.
    pub pending: u64,
    /// What the backlog counts against the quota.
    pub bytes: u64,
    /// Whether pushes are waiting because of the quota.
    pub full: bool,
    /// Why delivery is failing, if it is.
    pub last_error: Option<String>,
}

impl<C> OutboxHandle<C> {
    pub(super) fn new(outbox: OutboxActorHandle) -> Self {
        Self { outbox, room: Arc::new(Semaphore::new(UNSTORED_BYTES)), codec: PhantomData }
    }

    /// Stores `item` and returns once it is on disk. Waits, with no timeout, while the outbox is
    /// full.
    ///
    /// If this future is dropped, the item may or may not be stored.
    pub fn push<T: ?Sized>(
        &self,
        item: &T,
    ) -> impl Future<Output = Result<(), PushError>> + Send + use<'_, T, C>
    where
        C: Encode<T>,
    {
        let mut items = ItemsBuilder::default();
        items.reserve(PUSH_OVERHEAD);
        let encoded = encode::<C, T>(&mut items, item);
        async move {
            encoded?;
            self.store(items).await
        }
    }

    /// Stores `items` in order, and returns how many there were once all are on disk.
    ///
    /// This is much quicker than a push each. It is not atomic: after an error, or if this future
    /// is dropped, some first part of the items is stored, and others' pushes may come in between.
    pub async fn push_all<T>(&self, items: impl IntoIterator<Item = T>) -> Result<u64, PushAllError>
    where
        C: Encode<T>,
    {
        let (mut items, mut stored) = (items.into_iter().fuse(), 0);
        loop {
            let (part, encoded) = encode_part::<C, T>(&mut items);
            let count = part.count() as u64;
            if count > 0 {
                self.store(part).await.map_err(|error| PushAllError { stored, error })?;
                stored += count;
            }
            encoded.map_err(|error| PushAllError { stored, error })?;
            if count == 0 {
                return Ok(stored);
            }
        }
    }

    async fn store(&self, mut items: ItemsBuilder) -> Result<(), PushError> {
        items.trim();
        let room =
            self.room.clone().acquire_many_owned((weight(&items) + PUSH_OVERHEAD) as u32).await;
        self.outbox.push(items, room.expect("it is never closed")).no_timeout().await?
    }

    /// Closes the open batch, and waits until everything stored so far has been delivered. That
    /// takes as long as the destination is failing, so give it a timeout if that matters.
    pub async fn flush(&self) -> Result<(), OutboxError> {
        loop {
            match self.outbox.flush().no_timeout().await {
                // The outbox was restarted, and the backlog is still there to wait for.
                Err(_) if !self.outbox.is_closed() => {}
                answer => return Ok(answer??),
            }
        }
    }

    /// The outbox's figures.
    pub async fn status(&self) -> Result<OutboxStatus, CallError> {
        self.outbox.status().await
    }
}

#[inline]
fn weight(items: &ItemsBuilder) -> usize {
    items.size() + items.count() * ITEM_OVERHEAD
}

#[inline]
fn encode<C: Encode<T>, T: ?Sized>(items: &mut ItemsBuilder, item: &T) -> Result<(), PushError> {
    items.push(|out| {
        let start = out.len();
        C::encode(item, out).map_err(PushError::Encode)?;
        let size = out.len() - start;
        if size > MAX_ITEM_BYTES { Err(PushError::TooLarge(size)) } else { Ok(()) }
    })
}

/// Encodes items until there are enough for one write, or one is refused.
fn encode_part<C: Encode<T>, T>(
    items: &mut impl Iterator<Item = T>,
) -> (ItemsBuilder, Result<(), PushError>) {
    let mut part = ItemsBuilder::default();
    let mut encoded = Ok(());
    while encoded.is_ok()
        && weight(&part) < PART_BYTES
        && let Some(item) = items.next()
    {
        let is_first = part.size() == 0;
        encoded = encode::<C, T>(&mut part, &item);
        if is_first {
            // The rest are likely to be much the same size.
            part.reserve(
                (part.size() + part.size() / 8).saturating_mul(items.size_hint().0).min(PART_BYTES),
            );
        }
    }
    (part, encoded)
}

impl<C> Clone for OutboxHandle<C> {
    fn clone(&self) -> Self {
        let Self { outbox, room, codec } = self;
        Self { outbox: outbox.clone(), room: room.clone(), codec: *codec }
    }
}

impl<C> fmt::Debug for OutboxHandle<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OutboxHandle").field(&self.outbox.path()).finish()
    }
}
