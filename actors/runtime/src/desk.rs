//! Where an idle actor leaves its state, for callers to run its quick handlers themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::exit::guarded;
use crate::mailbox::Mailbox;
use crate::{Actor, ExitReason};

type Handler<A> = fn(&mut A, <A as Actor>::Message) -> Option<<A as Actor>::Message>;

/// The value of [`Actor::DIRECT`] that lets callers run handlers on their own threads.
pub struct Direct<A: Actor> {
    handler: Handler<A>,
    /// A function, so that only [`new`](Self::new) needs the actor to be `Send`.
    make_desk: fn(Handler<A>) -> Arc<dyn Lend<A>>,
}

impl<A: Actor> Direct<A> {
    /// `handler` does what [`Actor::handle`] would, or gives the message back for the mailbox.
    pub const fn new(handler: fn(&mut A, A::Message) -> Option<A::Message>) -> Self
    where
        A: Send,
    {
        Self {
            handler,
            make_desk: |handler| {
                Arc::new(Desk { handler, state: Mutex::new(None), handled: AtomicU64::new(0) })
            },
        }
    }

    pub(crate) fn desk(self) -> Arc<dyn Lend<A>> {
        (self.make_desk)(self.handler)
    }
}

/// A desk, as callers see it.
pub(crate) trait Visit<M>: Send + Sync {
    /// Handles `message` here and now if the actor is idle, or gives it back.
    fn visit(&self, mailbox: &Mailbox<M>, message: M) -> Option<M>;

    fn handled(&self) -> u64;
}

/// A desk, as its actor sees it.
pub(crate) trait Lend<A: Actor>: Visit<A::Message> {
    /// Only with nothing in hand, and the mailbox set to wake the actor.
    fn lend(&self, actor: A);

    /// Waits for a caller's handler to return. Also gives its panic, if it had one.
    fn recall(&self) -> Option<(A, Option<ExitReason>)>;
}

struct Desk<A: Actor> {
    handler: Handler<A>,
    state: Mutex<Option<(A, Option<ExitReason>)>>,
    handled: AtomicU64,
}

impl<A: Actor + Send> Visit<A::Message> for Desk<A> {
    fn visit(&self, mailbox: &Mailbox<A::Message>, message: A::Message) -> Option<A::Message> {
        let mut state = self.state.try_lock();
        // The actor takes its state back before its messages, so none can be ahead but those queued.
        let (actor, failure) = match state.as_deref_mut() {
            Some(Some((actor, failure @ None))) if mailbox.queue.is_open_and_empty() => {
                (actor, failure)
            }
            _ => return Some(message),
        };
        match guarded(|| (self.handler)(actor, message)) {
            Ok(Some(message)) => return Some(message),
            Ok(None) => {}
            Err(panic) => {
                *failure = Some(panic);
                mailbox.queue.wake_receiver();
            }
        }
        self.handled.store(self.handled() + 1, Ordering::Relaxed);
        None
    }

    fn handled(&self) -> u64 {
        self.handled.load(Ordering::Relaxed)
    }
}

impl<A: Actor + Send> Lend<A> for Desk<A> {
    fn lend(&self, actor: A) {
        *self.state.lock() = Some((actor, None));
    }

    fn recall(&self) -> Option<(A, Option<ExitReason>)> {
        self.state.lock().take()
    }
}
