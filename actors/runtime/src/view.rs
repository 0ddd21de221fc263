//! Watching one actor, given its handle.

use std::future::poll_fn;
use std::sync::Arc;

use crate::cell::Question;
use crate::member::Member;
use crate::{Reply, Snapshot};

/// A window on one actor, from [`Handle::actors`](crate::Handle::actors). It does not keep the
/// actor alive.
#[derive(Clone)]
pub struct ActorView(pub(crate) Arc<dyn Member>);

impl ActorView {
    /// The actor at this moment.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&*self.0)
    }

    /// Waits until the actor is between handlers, however long that takes and however full its
    /// mailbox is. It gives `false` if the actor is not running, or ends first.
    pub fn check_in(&self) -> impl Future<Output = bool> + Send + use<> {
        let (reply, answer) = Reply::pair();
        // A refused question is dropped, which answers it.
        self.0.vitals().cell.get().map(|cell| cell.try_send(Question::CheckIn(reply)));
        poll_fn(move |task| answer.poll(task.waker()).map(|outcome| outcome.is_ok()))
    }
}
