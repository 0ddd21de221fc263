//! Following an actor's queue from outside its code.

/// A point in an actor's life, as [`Child::watched`](crate::Child::watched) reports it. Each comes
/// after the actor's hook of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueEvent {
    /// An incarnation is ready for its first message.
    Started,
    /// A run of messages is about to be handled.
    BatchStarted,
    /// A batch has reached its size, and more messages are waiting.
    BatchLimit,
    /// A batch has left the mailbox empty.
    Emptied,
    /// No message has come for 1 s, or for the actor's own idle time.
    Idle,
    /// An incarnation has stopped in good order.
    Stopped,
}

/// A type parameter of each cell, so that an actor without a watcher pays nothing.
pub(crate) trait Watcher: Send + 'static {
    const WATCHES: bool;

    fn note(&mut self, event: QueueEvent);
}

impl Watcher for () {
    const WATCHES: bool = false;

    #[inline(always)]
    fn note(&mut self, _: QueueEvent) {}
}

impl Watcher for Box<dyn FnMut(QueueEvent) + Send> {
    const WATCHES: bool = true;

    fn note(&mut self, event: QueueEvent) {
        self(event);
    }
}
