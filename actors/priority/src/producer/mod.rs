//! Where a scheduler's items come from.

mod flatten;
mod polled;
mod signalling;

use std::fmt;
use std::pin::Pin;
use std::task::Context;

use callboard_runtime::BoxError;
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;

use self::polled::{Calls, Closure};
pub use self::polled::{Polled, Source};
use self::signalling::{Channel, Streamed};

/// A source of items for a [`Scheduler`](crate::Scheduler).
///
/// Streams and channels signal when they have something. Functions and [`Source`]s are polled.
#[must_use = "a producer does nothing until it is added to a scheduler"]
pub struct Producer<T>(pub(crate) Pin<Box<dyn Feed<T>>>);

/// What came of asking a producer once.
pub(crate) enum Pull<T> {
    Item(T),
    /// It has nothing, and has to be asked again.
    Empty,
    /// It has nothing, and will signal.
    Quiet,
    /// A call is under way, and will signal.
    Busy,
    /// It may work if it is asked again.
    Failed(BoxError),
    Ended,
}

pub(crate) trait Feed<T>: Send {
    fn pull(self: Pin<&mut Self>, task: &mut Context<'_>) -> Pull<T>;

    /// From now on, gives only what has been taken from the source already, and then ends.
    fn close(self: Pin<&mut Self>);

    /// Whether it answers in separate calls. Only such a producer is asked again after a panic.
    fn is_polled(&self) -> bool {
        false
    }
}

impl<T: Send + 'static> Producer<T> {
    /// The items of a stream. If it panics, it has ended.
    pub fn stream(stream: impl Stream<Item = T> + Send + 'static) -> Self {
        Self::try_stream(stream.map(Ok::<T, !>))
    }

    /// The items of a stream of results. An error is reported, and backs the producer off.
    pub fn try_stream<E: Into<BoxError>>(
        stream: impl Stream<Item = Result<T, E>> + Send + 'static,
    ) -> Self {
        Self(Box::pin(Streamed { stream: Some(stream) }))
    }

    /// The items of a channel. When the producer is removed or its scheduler stops, the channel is
    /// closed, and what was sent until then still comes out.
    pub fn channel(receiver: mpsc::Receiver<T>) -> Self {
        Self(Box::pin(Channel(receiver)))
    }

    /// Calls `next` for each item, one call at a time. This is how to ask another actor:
    /// `Producer::polled(async move || inbox.pop().await)`.
    ///
    /// It gives an `Option`, where `None` is "nothing now", a `Result` of that, or a [`Polled`].
    /// Each call runs on a clone of the closure; to keep state, implement [`Source`].
    pub fn polled<F, Call, P>(next: F) -> Self
    where
        // `AsyncFn` rules out a closure that changes what it captures, which a clone would forget.
        F: AsyncFn() -> P + FnOnce() -> Call + Clone + Send + 'static,
        Call: Future<Output = P> + Send,
        P: Into<Polled<T>>,
    {
        Self::source(Closure::new(next))
    }

    /// Calls [`Source::next`] for each item, one call at a time.
    pub fn source(source: impl Source<Item = T>) -> Self {
        Self(Box::pin(Calls::new(source)))
    }

    /// Makes each element of this producer's batches an item, with a turn of its own. An empty
    /// batch is an empty poll.
    pub fn flatten(self) -> Producer<T::Item>
    where
        T: IntoIterator<IntoIter: Send>,
    {
        Producer(Box::pin(flatten::Flatten::new(self.0)))
    }
}

impl<T> fmt::Debug for Producer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Producer")
    }
}
