//! Producers that signal when they have something.

use std::pin::Pin;
use std::task::{Context, Poll};

use callboard_runtime::BoxError;
use futures_util::Stream;
use tokio::sync::mpsc;

use super::{Feed, Pull};

pin_project_lite::pin_project! {
    pub(super) struct Streamed<S> {
        // `None` once it is closed.
        #[pin]
        pub stream: Option<S>,
    }
}

impl<T, E: Into<BoxError>, S: Stream<Item = Result<T, E>> + Send> Feed<T> for Streamed<S> {
    #[inline]
    fn pull(self: Pin<&mut Self>, task: &mut Context<'_>) -> Pull<T> {
        match self.project().stream.as_pin_mut().map(|stream| stream.poll_next(task)) {
            Some(Poll::Ready(Some(Ok(item)))) => Pull::Item(item),
            Some(Poll::Ready(Some(Err(error)))) => Pull::Failed(error.into()),
            Some(Poll::Pending) => Pull::Quiet,
            Some(Poll::Ready(None)) | None => Pull::Ended,
        }
    }

    fn close(self: Pin<&mut Self>) {
        self.project().stream.set(None);
    }
}

pub(super) struct Channel<T>(pub mpsc::Receiver<T>);

impl<T: Send> Feed<T> for Channel<T> {
    #[inline]
    fn pull(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Pull<T> {
        match self.0.poll_recv(task) {
            Poll::Ready(Some(item)) => Pull::Item(item),
            Poll::Ready(None) => Pull::Ended,
            Poll::Pending => Pull::Quiet,
        }
    }

    fn close(mut self: Pin<&mut Self>) {
        self.0.close();
    }
}
