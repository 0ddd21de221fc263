//! Reaching an outbox from any thread.

mod lane;
mod pushing;

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use callboard_runtime::{ActorHandle, CallError, Listener, Outcome};
use futures_util::{Stream, TryStreamExt, stream};

pub use self::lane::LaneHandle;
pub use self::pushing::MAX_ITEM_BYTES;
use super::actor::{OutboxActorHandle, Sweep};
use super::{DeadLetter, LaneStatus, Letters, OutboxError, OutboxStatus, PushAllError, PushError};
use crate::{Batched, Encode, Json};

/// Pushes items to an [`Outbox`](super::Outbox) whose codec is `C`, and looks after it.
///
/// Its own pushes go to the lane of [`deliver_to`](super::Outbox::deliver_to).
pub struct OutboxHandle<C = Json>(LaneHandle<C>);

impl<C> OutboxHandle<C> {
    pub(super) fn new(outbox: OutboxActorHandle) -> Self {
        Self(LaneHandle::untagged(outbox))
    }

    /// The lane with this tag, to push to or to change. It need not exist yet.
    pub fn lane(&self, tag: impl AsRef<str>) -> LaneHandle<C> {
        self.0.with_tag(tag.as_ref().into())
    }

    /// See [`LaneHandle::push`].
    pub fn push<T: ?Sized>(
        &self,
        item: &T,
    ) -> impl Future<Output = Result<(), PushError>> + Send + use<'_, T, C>
    where
        C: Encode<T>,
    {
        self.0.push(item)
    }

    /// See [`LaneHandle::try_push`].
    pub fn try_push<T: ?Sized>(
        &self,
        item: &T,
    ) -> impl Future<Output = Result<(), PushError>> + Send + use<'_, T, C>
    where
        C: Encode<T>,
    {
        self.0.try_push(item)
    }

    /// See [`LaneHandle::push_with_id`].
    pub fn push_with_id<I: AsRef<[u8]>, T: ?Sized>(
        &self,
        id: I,
        item: &T,
    ) -> impl Future<Output = Result<bool, PushError>> + Send + use<'_, I, T, C>
    where
        C: Encode<T>,
    {
        self.0.push_with_id(id, item)
    }

    /// See [`LaneHandle::try_push_with_id`].
    pub fn try_push_with_id<I: AsRef<[u8]>, T: ?Sized>(
        &self,
        id: I,
        item: &T,
    ) -> impl Future<Output = Result<bool, PushError>> + Send + use<'_, I, T, C>
    where
        C: Encode<T>,
    {
        self.0.try_push_with_id(id, item)
    }

    /// See [`LaneHandle::push_all`].
    pub async fn push_all<T>(&self, items: impl IntoIterator<Item = T>) -> Result<u64, PushAllError>
    where
        C: Encode<T>,
    {
        self.0.push_all(items).await
    }

    /// [Flushes](LaneHandle::flush) every lane.
    pub async fn flush(&self) -> Result<(), OutboxError> {
        self.0.flush_lanes(None).await
    }

    /// Starts no more attempts until [`resume`](Self::resume). Pushes are still stored.
    pub async fn pause(&self) -> Result<(), OutboxError> {
        self.0.outbox.set_paused(None, true).await?
    }

    /// Ends a [`pause`](Self::pause), and has every lane that is backing off try again now.
    pub async fn resume(&self) -> Result<(), OutboxError> {
        self.0.outbox.set_paused(None, false).await?
    }

    /// Has the lanes that found no network try again now. New addresses are noticed without this.
    pub async fn network_changed(&self) -> Result<(), CallError> {
        self.0.outbox.network_changed().await
    }

    /// The figures of the whole outbox.
    pub async fn status(&self) -> Result<OutboxStatus, CallError> {
        self.0.outbox.status().await
    }

    /// Every lane, in the order of their tags.
    pub async fn lanes(&self) -> Result<Vec<LaneStatus>, CallError> {
        self.0.outbox.lanes(None).await
    }

    /// Dead letters, oldest first, read from the disk as they are asked for.
    pub fn dead_letters(
        &self,
        which: Letters,
    ) -> impl Stream<Item = Result<DeadLetter, OutboxError>> + Send + Unpin + use<C> {
        let outbox = self.0.outbox.clone();
        let pages = stream::try_unfold(Some(0), move |from| {
            let (outbox, which) = (outbox.clone(), which.clone());
            async move {
                let Some(from) = from else { return Ok(None) };
                let list = Sweep::List { from, most: usize::MAX };
                let page = outbox.sweep(which, list).no_timeout().await??;
                Ok::<_, OutboxError>(Some((
                    stream::iter(page.listed.into_iter().map(Ok)),
                    page.next,
                )))
            }
        });
        Box::pin(pages.try_flatten())
    }

    /// Writes dead letters to `out`, each as [a line of JSON](DeadLetter::to_json), and gives how
    /// many items they hold. They stay in the outbox.
    pub async fn export(&self, which: Letters, mut out: impl Write) -> Result<u64, OutboxError> {
        let failed = |error| OutboxError::Export(Arc::new(error));
        let (mut letters, mut items) = (self.dead_letters(which), 0);
        while let Some(letter) = letters.try_next().await? {
            writeln!(out, "{}", letter.to_json()).map_err(failed)?;
            items += letter.count;
        }
        out.flush().map(|()| items).map_err(failed)
    }

    /// Puts dead letters at the back of their lanes, each as a batch with a new key, and gives how
    /// many items they hold. A crash leaves each letter either dead or queued.
    pub async fn replay(&self, which: Letters) -> Result<u64, OutboxError> {
        Ok(self.0.outbox.sweep(which, Sweep::Replay).no_timeout().await??.items)
    }

    /// Deletes dead letters, and gives how many items they held. Those count as trimmed.
    pub async fn purge(&self, which: Letters) -> Result<u64, OutboxError> {
        Ok(self.0.outbox.sweep(which, Sweep::Purge).no_timeout().await??.items)
    }
}

/// Behind a [`Batcher`](crate::Batcher), an outbox stores each batch in the lane of its tag.
impl<T: 'static, C: 'static + for<'a> Encode<&'a T>> Listener<Batched<T>> for OutboxHandle<C> {
    async fn receive(&mut self, batch: Batched<T>) -> Outcome {
        match self.lane(batch.tag()).push_all(batch.iter()).await {
            Ok(_) => Outcome::Done,
            Err(failed)
                if failed.error.is_transient()
                    || matches!(failed.error, PushError::Disabled { .. }) =>
            {
                Outcome::Retry(failed.to_string())
            }
            Err(failed) => Outcome::Reject(failed.to_string()),
        }
    }
}

impl<C> Clone for OutboxHandle<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> fmt::Debug for OutboxHandle<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OutboxHandle").field(&self.0.outbox.path()).finish()
    }
}
