//! Pushing to a batcher from any thread.

use std::fmt;
use std::sync::Arc;

use callboard_runtime::{ActorHandle, CallError, Handle};

use super::actor::Message;
use super::routes::Shared;

/// Pushes items to a [`Batcher`](super::Batcher).
pub struct BatcherHandle<T> {
    actor: Handle<Message<T>>,
    shared: Arc<Shared<T>>,
}

/// An item that a batcher did not take.
#[derive(thiserror::Error)]
#[error("the batcher did not take an item with the tag {tag:?}: {why}")]
#[non_exhaustive]
pub struct BatchError<T> {
    /// The item.
    pub item: T,
    /// Its tag.
    pub tag: String,
    /// There is no such route, or the batcher has stopped.
    pub why: &'static str,
}

impl<T> BatchError<T> {
    /// The same error without the item.
    pub fn without_item(self) -> BatchError<()> {
        BatchError { item: (), tag: self.tag, why: self.why }
    }
}

impl<T> fmt::Debug for BatchError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T: Send + Sync + 'static> BatcherHandle<T> {
    pub(super) fn new(actor: Handle<Message<T>>, shared: Arc<Shared<T>>) -> Self {
        Self { actor, shared }
    }

    /// Adds an item that has no tag.
    pub async fn push(&self, item: T) -> Result<(), BatchError<T>> {
        self.push_to("", item).await
    }

    /// Adds an item under `tag`. It waits, with no timeout, while that tag's listener is behind.
    pub async fn push_to(&self, tag: &str, item: T) -> Result<(), BatchError<T>> {
        let refuse = |item, why| Err(BatchError { item, tag: tag.into(), why });
        let Some(label) = self.shared.label(tag) else {
            return refuse(item, "the tag has no route");
        };
        let room = &self.shared.routes[label.route].room;
        // Awaiting a free permit would have the task yield to tokio twice as often.
        let room = match room.try_acquire() {
            Ok(room) => room,
            Err(_) => room.acquire().await.expect("it is never closed"),
        };
        let told = self.actor.tell(Message::Push(label, item)).no_timeout().await;
        if let Err(Message::Push(_, item)) = told.map_err(|refused| refused.message) {
            return refuse(item, "the batcher has stopped");
        }
        room.forget();
        Ok(())
    }

    /// Closes every open batch, and waits until the listeners have dealt with all that was held.
    pub async fn flush(&self) -> Result<(), CallError> {
        self.actor.call(Message::Flush).no_timeout().await
    }
}

impl<T> Clone for BatcherHandle<T> {
    fn clone(&self) -> Self {
        Self { actor: self.actor.clone(), shared: self.shared.clone() }
    }
}

impl<T: Send + Sync + 'static> fmt::Debug for BatcherHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BatcherHandle").field(&self.actor.path()).finish()
    }
}
