//! How the rest of a program reaches an actor.

mod call;
mod error;
mod route;
mod sender;
mod tell;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use call::{Call, Offered, Pending, call_all};
pub use error::{CallError, CallErrorKind, Fault, Refusal, SendError};
pub(crate) use route::Routing;
pub use route::{Route, Sending};
pub use tell::{Tell, TellAll};

use crate::mailbox::Mailbox;
use crate::{ActorView, Monitor, Reply};

/// How long a call or a send waits, unless it is given a timeout of its own.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends messages of type `M` to an actor, from any thread. It stays good across restarts.
pub struct Handle<M>(Arc<Mailbox<M>>);

impl<M> Handle<M> {
    pub(crate) fn new(mailbox: Arc<Mailbox<M>>) -> Self {
        mailbox.add_handle();
        Self(mailbox)
    }

    /// Sends a one-way message, waiting only for room in the mailbox.
    #[inline]
    pub fn tell(&self, message: M) -> Tell<'_, M> {
        Tell::new(&self.0, message)
    }

    /// Sends the message that `message` builds around a [`Reply`], and waits for the answer.
    #[inline]
    pub fn call<T>(&self, message: impl FnOnce(Reply<T>) -> M) -> Call<'_, M, T> {
        Call::new(&self.0, message)
    }
}

impl<M: Send + 'static> Handle<M> {
    /// A window on each actor that this handle leads to: one, unless it is [routed](Self::routed).
    pub fn actors(&self) -> Vec<ActorView> {
        self.0.ends().into_iter().map(|mailbox| ActorView(mailbox.clone())).collect()
    }
}

impl<M> Clone for Handle<M> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<M> Drop for Handle<M> {
    fn drop(&mut self) {
        self.0.remove_handle();
    }
}

impl<M> fmt::Debug for Handle<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.0.principal().vitals.path()).finish()
    }
}

/// What every handle can do. These are on a trait so that they never clash with a service's own
/// method names.
pub trait ActorHandle: Clone + Send + Sync + 'static {
    /// The protocol that this handle speaks.
    type Message: Send + 'static;

    /// Wraps the plain handle.
    fn from_raw(raw: Handle<Self::Message>) -> Self;

    /// The plain handle inside.
    fn raw(&self) -> &Handle<Self::Message>;

    /// Sends many one-way messages in order, taking the mailbox's lock once for all that fit.
    fn tell_all(
        &self,
        messages: impl IntoIterator<Item = Self::Message>,
    ) -> TellAll<'_, Self::Message> {
        TellAll::new(&self.raw().0, messages.into_iter().collect())
    }

    /// The actor's path in its tree, once the tree has been started.
    fn path(&self) -> Arc<str> {
        self.raw().0.principal().vitals.path()
    }

    /// Watches the actor's exits.
    fn monitor(&self) -> Monitor {
        self.raw().0.principal().vitals.monitor()
    }

    /// Closes the mailbox. The actor handles what is queued and then ends for good, whatever its
    /// restart type.
    fn close(&self) {
        self.raw().0.ends().iter().for_each(|mailbox| mailbox.queue.close());
    }

    /// Whether the mailbox has stopped taking messages, which is for good.
    fn is_closed(&self) -> bool {
        self.raw().0.ends().iter().all(|mailbox| mailbox.queue.is_closed())
    }
}

impl<M: Send + 'static> ActorHandle for Handle<M> {
    type Message = M;

    fn from_raw(raw: Self) -> Self {
        raw
    }

    fn raw(&self) -> &Self {
        self
    }
}

/// The handle of a [`service`](crate::service).
pub trait ServiceHandle: ActorHandle {
    /// The service's methods in their one-way form.
    type Teller<'a>;

    /// Makes the next method one-way: `stock.tell().restock(sku, 1).await` waits only for room in
    /// the mailbox.
    fn tell(&self) -> Self::Teller<'_>;
}

/// The message enum of a [`service`](crate::service).
pub trait Protocol {
    /// The handle that sends these messages.
    type Handle;
}
