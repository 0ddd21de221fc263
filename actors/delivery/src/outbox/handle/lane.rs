//! Looking after one lane.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use callboard_runtime::{ActorHandle, CallError};
use tokio::sync::Semaphore;

use super::pushing::UNSTORED_BYTES;
use crate::outbox::actor::OutboxActorHandle;
use crate::{Backlog, Json, Lane, LaneStatus, OutboxError};

/// One lane of an outbox, from [`OutboxHandle::lane`](super::OutboxHandle::lane).
pub struct LaneHandle<C = Json> {
    pub(super) outbox: OutboxActorHandle,
    pub(super) tag: Arc<str>,
    /// The mailbox counts messages. This bounds their bytes, also after their senders have left.
    pub(super) room: Arc<Semaphore>,
    codec: PhantomData<fn() -> C>,
}

impl<C> LaneHandle<C> {
    pub(super) fn untagged(outbox: OutboxActorHandle) -> Self {
        let room = Arc::new(Semaphore::new(UNSTORED_BYTES));
        Self { outbox, tag: "".into(), room, codec: PhantomData }
    }

    pub(super) fn with_tag(&self, tag: Arc<str>) -> Self {
        Self { outbox: self.outbox.clone(), tag, room: self.room.clone(), codec: PhantomData }
    }

    /// Adds the lane, or changes its settings. Its backlog goes to the new destination, under the
    /// same keys, as soon as any attempt in flight has ended. After the process restarts, the resolver
    /// must know the tag.
    pub async fn set(&self, lane: impl Into<Lane>) -> Result<(), OutboxError> {
        self.outbox.set_lane(self.tag.clone(), lane.into()).await?
    }

    /// Forgets the lane's settings, and deals with its backlog. Unless that is kept, this waits for
    /// attempts in flight, and returns once the change is on disk. Dead letters stay.
    ///
    /// Pushes are then refused, unless the resolver or the catch-all brings the lane back. To deliver
    /// the backlog first, [`flush`](Self::flush).
    pub async fn remove(&self, backlog: Backlog) -> Result<(), OutboxError> {
        Ok(self.outbox.remove_lane(self.tag.clone(), backlog).no_timeout().await?)
    }

    /// Closes the open batch, and waits until everything stored so far has left the queue: delivered,
    /// or else dead or trimmed. That takes as long as the destination is failing, so give it a
    /// timeout if that matters. It fails if the backlog is held or disabled.
    pub async fn flush(&self) -> Result<(), OutboxError> {
        self.flush_lanes(Some(&self.tag)).await
    }

    pub(super) async fn flush_lanes(&self, tag: Option<&Arc<str>>) -> Result<(), OutboxError> {
        loop {
            match self.outbox.flush(tag.cloned()).no_timeout().await {
                // The outbox was restarted, and the backlog is still there to wait for.
                Err(_) if !self.outbox.is_closed() => {}
                answer => return answer?,
            }
        }
    }

    /// Starts no more attempts until [`resume`](Self::resume), or until the process restarts.
    /// Pushes are still stored.
    pub async fn pause(&self) -> Result<(), OutboxError> {
        self.outbox.set_paused(Some(self.tag.clone()), true).await?
    }

    /// Has the lane try again now, whether it was paused, disabled or backing off.
    pub async fn resume(&self) -> Result<(), OutboxError> {
        self.outbox.set_paused(Some(self.tag.clone()), false).await?
    }

    /// How the lane is doing, if there is one.
    pub async fn status(&self) -> Result<Option<LaneStatus>, CallError> {
        Ok(self.outbox.lanes(Some(self.tag.clone())).await?.pop())
    }
}

impl<C> Clone for LaneHandle<C> {
    fn clone(&self) -> Self {
        self.with_tag(self.tag.clone())
    }
}

impl<C> fmt::Debug for LaneHandle<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LaneHandle").field(&self.outbox.path()).field(&self.tag).finish()
    }
}
