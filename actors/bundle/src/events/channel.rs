//! Publishing to one channel.

use std::any::type_name;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use callboard_runtime::{Clock, DEFAULT_TIMEOUT, Report};
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{broadcast, mpsc};

use super::{AnyChannel, Consumer, Subscriber};
use crate::BundleError;

/// Events of one type, under one name. Cloning it is cheap.
///
/// Every [`Subscriber`] gets a copy of each event, and never holds up a publisher. The one
/// [`Consumer`] misses nothing, and publishers wait for it.
pub struct Channel<T>(pub(super) Arc<Shared<T>>);

pub(super) struct Shared<T> {
    name: Arc<str>,
    capacity: usize,
    /// Made by the first subscriber, since it takes all its memory at once.
    copies: OnceLock<broadcast::Sender<T>>,
    /// Made by the first consumer.
    queue: OnceLock<mpsc::Sender<T>>,
    /// The queue's other end, between one consumer and the next.
    pub vacant: Mutex<Option<mpsc::Receiver<T>>>,
    published: AtomicU64,
    unheard: AtomicU64,
    pub missed: AtomicU64,
}

/// An event that was not published, because the channel's consumer had no room for it.
#[derive(thiserror::Error)]
#[error("the channel {channel:?}: its consumer is {capacity} events behind")]
#[non_exhaustive]
pub struct PublishError<T> {
    /// The channel's name.
    pub channel: Arc<str>,
    /// The channel's capacity.
    pub capacity: usize,
    /// The event, which no subscriber has seen.
    pub event: T,
}

impl<T> fmt::Debug for PublishError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T: Clone + Send + 'static> Channel<T> {
    pub(super) fn new(name: Arc<str>, capacity: usize) -> Self {
        let (copies, queue, vacant, published, unheard, missed) = Default::default();
        Self(Arc::new(Shared { name, capacity, copies, queue, vacant, published, unheard, missed }))
    }

    /// Publishes `event`, and gives how many readers it is queued for. It waits up to 30 s for room
    /// in the consumer's queue, which needs a tokio or actor thread.
    pub async fn publish(&self, event: T) -> Result<usize, PublishError<T>> {
        let (error, queue) = match (self.try_publish(event), self.0.queue.get()) {
            (Err(error), Some(queue)) => (error, queue),
            (outcome, _) => return outcome,
        };
        let deadline = Clock::default().after(DEFAULT_TIMEOUT);
        match tokio::time::timeout_at(deadline.into(), queue.reserve()).await {
            Ok(Ok(room)) => Ok(self.hand_out(error.event, Some(room))),
            _ => Err(error),
        }
    }

    /// Like [`publish`](Self::publish), without waiting.
    pub fn try_publish(&self, event: T) -> Result<usize, PublishError<T>> {
        match self.0.queue.get().map(mpsc::Sender::try_reserve).transpose() {
            Ok(room) => Ok(self.hand_out(event, room)),
            Err(TrySendError::Full(()) | TrySendError::Closed(())) => {
                Err(PublishError { channel: self.0.name.clone(), capacity: self.0.capacity, event })
            }
        }
    }

    fn hand_out(&self, event: T, consumer: Option<mpsc::Permit<'_, T>>) -> usize {
        let copies = self.0.copies.get().filter(|copies| copies.receiver_count() > 0);
        let copy = |event| copies.and_then(|copies| copies.send(event).ok()).unwrap_or(0);
        let readers = match consumer {
            Some(room) => {
                let subscribers = if copies.is_some() { copy(event.clone()) } else { 0 };
                room.send(event);
                subscribers + 1
            }
            None => copy(event),
        };
        self.0.published.fetch_add(1, Relaxed);
        if readers == 0 {
            self.0.unheard.fetch_add(1, Relaxed);
        }
        readers
    }

    /// Gets every event from now on. A subscriber that falls behind by more than the capacity
    /// (rounded up to a power of two) loses the oldest, and is told how many.
    pub fn subscribe(&self) -> Subscriber<T> {
        let copies = self.0.copies.get_or_init(|| broadcast::Sender::new(self.0.capacity));
        Subscriber::new(copies.subscribe(), self.clone())
    }

    /// Becomes the channel's one consumer. From the first on, events are kept for it; when it is
    /// dropped, as at a restart, they wait for the next.
    pub fn consume(&self) -> Result<Consumer<T>, BundleError> {
        let Shared { name, capacity, queue, vacant, .. } = &*self.0;
        let mut vacant = vacant.lock();
        queue.get_or_init(|| {
            let (queue, events) = mpsc::channel(*capacity);
            *vacant = Some(events);
            queue
        });
        let taken = || BundleError::Refused(format!("the channel {name:?} already has a consumer"));
        Ok(Consumer { events: Some(vacant.take().ok_or_else(taken)?), channel: self.clone() })
    }
}

impl<T> Clone for Channel<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.0.name).finish()
    }
}

impl<T: Send + 'static> AnyChannel for Channel<T> {
    fn carries(&self) -> &'static str {
        type_name::<T>()
    }

    fn report(&self) -> Report {
        let Shared { copies, queue, published, unheard, missed, .. } = &*self.0;
        Report::default()
            .field("published", published.load(Relaxed))
            .field("unheard", unheard.load(Relaxed))
            .field("missed", missed.load(Relaxed))
            .field("subscribers", copies.get().map_or(0, broadcast::Sender::receiver_count))
            .field(
                "unconsumed",
                queue.get().map_or(0, |queue| queue.max_capacity() - queue.capacity()),
            )
    }
}
