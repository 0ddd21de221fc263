//! Producers that signal when they have something.

use std::pin::Pin;
use std::task::{Context, Poll};

use callboard_runtime::BoxError;
use futures_util::Stream;
use tokio::sync::mpsc;

use super::{Feed, Pull};

/// `None` once it is closed.
pub(super) struct Streamed<S>(pub Option<Pin<Box<S>>>);

impl<T, E: Into<BoxError>, S: Stream<Item = Result<T, E>> + Send> Feed<T> for Streamed<S> {
    #[inline]
    fn pull(&mut self, task: &mut Context<'_>) -> Pull<T> {
        match self.0.as_mut().map(|stream| stream.as_mut().poll_next(task)) {
            Some(Poll::Ready(Some(Ok(item)))) => Pull::Item(item),
            Some(Poll::Ready(Some(Err(error)))) => Pull::Failed(error.into()),
            Some(Poll::Pending) => Pull::Quiet,
            Some(Poll::Ready(None)) | None => Pull::Ended,
        }
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

pub(super) struct Channel<T>(pub mpsc::Receiver<T>);

impl<T: Send> Feed<T> for Channel<T> {
    #[inline]
    fn pull(&mut self, task: &mut Context<'_>) -> Pull<T> {
        match self.0.poll_recv(task) {
            Poll::Ready(Some(item)) => Pull::Item(item),
            Poll::Ready(None) => Pull::Ended,
            Poll::Pending => Pull::Quiet,
        }
    }

    fn close(&mut self) {
        self.0.close();
    }
}
