//! Getting messages into a mailbox.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{iter, vec};

use tokio::task::coop;

use super::{DEFAULT_TIMEOUT, Refusal, SendError};
use crate::mailbox::{Accepted, Envelope, Mailbox, NoRoom, Ticket, current_span};
use crate::timeouts::Timeout;

/// Sends are so cheap that this many count as one step of a tokio task's budget.
const SENDS_PER_STEP: u64 = 8;

/// One sender's attempt to get room.
pub(super) struct Sender<'a, M> {
    pub mailbox: &'a Mailbox<M>,
    pub timeout: Timeout,
    pub waits_for_room: bool,
    ticket: Option<Ticket>,
}

impl<'a, M> Sender<'a, M> {
    #[inline(always)]
    pub fn new(mailbox: &'a Mailbox<M>) -> Self {
        let timeout = Timeout::new(Some(DEFAULT_TIMEOUT));
        Self { mailbox, timeout, waits_for_room: true, ticket: None }
    }

    /// Pushes with `fill` when there is room. Without a `waker` it does not wait.
    #[inline(always)]
    fn push(
        &mut self,
        waker: Option<&Waker>,
        fill: impl FnOnce(&mut Vec<Envelope<M>>, usize),
    ) -> Poll<Result<Accepted, Refusal>> {
        match (self.mailbox.queue.push(&mut self.ticket, waker, fill), waker) {
            (Ok(accepted), _) => Poll::Ready(Ok(accepted)),
            (Err(NoRoom::Closed), _) => Poll::Ready(Err(Refusal::Closed)),
            (Err(NoRoom::Full), None) => Poll::Ready(Err(Refusal::Full)),
            (Err(NoRoom::Full), Some(waker)) => self.timeout.poll(waker).map(|()| {
                self.leave_line();
                Err(Refusal::TimedOut)
            }),
        }
    }

    #[inline(always)]
    fn push_one(
        &mut self,
        waker: Option<&Waker>,
        message: &mut Option<M>,
    ) -> Poll<Result<Accepted, Refusal>> {
        let span = current_span();
        self.push(
            waker,
            #[inline(always)]
            |queue, _| {
                // Unlike `push`, this grows the queue first and then writes the envelope in place.
                queue.extend(iter::once_with(|| Envelope {
                    message: message.take().expect("a send was polled after it had finished"),
                    span,
                }));
            },
        )
    }

    /// Sends `message`, leaving it in place unless it was accepted.
    #[inline(always)]
    pub fn poll_send(
        &mut self,
        task: &mut Context<'_>,
        message: &mut Option<M>,
    ) -> Poll<Result<Accepted, Refusal>> {
        // A sender that always finds room must still let its neighbours run. It yields before
        // sending, so that a future dropped while pending has sent nothing.
        if !coop::has_budget_remaining() {
            ready!(coop::poll_proceed(task)).made_progress();
        }
        let waker = Some(task.waker()).filter(|_| self.waits_for_room);
        let accepted = ready!(self.push_one(waker, message))?;
        if accepted.position % SENDS_PER_STEP == 0 {
            spend_budget(task);
        }
        Poll::Ready(Ok(accepted))
    }

    #[inline(always)]
    fn leave_line(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.mailbox.queue.leave(ticket);
        }
    }

    #[cold]
    fn error<T>(&self, refusal: Refusal, message: T) -> SendError<T> {
        SendError { path: self.mailbox.vitals.path(), refusal, message }
    }
}

impl<M> Drop for Sender<'_, M> {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave_line();
    }
}

pub(super) fn spend_budget(task: &mut Context<'_>) {
    if let Poll::Ready(step) = coop::poll_proceed(task) {
        step.made_progress();
    }
}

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
    pub(super) fn new(mailbox: &'a Mailbox<M>, message: M) -> Self {
        Self { sender: Sender::new(mailbox), message: Some(message) }
    }

    timeout_setters!();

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
            self.sender.error(refusal, self.message.take().expect("a refused message stays"))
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
    sender: Sender<'a, M>,
    messages: vec::IntoIter<M>,
}

impl<'a, M> TellAll<'a, M> {
    pub(super) fn new(mailbox: &'a Mailbox<M>, messages: Vec<M>) -> Self {
        Self { sender: Sender::new(mailbox), messages: messages.into_iter() }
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
        let Self { sender, messages } = self;
        let span = current_span();
        while messages.len() > 0 {
            let sent = sender.push(waker, |queue, room| {
                let fitting = messages.by_ref().take(room);
                match &span {
                    None => queue.extend(fitting.map(|message| Envelope { message, span: None })),
                    span => queue
                        .extend(fitting.map(|message| Envelope { message, span: span.clone() })),
                }
            });
            ready!(sent).map_err(|refusal| sender.error(refusal, messages.collect()))?;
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
