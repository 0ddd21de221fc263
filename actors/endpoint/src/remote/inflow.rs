//! A stream that a client is receiving.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use callboard_runtime::{CallError, CallErrorKind};
use futures_util::stream::{BoxStream, Stream};
use tokio::sync::mpsc;

use crate::protocol::FIRST_CREDIT;

/// Credit goes back in halves, so that the server has some left while more is on its way.
const BATCH: u64 = FIRST_CREDIT / 2;

/// What readers ask of the server: credit for a stream, or with `None` its end. A stream has at
/// most three of these waiting.
pub(super) type Requests = mpsc::UnboundedSender<(u64, Option<u64>)>;

type Step = Option<Result<Vec<u8>, CallError>>;

/// The connection's end. It holds as many items as the server has credit for, and the last word.
pub(super) struct Inflow(mpsc::Sender<Step>);

struct Reading {
    id: u64,
    steps: mpsc::Receiver<Step>,
    requests: Requests,
    path: Arc<str>,
    read: u64,
}

impl Inflow {
    pub fn open(
        id: u64,
        requests: Requests,
        path: Arc<str>,
    ) -> (Self, BoxStream<'static, Result<Vec<u8>, CallError>>) {
        let (sender, steps) = mpsc::channel(FIRST_CREDIT as usize + 1);
        (Self(sender), Box::pin(Reading { id, steps, requests, path, read: 0 }))
    }

    pub fn push(&self, item: &[u8]) -> Result<(), String> {
        if !self.0.is_closed() && self.0.capacity() <= 1 {
            return Err("the server sent a stream more items than it had credit for".into());
        }
        // A reader that has gone has asked for the end.
        let _ = self.0.try_send(Some(Ok(item.into())));
        Ok(())
    }

    pub fn end(self, verdict: Result<(), CallError>) {
        let _ = self.0.try_send(verdict.err().map(Err));
    }
}

impl Stream for Reading {
    type Item = Result<Vec<u8>, CallError>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Step> {
        let step = ready!(self.steps.poll_recv(task));
        self.read += 1;
        if self.read.is_multiple_of(BATCH) {
            // If the connection has gone, the stream is about to say so.
            let _ = self.requests.send((self.id, Some(BATCH)));
        }
        let cut = || Some(Err(CallError::new(self.path.clone(), CallErrorKind::Disconnected)));
        Poll::Ready(step.unwrap_or_else(cut))
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        if !self.steps.is_closed() {
            let _ = self.requests.send((self.id, None));
        }
    }
}
