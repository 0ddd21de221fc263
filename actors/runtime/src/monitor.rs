//! Watching an actor's exits from outside its supervisor.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::broadcast::{Receiver, error::RecvError};

use crate::ExitReason;

/// Exits kept for a monitor that is not being read.
pub(crate) const BACKLOG: usize = 64;

/// The end of one incarnation of an actor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exit {
    /// The actor's path.
    pub path: Arc<str>,
    /// Why it ended.
    pub reason: ExitReason,
    /// Counts the actor's exits from 1. It jumps if the monitor fell more than 64 exits behind.
    pub number: u64,
}

/// A [`Stream`] of an actor's exits, which ends when the actor has ended for good.
///
/// It does not keep the actor alive. A monitor that was made after the actor's last exit gives that
/// exit before it ends.
#[must_use = "a monitor does nothing unless it is read"]
pub struct Monitor(BoxStream<'static, Exit>);

impl Monitor {
    /// `earlier` is the latest exit so far, which is given only if it turns out to be the last.
    pub(crate) fn new(exits: Receiver<Exit>, earlier: Option<Exit>) -> Self {
        let exits = stream::unfold((exits, earlier), async |(mut exits, earlier)| {
            loop {
                match exits.recv().await {
                    Ok(exit) => return Some((exit, (exits, None))),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return Some((earlier?, (exits, None))),
                }
            }
        });
        Self(exits.fuse().boxed())
    }

    /// Waits for the next exit. `None` means that the actor has ended for good.
    pub async fn next_exit(&mut self) -> Option<Exit> {
        self.0.next().await
    }

    /// Waits until the actor has ended for good, and gives its last exit if it ever ran.
    pub async fn ended(self) -> Option<Exit> {
        self.0.fold(None, async |_, exit| Some(exit)).await
    }
}

impl Stream for Monitor {
    type Item = Exit;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Exit>> {
        self.0.poll_next_unpin(task)
    }
}
