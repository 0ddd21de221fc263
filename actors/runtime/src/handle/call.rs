//! Sending a message and waiting for its answer.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::sender::{Sender, spend_budget};
use super::tell::timeout_setters;
use super::{CallError, CallErrorKind, Refusal};
use crate::mailbox::{Answer, Dropped, Mailbox};
use crate::timeouts::Timeout;
use crate::{Metadata, Reply, wake};

/// A call. Awaiting it waits for room in the mailbox and then for the answer, under one timeout.
///
/// Once the mailbox has taken the message, it runs even if this future is dropped.
#[must_use = "nothing is sent until this is awaited, or `blocking` is called"]
pub struct Call<'a, M, T> {
    sender: Sender<'a, M>,
    message: Option<M>,
    answer: Answer<T>,
    /// How many messages the mailbox had accepted before this one, if it took it.
    position: Option<u64>,
}

impl<'a, M, T> Call<'a, M, T> {
    #[inline]
    pub(super) fn new(mailbox: &'a Arc<Mailbox<M>>, message: impl FnOnce(Reply<T>) -> M) -> Self {
        let (reply, answer) = Reply::pair();
        let message = Some(message(reply));
        Self { sender: Sender::new(mailbox), message, answer, position: None }
    }

    timeout_setters!();

    /// Fails at once if the mailbox is full, instead of waiting for room.
    pub fn unless_full(mut self) -> Self {
        self.sender.waits_for_room = false;
        self
    }

    /// Has `metadata` go with the message.
    pub fn with(mut self, metadata: Metadata) -> Self {
        self.sender.attach(metadata);
        self
    }

    /// Sends the message if there is room now. If not, it gives a future that waits up to
    /// `patience` for room, and borrows nothing. The call's timeout covers only the answer.
    pub fn offer(mut self, patience: Duration) -> Result<Offered<M, T>, CallError>
    where
        M: Send + 'static,
        T: Send + 'static,
    {
        match self.sender.push_one(None, &mut self.message) {
            Poll::Ready(Ok(accepted)) => {
                self.position = Some(accepted.position);
                Ok(Offered::Taken(self.into_pending()))
            }
            Poll::Ready(Err(Refusal::Full)) | Poll::Pending => {
                let Self { mut sender, message, answer, .. } = self;
                let (mailbox, detour) = (sender.mailbox.clone(), sender.detour.take());
                let limit = sender.timeout.limit;
                Ok(Offered::Full(Box::pin(async move {
                    let mut sender = Sender::new(&mailbox);
                    *sender.detour = detour;
                    let call = Call { sender, message, answer, position: None }.timeout(patience);
                    let call = if patience.is_zero() { call.unless_full() } else { call };
                    Ok(Pending { timeout: Timeout::new(limit), ..call.send().await? })
                })))
            }
            Poll::Ready(Err(refusal)) => Err(self.sender.call_error(refusal)),
        }
    }

    /// Waits only until the mailbox has taken the message, and gives the answer to await later.
    pub async fn send(mut self) -> Result<Pending<M, T>, CallError> {
        if self.message.is_some() {
            poll_fn(|task| self.poll_send(task)).await?;
        }
        Ok(self.into_pending())
    }

    fn into_pending(self) -> Pending<M, T> {
        let Self { mut sender, answer, position, .. } = self;
        let timeout = mem::replace(&mut sender.timeout, Timeout::new(None));
        Pending { mailbox: sender.mailbox.clone(), answer, position, timeout }
    }

    /// Gives whether the answer is imminent.
    #[inline]
    fn poll_send(&mut self, task: &mut Context<'_>) -> Poll<Result<bool, CallError>> {
        let accepted = ready!(self.sender.poll_send(task, &mut self.message))
            .map_err(|refusal| self.sender.call_error(refusal))?;
        self.position = Some(accepted.position);
        Poll::Ready(Ok(accepted.imminent))
    }
}

impl<M, T> Unpin for Call<'_, M, T> {}

impl<M, T> Future for Call<'_, M, T> {
    type Output = Result<T, CallError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if this.message.is_some()
            && let Err(refusal) = this.sender.try_direct(task, &mut this.message)
        {
            return Poll::Ready(Err(this.sender.call_error(refusal)));
        }
        if this.message.is_some() {
            let imminent = ready!(this.poll_send(task))?;
            // An actor thread does its own spinning, once it has nothing else to run.
            if !wake::on_actor_thread() {
                wake::await_answer(task.waker(), imminent, || this.answer.is_filled());
                spend_budget(task);
            }
        }
        let Sender { mailbox, timeout, .. } = &mut this.sender;
        poll_answer(mailbox, &this.answer, this.position, timeout, task)
    }
}

