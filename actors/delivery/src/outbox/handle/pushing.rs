//! Encoding items, and getting them to the outbox.

use callboard_store::queue::{Items, ItemsBuilder};

use super::LaneHandle;
use crate::outbox::actor::{Push, Pushed};
use crate::outbox::ids;
use crate::{Encode, PushAllError, PushError};

/// The largest item, as encoded: 4 MiB.
pub const MAX_ITEM_BYTES: usize = 4 << 20;
/// A bulk push is stored in parts of about this size, one after another.
const PART_BYTES: usize = 1 << 20;
/// The most that may be on its way to the disk. Further pushes wait their turn.
pub(super) const UNSTORED_BYTES: usize = 8 << 20;
/// Counted for each push, so that tiny ones are bounded too.
const PUSH_OVERHEAD: usize = 256;
/// Counted for each item, since each may become a batch with a row of its own.
const ITEM_OVERHEAD: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum WhenFull {
    Wait,
    Refuse,
}

impl<C> LaneHandle<C> {
    /// Stores `item` and returns once it is on disk. Waits, with no timeout, while the lane is full.
    ///
    /// If this future is dropped, the item may or may not be stored.
    pub fn push<T: ?Sized>(
        &self,
        item: &T,
    ) -> impl Future<Output = Result<(), PushError>> + Send + use<'_, T, C>
    where
        C: Encode<T>,
    {
        let item = encode_one::<C, T>(item);
        async move { self.store(item?, None, WhenFull::Wait).await.map(drop) }
    }

    /// Like [`push`](Self::push), but gives [`PushError::Full`] instead of waiting for room.
    pub fn try_push<T: ?Sized>(
        &self,
        item: &T,
    ) -> impl Future<Output = Result<(), PushError>> + Send + use<'_, T, C>
    where
        C: Encode<T>,
    {
        let item = encode_one::<C, T>(item);
        async move { self.store(item?, None, WhenFull::Refuse).await.map(drop) }
    }

    /// Like [`push`](Self::push), but gives `false` and stores nothing if this lane has stored an item
    /// with the same `id` [lately](crate::Outbox::remember_ids). So it is safe to repeat after any error.
    pub fn push_with_id<I: AsRef<[u8]>, T: ?Sized>(
        &self,
        id: I,
        item: &T,
    ) -> impl Future<Output = Result<bool, PushError>> + Send + use<'_, I, T, C>
    where
        C: Encode<T>,
    {
        self.store_with_id(id.as_ref(), item, WhenFull::Wait)
    }

    /// Like [`push_with_id`](Self::push_with_id), but gives [`PushError::Full`] instead of waiting
    /// for room.
    pub fn try_push_with_id<I: AsRef<[u8]>, T: ?Sized>(
        &self,
        id: I,
        item: &T,
    ) -> impl Future<Output = Result<bool, PushError>> + Send + use<'_, I, T, C>
    where
        C: Encode<T>,
    {
        self.store_with_id(id.as_ref(), item, WhenFull::Refuse)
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
                let pushed = self.store(part.finish(), None, WhenFull::Wait).await;
                pushed.map_err(|error| PushAllError { stored, error })?;
                stored += count;
            }
            encoded.map_err(|error| PushAllError { stored, error })?;
            if count == 0 {
                return Ok(stored);
            }
        }
    }

    fn store_with_id<'a, T: ?Sized>(
        &'a self,
        id: &[u8],
        item: &T,
        when_full: WhenFull,
    ) -> impl Future<Output = Result<bool, PushError>> + Send + use<'a, T, C>
    where
        C: Encode<T>,
    {
        let (id, item) = (ids::digest(&self.tag, id), encode_one::<C, T>(item));
        async move { self.store(item?, Some(id), when_full).await }
    }

    /// A push that cannot be stored yet waits here and not in the outbox, where it would take the
    /// memory that other lanes' pushes need.
    async fn store(
        &self,
        items: Items,
        id: Option<u128>,
        when_full: WhenFull,
    ) -> Result<bool, PushError> {
        let weight = weight(items.size(), items.count()) + PUSH_OVERHEAD;
        loop {
            let room = self.room.clone().acquire_many_owned(weight as u32).await;
            let push = Push { items: items.clone(), id, _room: room.expect("it is never closed") };
            let mut signal = match self.outbox.push(self.tag.clone(), push).no_timeout().await?? {
                Pushed::Stored => return Ok(true),
                Pushed::Duplicate => return Ok(false),
                Pushed::Full(_) if when_full == WhenFull::Refuse => return Err(PushError::Full),
                Pushed::Full(signal) | Pushed::Resolving(signal) => signal,
            };
            let _ = signal.changed().await;
            signal.borrow().clone().map_or(Ok(()), Err)?;
        }
    }
}

#[inline]
fn weight(size: usize, count: usize) -> usize {
    size + count * ITEM_OVERHEAD
}

#[inline]
fn encode<C: Encode<T>, T: ?Sized>(items: &mut ItemsBuilder, item: &T) -> Result<(), PushError> {
    items.push(|out| {
        let start = out.len();
        C::encode(item, out).map_err(|error| PushError::Encode(error.into()))?;
        let size = out.len() - start;
        if size > MAX_ITEM_BYTES { Err(PushError::TooLarge(size)) } else { Ok(()) }
    })
}

fn encode_one<C: Encode<T>, T: ?Sized>(item: &T) -> Result<Items, PushError> {
    let mut items = ItemsBuilder::default();
    items.reserve(PUSH_OVERHEAD);
    encode::<C, T>(&mut items, item).map(|()| items.finish())
}

/// Encodes items until there are enough for one write, or one is refused.
fn encode_part<C: Encode<T>, T>(
    items: &mut impl Iterator<Item = T>,
) -> (ItemsBuilder, Result<(), PushError>) {
    let mut part = ItemsBuilder::default();
    let mut encoded = Ok(());
    while encoded.is_ok()
        && weight(part.size(), part.count()) < PART_BYTES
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
