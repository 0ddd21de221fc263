//! An actor's mailbox: shared by its handles, read through its one [`Inbox`].

mod baggage;
mod queue;
mod reply;
mod unhandled;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

pub use baggage::Escort;
pub(crate) use baggage::{Baggage, current_span, is_traced};
pub(crate) use queue::{Accepted, Batch, NoRoom, Queue, Ticket};
pub use reply::Reply;
pub(crate) use reply::{Answer, Dropped};
pub(crate) use unhandled::UnhandledHook;
pub use unhandled::{Unhandled, UnhandledCause};

use crate::desk::Visit;
use crate::handle::Routing;
use crate::member::{Member, Vitals};
use crate::timeouts;

const DEFAULT_CAPACITY: usize = 1024;

pub(crate) struct Envelope<M> {
    pub message: M,
    /// Boxed so that an envelope without any stays small.
    pub baggage: Option<Box<Baggage>>,
}

#[repr(C)]
pub(crate) struct Mailbox<M> {
    /// A routed handle's queue takes nothing.
    pub queue: Queue<Envelope<M>>,
    /// The actor's thread did not answer at its last stop, so nothing more will run or be answered.
    abandoned: AtomicBool,
    /// A handler has begun and not ended.
    in_hand: AtomicBool,
    /// What is still queued will never run.
    discarding: AtomicBool,
    /// A dynamic child ends with its last handle.
    ends_with_handles: AtomicBool,
    handles: AtomicUsize,
    pub vitals: Vitals,
    // Every call reads these two, so they are far from all that a message writes.
    pub routing: Option<Box<Routing<M>>>,
    pub desk: OnceLock<Arc<dyn Visit<M>>>,
}

impl<M> Mailbox<M> {
    pub fn new(routing: Option<Box<Routing<M>>>) -> Self {
        Self {
            queue: Queue::new(DEFAULT_CAPACITY),
            routing,
            abandoned: AtomicBool::new(false),
            in_hand: AtomicBool::new(false),
            discarding: AtomicBool::new(false),
            ends_with_handles: AtomicBool::new(false),
            desk: OnceLock::new(),
            vitals: Vitals::default(),
            handles: AtomicUsize::new(0),
        }
    }

    pub fn add_handle(&self) {
        self.handles.fetch_add(1, Ordering::Relaxed);
    }

    pub fn remove_handle(&self) {
        let last = self.handles.fetch_sub(1, Ordering::AcqRel) == 1;
        if last && self.ends_with_handles.load(Ordering::Relaxed) {
            self.queue.close();
        }
    }

    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }

    #[inline]
    pub fn set_in_hand(&self, in_hand: bool) {
        self.in_hand.store(in_hand, Ordering::Relaxed);
    }

    /// Whether the message accepted at `position` was thrown away before a handler took it.
    pub fn has_discarded(&self, position: u64) -> bool {
        self.discarding.load(Ordering::Acquire) && self.queue.popped() <= position
    }
}

impl<M: Send + 'static> Mailbox<M> {
    fn discard(&self, envelopes: Vec<Envelope<M>>) {
        self.discarding.store(true, Ordering::Release);
        let messages = envelopes.into_iter().map(|envelope| Some(Box::new(envelope.message) as _));
        unhandled::report(&self.vitals, UnhandledCause::Discarded, messages);
    }

    pub fn count_lost(&self, cause: UnhandledCause) {
        unhandled::report(&self.vitals, cause, [None].into_iter());
    }

    /// Counts the message that was in hand, if any, when the actor failed or was given up on.
    pub fn lose_message_in_hand(&self) {
        if self.in_hand.swap(false, Ordering::Relaxed) {
            self.count_lost(UnhandledCause::Interrupted);
        }
    }
}

impl<M: Send + 'static> Member for Mailbox<M> {
    fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    fn depth(&self) -> u64 {
        if self.is_abandoned() { 0 } else { self.queue.depth() }
    }

    fn handled(&self) -> u64 {
        self.queue.popped() + self.desk.get().map_or(0, |desk| desk.handled())
    }

    fn set_capacity(&self, capacity: usize) {
        self.queue.set_capacity(capacity);
    }

    fn end_with_handles(&self) {
        self.ends_with_handles.store(true, Ordering::Relaxed);
    }

    fn close(&self) {
        self.queue.close();
    }

    fn is_spent(&self) -> bool {
        self.queue.is_closed() && !self.has_backlog()
    }

    fn abandon(&self) {
        self.lose_message_in_hand();
        let queued = self.queue.close_and_take();
        let out_of_reach = (self.queue.depth() as usize).saturating_sub(queued.len());
        self.discard(queued);
        self.abandoned.store(true, Ordering::Release);
        // Callers whose messages are on the blocked thread have to find out for themselves.
        timeouts::wake_all();
        let unreachable = (0..out_of_reach).map(|_| None);
        unhandled::report(&self.vitals, UnhandledCause::Discarded, unreachable);
    }
}

/// The receiving end of a mailbox. It outlives the actor's restarts; dropping it ends the mailbox.
pub(crate) struct Inbox<M: Send + 'static> {
    pub mailbox: Arc<Mailbox<M>>,
    batch: Batch<Envelope<M>>,
}

impl<M: Send + 'static> Inbox<M> {
    pub fn new() -> Self {
        Self { mailbox: Arc::new(Mailbox::new(None)), batch: Batch::default() }
    }

    #[inline]
    pub fn has_batch(&self) -> bool {
        !self.batch.as_slice().is_empty()
    }

    /// The mailbox, and the batch to pop from.
    #[inline]
    pub fn parts(&mut self) -> (&Mailbox<M>, &mut Batch<Envelope<M>>) {
        (&self.mailbox, &mut self.batch)
    }

    /// `Ready(true)` when there is a message to pop, `Ready(false)` when there never will be.
    #[inline(always)]
    pub fn poll_batch(&mut self, waker: Option<&Waker>) -> Poll<bool> {
        if self.has_batch() {
            return Poll::Ready(true);
        }
        self.mailbox.queue.refill(&mut self.batch, waker)
    }
}

impl<M: Send + 'static> Drop for Inbox<M> {
    fn drop(&mut self) {
        let left = std::mem::take(&mut self.batch).chain(self.mailbox.queue.close_and_take());
        // An abandoned batch has been counted already.
        if !self.mailbox.is_abandoned() {
            self.mailbox.discard(left.collect());
        }
        // An actor with a cell is ended by its supervisor.
        if self.mailbox.vitals.cell.get().is_none() {
            self.mailbox.vitals.end();
        }
    }
}
