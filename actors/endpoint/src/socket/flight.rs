//! A call that a WebSocket's task is waiting on.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use callboard_bundle::wire::{Answer, Sent};
use futures_util::FutureExt;

/// A call in a mailbox or a handler.
pub(super) struct Flight<Tag> {
    pub tag: Option<Tag>,
    pub size: usize,
    pub sent: Sent,
}

impl<Tag: Unpin> Future for Flight<Tag> {
    type Output = (Tag, usize, Answer);

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(self.sent.poll_unpin(task));
        Poll::Ready((self.tag.take().expect("it is ready once"), self.size, answer))
    }
}
