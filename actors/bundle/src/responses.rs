//! Taking the answers to many calls as one stream.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use callboard_runtime::{Call, CallError};
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, Stream, StreamExt};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};

use crate::dynamic::answer_to;
use crate::{DynamicCall, Problem};

/// A call that can be sent now and answered later: a typed [`Call`], or a [`DynamicCall`].
pub trait Request {
    /// How it ends.
    type Response: Send + 'static;

    /// Waits until the call has been taken or refused, and gives its response to await.
    fn submit(self) -> impl Future<Output = BoxFuture<'static, Self::Response>> + Send;
}

impl<M: Send + 'static, T: Send + 'static> Request for Call<'_, M, T> {
    type Response = Result<T, CallError>;

    async fn submit(self) -> BoxFuture<'static, Self::Response> {
        let pending = self.send().await;
        Box::pin(async { pending?.await })
    }
}

impl Request for DynamicCall {
    type Response = Result<Value, Problem>;

    async fn submit(self) -> BoxFuture<'static, Self::Response> {
        let sent = async { self.begin()?.sent().await }.await;
        Box::pin(async { answer_to(sent?).await })
    }
}

/// Makes a pair: calls go into the first, and their responses come out of the second as they are
/// ready, each with the tag that it was sent under.
///
/// Up to `capacity` calls (at least one) may be unanswered or unread.
pub fn responses<Tag, R>(capacity: usize) -> (Requests<Tag, R>, Responses<Tag, R>) {
    let room = Arc::new(Semaphore::new(capacity.clamp(1, Semaphore::MAX_PERMITS)));
    // The semaphore bounds it.
    let (sender, arrivals) = mpsc::unbounded_channel();
    let waiting = FuturesUnordered::new();
    (Requests { sender, room: room.clone() }, Responses { arrivals, waiting, room })
}

/// Sends calls whose responses go to a [`Responses`].
pub struct Requests<Tag, R> {
    sender: mpsc::UnboundedSender<BoxFuture<'static, (Tag, R)>>,
    room: Arc<Semaphore>,
}

impl<Tag: Send + 'static, R: Send + 'static> Requests<Tag, R> {
    /// Sends `call`, waiting for room here and in the mailbox, but not for its answer. A refusal is
    /// a response like any other. If the [`Responses`] has gone, nothing is sent and `tag` comes back.
    pub async fn send(&self, tag: Tag, call: impl Request<Response = R>) -> Result<(), Tag> {
        let Ok(place) = self.room.acquire().await else { return Err(tag) };
        let response = call.submit().await;
        place.forget();
        // A reader that left just now is a caller that left: the call runs anyway.
        let _ = self.sender.send(Box::pin(async { (tag, response.await) }));
        Ok(())
    }
}

impl<Tag, R> Clone for Requests<Tag, R> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), room: self.room.clone() }
    }
}

/// A [`Stream`] of tags and responses. It ends once every [`Requests`] has gone and every call has
/// had its response.
#[must_use = "senders wait unless the responses are read"]
pub struct Responses<Tag, R> {
    arrivals: mpsc::UnboundedReceiver<BoxFuture<'static, (Tag, R)>>,
    waiting: FuturesUnordered<BoxFuture<'static, (Tag, R)>>,
    room: Arc<Semaphore>,
}

impl<Tag, R> Responses<Tag, R> {
    /// Waits for the next response.
    pub async fn next_response(&mut self) -> Option<(Tag, R)> {
        self.next().await
    }
}

impl<Tag, R> Stream for Responses<Tag, R> {
    type Item = (Tag, R);

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<(Tag, R)>> {
        let more_may_come = loop {
            match self.arrivals.poll_recv(task) {
                Poll::Ready(Some(response)) => self.waiting.push(response),
                ended_or_empty => break ended_or_empty.is_pending(),
            }
        };
        match self.waiting.poll_next_unpin(task) {
            Poll::Ready(None) if more_may_come => Poll::Pending,
            polled => polled.map(|next| next.inspect(|_| self.room.add_permits(1))),
        }
    }
}

impl<Tag, R> Drop for Responses<Tag, R> {
    fn drop(&mut self) {
        self.room.close();
    }
}
