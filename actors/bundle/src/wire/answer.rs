//! Calls in flight, with the types of their answers erased.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use callboard_runtime::{CallError, Handle, Metadata, Offered, Pending, Reply, guarded};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::shape::{unreadable, unwritable};
use super::{Encode, Format, Items, Payload, Received, Shape};
use crate::Problem;

/// How a call by name is to be made.
pub struct Terms {
    /// What goes with it.
    pub metadata: Metadata,
    /// How long it may wait for room in a full mailbox.
    pub patience: Duration,
    /// How long it then waits for the answer.
    pub timeout: Duration,
}

/// Where [`Remote::receive`](super::Remote::receive) sends its message.
pub struct Receiver<'a, M> {
    pub(crate) handle: &'a Handle<M>,
    pub(crate) terms: Terms,
}

/// A call by name whose arguments were good.
pub enum Begun {
    /// The mailbox took it.
    Sent(Sent),
    /// The mailbox is full. Await this to wait for room.
    Full(BoxFuture<'static, Result<Sent, Problem>>),
}

impl Begun {
    /// Waits for room, if that is needed.
    pub async fn sent(self) -> Result<Sent, Problem> {
        match self {
            Self::Sent(sent) => Ok(sent),
            Self::Full(waiting) => waiting.await,
        }
    }
}

impl<M: Send + 'static> Receiver<'_, M> {
    /// Sends the message that `message` builds.
    pub fn call<T: Send + 'static, S: Shape<T>>(
        self,
        _: S,
        message: impl FnOnce(Reply<T>) -> M,
    ) -> Result<Begun, Problem> {
        let Terms { metadata, patience, timeout } = self.terms;
        let call = self.handle.call(message).timeout(timeout);
        let call = if metadata.is_empty() { call } else { call.with(metadata) };
        let sent =
            |pending| Sent(Some(Box::new(InFlight::<M, T, S>::Waiting(pending, PhantomData))));
        Ok(match call.offer(patience)? {
            Offered::Taken(pending) => Begun::Sent(sent(pending)),
            Offered::Full(waiting) => {
                Begun::Full(Box::pin(async move { Ok(sent(waiting.await?)) }))
            }
        })
    }
}

/// A call that a mailbox has taken. It runs even if this is dropped.
pub struct Sent(Option<Box<dyn Answering>>);

/// How a call ended.
pub struct Answer(Box<dyn Answering>);

impl Future for Sent {
    type Output = Answer;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Answer> {
        const FINISHED: &str = "a call was polled after it had finished";
        ready!(self.0.as_mut().expect(FINISHED).poll(task));
        Poll::Ready(Answer(self.0.take().expect(FINISHED)))
    }
}

impl Answer {
    /// Appends the answer to `out`, or gives its items if it is a stream. After a problem, `out`
    /// may hold a part of the answer.
    #[inline]
    pub fn write(self, format: Format, out: &mut Vec<u8>) -> Result<Option<Items>, Problem> {
        guarded(|| self.0.write(format, out)).map_err(|panic| Problem::of_panic(&panic))?
    }

    /// Appends one of a stream's items to `out`.
    pub fn write_item(item: &dyn Encode, format: Format, out: &mut Vec<u8>) -> Result<(), Problem> {
        let written = guarded(|| item.encode(format, out));
        written.map_err(|panic| Problem::of_panic(&panic))?.map_err(unwritable)
    }
}

trait Answering: Send {
    fn poll(&mut self, task: &mut Context<'_>) -> Poll<()>;

    fn write(self: Box<Self>, format: Format, out: &mut Vec<u8>) -> Result<Option<Items>, Problem>;
}

enum InFlight<M, T, S> {
    Waiting(Pending<M, T>, PhantomData<S>),
    Answered(Result<T, CallError>),
}

impl<M: Send + 'static, T: Send, S: Shape<T>> Answering for InFlight<M, T, S> {
    fn poll(&mut self, task: &mut Context<'_>) -> Poll<()> {
        if let Self::Waiting(pending, _) = self {
            *self = Self::Answered(ready!(pending.poll_unpin(task)));
        }
        Poll::Ready(())
    }

    fn write(self: Box<Self>, format: Format, out: &mut Vec<u8>) -> Result<Option<Items>, Problem> {
        let Self::Answered(answer) = *self else {
            unreachable!("an answer is made once it has come")
        };
        S::split(answer?, format)?.write(format, out)
    }
}

/// The way back to the caller of a message that was [forwarded](super::Forward).
pub struct Expecting(Option<Box<dyn Expect>>);

impl Expecting {
    /// Erases the type of `reply`.
    #[inline]
    pub fn new<T: Send + 'static, S: Shape<T>>(shape: S, reply: Reply<T>) -> Self {
        Self((!reply.is_one_way()).then(|| Box::new((shape, reply)) as _))
    }

    /// Whether nobody ever waited for an answer.
    pub fn is_one_way(&self) -> bool {
        self.0.is_none()
    }

    /// Decodes the answer and gives it to the caller. An error names `path`.
    #[inline]
    pub fn answer(self, received: Received<'_>, path: &Arc<str>) {
        if let Some(caller) = self.0 {
            caller.answer(received, path);
        }
    }

    /// Gives the caller `error`.
    pub fn fail(self, error: CallError) {
        if let Some(caller) = self.0 {
            caller.fail(error);
        }
    }
}

trait Expect: Send {
    fn answer(self: Box<Self>, received: Received<'_>, path: &Arc<str>);

    fn fail(self: Box<Self>, error: CallError);
}

impl<T: Send, S: Shape<T>> Expect for (S, Reply<T>) {
    fn answer(self: Box<Self>, received: Received<'_>, path: &Arc<str>) {
        match guarded(|| S::read(received)).unwrap_or_else(|panic| Err(panic.to_string())) {
            Ok(answer) => self.1.send(answer),
            Err(why) => self.1.fail(unreadable(path.clone(), why)),
        }
    }

    fn fail(self: Box<Self>, error: CallError) {
        self.1.fail(error);
    }
}
