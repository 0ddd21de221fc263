//! Producers that have to be asked.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use callboard_runtime::BoxError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Feed, Pull};

/// A producer with state of its own, which is asked for one item at a time.
pub trait Source: Send + 'static {
    /// What it produces.
    type Item;

    /// Takes the next item. Implement it as an `async fn`. After a panic it is called again.
    fn next(&mut self) -> impl Future<Output = Polled<Self::Item>> + Send;
}

/// A polled producer's answer. An `Option`, or a `Result` of one, converts into it.
#[derive(Debug)]
pub enum Polled<T> {
    /// The next item.
    Item(T),
    /// Nothing for now.
    Empty,
    /// It could not tell. This is reported, and it is asked again after a backoff.
    Failed(BoxError),
    /// There will be no more.
    Ended,
}

impl<T> From<Option<T>> for Polled<T> {
    fn from(item: Option<T>) -> Self {
        item.map_or(Self::Empty, Self::Item)
    }
}

impl<T, E: Into<BoxError>> From<Result<Option<T>, E>> for Polled<T> {
    fn from(result: Result<Option<T>, E>) -> Self {
        result.map_or_else(|error| Self::Failed(error.into()), Self::from)
    }
}

pub(super) struct Closure<F, T>(F, PhantomData<fn() -> T>);

impl<F, T> Closure<F, T> {
    pub fn new(next: F) -> Self {
        Self(next, PhantomData)
    }
}

impl<F, Call, T: 'static> Source for Closure<F, T>
where
    F: FnOnce() -> Call + Clone + Send + 'static,
    Call: Future<Output: Into<Polled<T>>> + Send,
{
    type Item = T;

    async fn next(&mut self) -> Polled<T> {
        self.0.clone()().await.into()
    }
}

/// The source is either idle or lent to its call, which gives it back even after a panic.
pub(super) struct Calls<S: Source> {
    idle: Option<S>,
    call: Option<BoxFuture<'static, Returned<S>>>,
    closed: bool,
}

type Returned<S> = (thread::Result<Polled<<S as Source>::Item>>, S);

impl<S: Source> Calls<S> {
    pub fn new(source: S) -> Self {
        Self { idle: Some(source), call: None, closed: false }
    }
}

impl<S: Source> Unpin for Calls<S> {}

impl<S: Source> Feed<S::Item> for Calls<S> {
    fn pull(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Pull<S::Item> {
        if !self.closed
            && let Some(mut source) = self.idle.take()
        {
            self.call = Some(Box::pin(async move {
                (AssertUnwindSafe(async { source.next().await }).catch_unwind().await, source)
            }));
        }
        let Some(call) = &mut self.call else { return Pull::Ended };
        let Poll::Ready((polled, source)) = call.poll_unpin(task) else { return Pull::Busy };
        (self.idle, self.call) = (Some(source), None);
        match polled.unwrap_or_else(|panic| resume_unwind(panic)) {
            Polled::Item(item) => Pull::Item(item),
            Polled::Empty => Pull::Empty,
            Polled::Failed(error) => Pull::Failed(error),
            Polled::Ended => Pull::Ended,
        }
    }

    fn close(mut self: Pin<&mut Self>) {
        self.closed = true;
    }

    fn is_polled(&self) -> bool {
        true
    }
}
