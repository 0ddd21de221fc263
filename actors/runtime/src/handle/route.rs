//! Handles that choose a mailbox for each message.

use std::sync::Arc;
use std::time::Duration;

use super::Handle;
use crate::mailbox::{Baggage, Mailbox};
use crate::timeouts::limit_in_scope;
use crate::{Escort, Fault, Metadata};

/// Chooses where each message of a [routed handle](Handle::routed) goes. It runs once per message,
/// on the sender's thread, so it must not block.
pub trait Route<M>: Send + Sync {
    /// Gives the position of the target, which wraps around, or vetoes the message.
    fn choose(&self, message: &mut M, sending: &mut Sending<'_>) -> Result<usize, Fault>;
}

/// What a [`Route`] can read and change about a send, apart from its message.
pub struct Sending<'a> {
    pub(super) baggage: &'a mut Option<Box<Baggage>>,
    pub(super) timeout: Option<Duration>,
}

impl Sending<'_> {
    /// The metadata, if any has been attached.
    pub fn metadata(&self) -> Option<&Metadata> {
        self.baggage.as_ref().map(|baggage| &baggage.metadata)
    }

    /// The metadata, to change.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        &mut self.baggage.get_or_insert_default().metadata
    }

    /// How long the sender will wait, if not for ever.
    pub fn timeout(&self) -> Option<Duration> {
        limit_in_scope(self.timeout)
    }

    /// Has `escort` go with the message, after any that already do.
    pub fn escort(&mut self, escort: impl Escort) {
        self.baggage.get_or_insert_default().escorts.push(Box::new(escort));
    }
}

pub(crate) struct Routing<M> {
    pub targets: Vec<Handle<M>>,
    pub route: Box<dyn Route<M>>,
}

impl<M: Send + 'static> Handle<M> {
    /// A handle with no actor of its own. Each message goes from its sender straight to the mailbox
    /// of the target that `route` chooses, so a full target holds up only its own senders.
    ///
    /// Closing it closes every target. Its path and its monitor are those of the first.
    ///
    /// # Panics
    ///
    /// If there is no target.
    pub fn routed(targets: Vec<Self>, route: impl Route<M> + 'static) -> Self {
        assert!(!targets.is_empty(), "a routed handle needs at least one target");
        let routing = Routing { targets, route: Box::new(route) };
        Self::new(Arc::new(Mailbox::new(Some(Box::new(routing)))))
    }
}

impl<M> Mailbox<M> {
    #[inline]
    pub fn routing(&self) -> Option<&Routing<M>> {
        self.routing.as_deref()
    }

    /// The first mailbox with an actor that this one leads to.
    pub fn principal(&self) -> &Self {
        self.routing().map_or(self, |routing| routing.targets[0].0.principal())
    }

    /// Every mailbox with an actor that this one leads to.
    pub fn ends(self: &Arc<Self>) -> Vec<&Arc<Self>> {
        match self.routing() {
            None => vec![self],
            Some(routing) => routing.targets.iter().flat_map(|target| target.0.ends()).collect(),
        }
    }
}
