//! An answer that is many values over time.

use std::borrow::Cow;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use callboard_runtime::{CallError, CallErrorKind};
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use tokio::sync::mpsc;

/// A stream that a method answers with. Items are made only as fast as its reader takes them, here
/// or across a WebSocket. Dropping it cancels it.
///
/// A stream that was cut short ends with an error, so a plain end means that it is whole.
#[must_use = "dropping a stream cancels it"]
pub struct Streaming<T>(Option<BoxStream<'static, Result<T, CallError>>>);

/// Sends the items of a [`Streaming`]. Dropping it without [`finish`](Self::finish), as a restart
/// does, gives the reader an error.
pub struct StreamSender<T>(mpsc::Sender<Option<T>>);

impl<T: Send + 'static> Streaming<T> {
    /// The items of `items`, which is polled by whoever reads them, and so must not block.
    pub fn new(items: impl Stream<Item = T> + Send + 'static) -> Self {
        Self::fallible(items.map(Ok))
    }

    /// The items of an iterator.
    pub fn iter(items: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Self {
        Self::new(stream::iter(items))
    }

    /// A stream that holds up to `capacity` unread items (at least one), and its sender.
    pub fn channel(capacity: usize) -> (StreamSender<T>, Self) {
        let (sender, mut items) =
            mpsc::channel::<Option<T>>(capacity.clamp(1, u32::MAX as usize >> 3));
        let items = stream::poll_fn(move |task| {
            items.poll_recv(task).map(|item| match item {
                Some(item) => item.map(Ok),
                None => Some(Err(CallError::new("(stream)".into(), CallErrorKind::Unanswered))),
            })
        });
        (StreamSender(sender), Self::fallible(items))
    }

    pub(crate) fn fallible(
        items: impl Stream<Item = Result<T, CallError>> + Send + 'static,
    ) -> Self {
        Self(Some(items.boxed()))
    }

    /// Waits for the next item. `None` is the end.
    pub async fn next_item(&mut self) -> Result<Option<T>, CallError> {
        self.next().await.transpose()
    }
}

impl<T> StreamSender<T> {
    /// Sends `item`, waiting for room. It is handed back if the reader has gone.
    pub async fn send(&self, item: T) -> Result<(), T> {
        let Ok(room) = self.0.reserve().await else { return Err(item) };
        room.send(Some(item));
        Ok(())
    }

    /// Ends the stream as a whole one.
    pub async fn finish(self) {
        // A reader that has gone has no need to be told.
        let _ = self.0.send(None).await;
    }

    /// Waits until the reader has gone.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

impl<T> Stream for Streaming<T> {
    type Item = Result<T, CallError>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(items) = &mut self.0 else { return Poll::Ready(None) };
        let polled = items.poll_next_unpin(task);
        if matches!(polled, Poll::Ready(None | Some(Err(_)))) {
            self.0 = None;
        }
        polled
    }
}

impl<T> fmt::Debug for Streaming<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming").field("ended", &self.0.is_none()).finish()
    }
}

/// That of one item.
impl<T: JsonSchema> JsonSchema for Streaming<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
