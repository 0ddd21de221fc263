//! Getting messages into a mailbox.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::vec;

use tokio::task::coop;

use super::sender::Sender;
use super::{Refusal, SendError};
use crate::Metadata;
use crate::mailbox::{Accepted, Baggage, Envelope, Mailbox, current_span};

/// Adds the setters that every waiting operation has.
macro_rules! timeout_setters {
    () => {
        /// Gives up after `limit` instead of the default 30 s.
        pub fn timeout(mut self, limit: Duration) -> Self {
            self.sender.timeout.limit = Some(limit);
            self
        }

        /// Waits for as long as it takes. A cycle of actors that do this can hang.
        pub fn no_timeout(mut self) -> Self {
            self.sender.timeout.limit = None;
            self
        }
    };
}
pub(super) use timeout_setters;

/// A one-way send. Awaiting it waits for room in the mailbox, in turn with other senders.
///
/// If this future is dropped before it finishes, the message was not sent.
#[must_use = "nothing is sent until this is awaited, or `try_now` or `blocking` is called"]
pub struct Tell<'a, M> {
    sender: Sender<'a, M>,
    message: Option<M>,
}

impl<'a, M> Tell<'a, M> {
    #[inline(always)]
    pub(super) fn new(mailbox: &'a Arc<Mailbox<M>>, message: M) -> Self {
        Self { sender: Sender::new(mailbox), message: Some(message) }
    }

    timeout_setters!();

    /// Has `metadata` go with the message.
    pub fn with(mut self, metadata: Metadata) -> Self {
        self.sender.attach(metadata);
        self
    }

    /// Sends the message if there is room now, and otherwise hands it back.
    #[inline(always)]
    pub fn try_now(mut self) -> Result<(), SendError<M>> {
        match self.sender.push_one(None, &mut self.message) {
            Poll::Ready(sent) => self.finish(sent),
            Poll::Pending => unreachable!("a push without a waker does not wait"),
        }
    }

    #[inline(always)]
    fn finish(&mut self, sent: Result<Accepted, Refusal>) -> Result<(), SendError<M>> {
        sent.map(drop).map_err(|refusal| {
            self.sender.send_error(refusal, self.message.take().expect("a refused message stays"))
        })
    }
}

impl<M> Unpin for Tell<'_, M> {}

impl<M> Future for Tell<'_, M> {
    type Output = Result<(), SendError<M>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let sent = ready!(this.sender.poll_send(task, &mut this.message));
        Poll::Ready(this.finish(sent))
    }
}

/// A bulk one-way send. The timeout covers all of it, and an error hands back the unsent rest.
///
/// If this future is dropped before it finishes, only some first part of the messages was sent.
#[must_use = "nothing is sent until this is awaited, or `try_now` or `blocking` is called"]
pub struct TellAll<'a, M> {
    front: &'a Arc<Mailbox<M>>,
    sender: Sender<'a, M>,
    messages: vec::IntoIter<M>,
}

impl<'a, M> TellAll<'a, M> {
    pub(super) fn new(mailbox: &'a Arc<Mailbox<M>>, messages: Vec<M>) -> Self {
        Self { front: mailbox, sender: Sender::new(mailbox), messages: messages.into_iter() }
    }

    timeout_setters!();

    /// Sends as many as there is room for now, and hands back the rest.
    pub fn try_now(mut self) -> Result<(), SendError<Vec<M>>> {
        match self.push_all(None) {
            Poll::Ready(sent) => sent,
            Poll::Pending => unreachable!("a push without a waker does not wait"),
        }
    }

    fn push_all(&mut self, waker: Option<&Waker>) -> Poll<Result<(), SendError<Vec<M>>>> {
        let Self { front, sender, messages } = self;
        let (span, routed) = (current_span(), front.routing().is_some());
        while let Some(next) = messages.as_mut_slice().first_mut() {
            let chosen = if routed { sender.follow_routes(next) } else { Ok(()) };
            chosen.map_err(|refusal| sender.send_error(refusal, messages.collect()))?;
            let sent = sender.push(waker, |queue, room, mut first| {
                // Each message of a routed handle has its own target.
                let fitting = messages.by_ref().take(if routed { 1 } else { room });
                if span.is_none() && first.is_none() {
                    return queue
                        .extend(fitting.map(|message| Envelope { message, baggage: None }));
                }
                queue.extend(fitting.map(|message| {
                    let mut baggage: Box<Baggage> = first.take().unwrap_or_default();
                    baggage.span.clone_from(&span);
                    Envelope { message, baggage: Some(baggage) }
                }));
            });
            ready!(sent).map_err(|refusal| sender.send_error(refusal, messages.collect()))?;
            sender.mailbox = front;
        }
        Poll::Ready(Ok(()))
    }
}

impl<M> Unpin for TellAll<'_, M> {}

impl<M> Future for TellAll<'_, M> {
    type Output = Result<(), SendError<Vec<M>>>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(coop::poll_proceed(task)).made_progress();
        self.get_mut().push_all(Some(task.waker()))
    }
}