/// What became of a call that was [offered](Call::offer).
pub enum Offered<M, T> {
    /// The mailbox took it.
    Taken(Pending<M, T>),
    /// The mailbox is full. Nothing is sent unless this is awaited.
    Full(BoxFuture<'static, Result<Pending<M, T>, CallError>>),
}

/// The answer to a call that has been [sent](Call::send).
#[must_use = "the call runs anyway, but its answer and any error are lost"]
pub struct Pending<M, T> {
    mailbox: Arc<Mailbox<M>>,
    answer: Answer<T>,
    position: Option<u64>,
    timeout: Timeout,
}

impl<M, T> Future for Pending<M, T> {
    type Output = Result<T, CallError>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { mailbox, answer, position, timeout } = self.get_mut();
        poll_answer(mailbox, answer, *position, timeout, task)
    }
}

/// Sends `calls` in order without waiting for answers in between, and gives each one's result.
///
/// Once a call has timed out waiting for room, the later ones to that actor are refused with it.
///
/// ```
/// # use callboard_runtime::{Blocking, Supervisor, call_all, service};
/// # struct Maths;
/// # #[service(crate = callboard_runtime)]
/// # impl Maths { pub fn square(&self, n: u32) -> u32 { n * n } }
/// # let mut app = Supervisor::new("app");
/// # let maths = app.child("maths", || Maths);
/// # let _system = app.start().blocking().unwrap();
/// let squares = call_all((1..=3).map(|n| maths.square(n))).blocking();
/// assert_eq!(squares, [Ok(1), Ok(4), Ok(9)]);
/// ```
pub fn call_all<'a, M: 'a, T>(
    calls: impl IntoIterator<Item = Call<'a, M, T>>,
) -> impl Future<Output = Vec<Result<T, CallError>>> {
    const NO_ROOM: CallErrorKind = CallErrorKind::Refused(Refusal::TimedOut);
    let calls: Vec<_> = calls.into_iter().collect();
    async {
        let mut sent = Vec::with_capacity(calls.len());
        let mut jammed = Vec::new();
        for call in calls {
            let mailbox = call.sender.mailbox;
            let outcome = if jammed.iter().any(|known| Arc::ptr_eq(known, mailbox)) {
                Err(error(mailbox, NO_ROOM))
            } else {
                call.send().await.inspect_err(|error| {
                    jammed.extend((error.kind == NO_ROOM).then(|| mailbox.clone()));
                })
            };
            sent.push(outcome);
        }
        // Polled together, so that their timeouts run together.
        futures_util::future::join_all(sent.into_iter().map(async |pending| pending?.await)).await
    }
}

#[inline]
fn poll_answer<M, T>(
    mailbox: &Mailbox<M>,
    answer: &Answer<T>,
    position: Option<u64>,
    timeout: &mut Timeout,
    task: &mut Context<'_>,
) -> Poll<Result<T, CallError>> {
    let kind = match answer.poll(task.waker()) {
        Poll::Ready(Ok(value)) => return Poll::Ready(Ok(value)),
        Poll::Ready(Err(Dropped::Failed(error))) => return Poll::Ready(Err(*error)),
        Poll::Ready(Err(_)) if position.is_some_and(|at| mailbox.has_discarded(at)) => {
            CallErrorKind::Discarded
        }
        Poll::Ready(Err(Dropped::InPanic)) => CallErrorKind::Panicked,
        Poll::Ready(Err(Dropped::Calmly)) => CallErrorKind::Unanswered,
        Poll::Pending if timeout.poll(task.waker()).is_ready() => CallErrorKind::TimedOut,
        Poll::Pending if mailbox.is_abandoned() => CallErrorKind::Unanswered,
        Poll::Pending => return Poll::Pending,
    };
    Poll::Ready(Err(error(mailbox, kind)))
}

#[cold]
fn error<M>(mailbox: &Mailbox<M>, kind: CallErrorKind) -> CallError {
    CallError::new(mailbox.principal().vitals.path(), kind)
}
