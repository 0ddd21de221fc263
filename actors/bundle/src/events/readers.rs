//! Reading a channel.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::mpsc;
use tokio_util::sync::ReusableBoxFuture;

use super::Channel;

/// A subscriber fell behind, and this many events were gone before it read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a subscriber fell behind and missed {0} events")]
pub struct Missed(pub u64);

/// An endless [`Stream`] of a channel's events, in which each gap is marked.
#[must_use = "a subscriber misses events unless it is read"]
pub struct Subscriber<T> {
    next: ReusableBoxFuture<'static, (Result<T, RecvError>, broadcast::Receiver<T>)>,
    channel: Channel<T>,
}

async fn receive<T: Clone>(
    mut copies: broadcast::Receiver<T>,
) -> (Result<T, RecvError>, broadcast::Receiver<T>) {
    (copies.recv().await, copies)
}

impl<T: Clone + Send + 'static> Subscriber<T> {
    pub(super) fn new(copies: broadcast::Receiver<T>, channel: Channel<T>) -> Self {
        Self { next: ReusableBoxFuture::new(receive(copies)), channel }
    }

    /// Waits for the next event.
    pub async fn next_event(&mut self) -> Result<T, Missed> {
        std::future::poll_fn(|task| self.poll_event(task)).await
    }

    fn poll_event(&mut self, task: &mut Context<'_>) -> Poll<Result<T, Missed>> {
        let (event, copies) = ready!(self.next.poll(task));
        self.next.set(receive(copies));
        Poll::Ready(event.map_err(|error| {
            let RecvError::Lagged(count) = error else { unreachable!("this holds the sender") };
            self.channel.0.missed.fetch_add(count, Relaxed);
            Missed(count)
        }))
    }
}

impl<T: Clone + Send + 'static> Stream for Subscriber<T> {
    type Item = Result<T, Missed>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_event(task).map(Some)
    }
}

/// An endless [`Stream`] of every event of a channel.
#[must_use = "publishers wait unless the consumer is read"]
pub struct Consumer<T> {
    /// Taken only to be handed back to the channel.
    pub(super) events: Option<mpsc::Receiver<T>>,
    pub(super) channel: Channel<T>,
}

impl<T> Consumer<T> {
    /// Waits for the next event.
    pub async fn next_event(&mut self) -> T {
        futures_util::StreamExt::next(self).await.expect("this holds the sender")
    }
}

impl<T> Stream for Consumer<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<T>> {
        self.events.as_mut().map_or(Poll::Ready(None), |events| events.poll_recv(task))
    }
}

impl<T> Drop for Consumer<T> {
    fn drop(&mut self) {
        *self.channel.0.vacant.lock() = self.events.take();
    }
}
