//! A destination for transports that take a batch now and finish it later.

use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use callboard_runtime::BoxError;
use futures_util::Stream;
use tokio::sync::{mpsc, oneshot};

use crate::{Answer, Batch, Destination, Origin, Transport, Verdict};

/// A destination, and the stream of what is offered to it.
///
/// A lane offers its batches in order, and the next only once the last is finished. Until then the
/// batch stays on disk.
pub fn offers() -> (impl Destination + Clone, Offers) {
    let (sender, receiver) = mpsc::channel(1);
    (Offering(sender), Offers(receiver))
}

/// The batches that an outbox offers, from [`offers`]. It ends when the outbox has stopped.
#[derive(Debug)]
pub struct Offers(mpsc::Receiver<Offer>);

/// A [`Batch`] that waits for an answer. If this is dropped, it is offered again after a backoff.
#[derive(Debug)]
#[must_use = "the batch is offered again unless it is finished"]
pub struct Offer {
    batch: Batch,
    answer: oneshot::Sender<Answer>,
}

impl Offer {
    /// Removes the batch from the outbox.
    pub fn finish(self) {
        self.answer(Verdict::Done);
    }

    /// Ends the attempt with a [`Verdict`] or an `Outcome`. After a restart of the outbox this does
    /// nothing, and the batch is offered again.
    pub fn answer(self, answer: impl Into<Answer>) {
        let _ = self.answer.send(answer.into());
    }
}

impl Deref for Offer {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.batch
    }
}

impl Offers {
    /// Waits for the next offer.
    pub async fn next(&mut self) -> Option<Offer> {
        futures_util::StreamExt::next(self).await
    }
}

impl Stream for Offers {
    type Item = Offer;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Offer>> {
        loop {
            match ready!(self.0.poll_recv(task)) {
                Some(withdrawn) if withdrawn.answer.is_closed() => {}
                offer => return Poll::Ready(offer),
            }
        }
    }
}

#[derive(Clone)]
struct Offering(mpsc::Sender<Offer>);

impl Destination for Offering {
    type Transport = Self;

    fn open(&self, _: Origin) -> Result<Self, BoxError> {
        Ok(self.clone())
    }
}

impl Transport for Offering {
    async fn send(&mut self, batch: Batch) -> Answer {
        let (answer, answered) = oneshot::channel();
        drop(self.0.send(Offer { batch, answer }).await);
        let dropped = |_| Verdict::Retry("its offer was dropped unanswered".into()).into();
        answered.await.unwrap_or_else(dropped)
    }
}
