//! Pushes that share a write.

use callboard_runtime::Reply;
use callboard_store::queue::{Items, ItemsBuilder};
use tokio::sync::OwnedSemaphorePermit;

use super::PushError;

/// Bounded by the room that each push brings with it, which is given back when it is answered.
#[derive(Default)]
pub(super) struct Pushes {
    items: ItemsBuilder,
    replies: Vec<Reply<Result<(), PushError>>>,
    room: Option<OwnedSemaphorePermit>,
}

impl Pushes {
    pub fn add(
        &mut self,
        items: ItemsBuilder,
        room: OwnedSemaphorePermit,
        reply: Reply<Result<(), PushError>>,
    ) {
        self.items.append(items);
        self.replies.push(reply);
        match &mut self.room {
            Some(held) => held.merge(room),
            None => self.room = Some(room),
        }
    }

    pub fn count(&self) -> u64 {
        self.items.count() as u64
    }

    pub fn take_items(&mut self) -> Items {
        std::mem::take(&mut self.items).finish()
    }

    /// Answers every push, and forgets them.
    pub fn answer(&mut self, result: impl Fn() -> Result<(), PushError>) {
        let Self { replies, .. } = std::mem::take(self);
        replies.into_iter().for_each(|reply| reply.send(result()));
    }
}
