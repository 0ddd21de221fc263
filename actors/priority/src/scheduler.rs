//! Declaring a scheduler.

use std::time::Duration;

use callboard_runtime::{Backoff, Child, Listener};

use crate::actor::{self, Items, SchedulerHandle, Undelivered};
use crate::stream::Settings;
use crate::{Change, Order, Priority, PriorityStream, Producer, SchedulerError};

/// Takes items from producers by priority, one at a time and only when they are wanted.
///
/// Finish it with [`into_stream`](Self::into_stream) for a plain stream, or with
/// [`deliver_to`](Self::deliver_to) or [`deliver_to_stream`](Self::deliver_to_stream) for an actor.
#[must_use = "finish it with `into_stream`, `deliver_to` or `deliver_to_stream`"]
pub struct Scheduler<T> {
    settings: Settings,
    producers: Vec<(String, Priority, Producer<T>)>,
    finish_within: Duration,
    undelivered: Undelivered<T>,
}

impl<T: Send + 'static> Default for Scheduler<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + 'static> Scheduler<T> {
    /// A scheduler with no producers yet.
    pub fn new() -> Self {
        let settings = Settings {
            order: Order::default(),
            backoff: Backoff::new(Duration::from_millis(10), Duration::from_secs(1)),
            patience: Duration::from_millis(1),
            on_change: None,
        };
        let (finish_within, undelivered) = (Duration::from_secs(4), Undelivered::new(None));
        Self { settings, producers: Vec::new(), finish_within, undelivered }
    }

    /// A scheduler that gives each of these named producers one share.
    pub fn fair(producers: impl IntoIterator<Item = (impl Into<String>, Producer<T>)>) -> Self {
        producers.into_iter().fold(Self::new(), |all, (name, one)| all.producer(name, 1, one))
    }

    /// Adds a producer under a name that no other has. A plain number is that many shares.
    pub fn producer(
        mut self,
        name: impl Into<String>,
        priority: impl Into<Priority>,
        producer: Producer<T>,
    ) -> Self {
        self.producers.push((name.into(), priority.into(), producer));
        self
    }

    /// How turns are dealt within a rank. The default is [`Order::Smooth`].
    pub fn order(mut self, order: Order) -> Self {
        self.settings.order = order;
        self
    }

    /// The waits after a polled producer is empty, and after any producer or the listener fails.
    /// The default doubles from 10 ms to 1 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.settings.backoff = backoff;
        self
    }

    /// How long a polled producer's call may keep its turn while others have items. The default is
    /// 1 ms. A producer that takes longer holds up nobody, and gets fewer turns than its shares.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Calls `on_change` when a producer's shares change, or it fails, comes or goes.
    pub fn on_change(mut self, on_change: impl FnMut(Change) + Send + 'static) -> Self {
        self.settings.on_change = Some(Box::new(on_change));
        self
    }

    /// How long a stopping actor waits for calls under way, and for its listener to take what is
    /// left. The default is 4 s.
    pub fn finish_within(mut self, limit: Duration) -> Self {
        self.finish_within = limit;
        self
    }

    /// Hands `keep` each item that the actor took and cannot deliver, and the reason. With or
    /// without this, such items are logged and counted.
    pub fn on_undelivered(mut self, keep: impl FnMut(T, &str) + Send + 'static) -> Self {
        self.undelivered = Undelivered::new(Some(Box::new(keep)));
        self
    }

    /// The scheduler as a plain stream, which runs in whatever task polls it. Polled and failing
    /// producers need that to be a tokio task.
    pub fn into_stream(self) -> Result<PriorityStream<T>, SchedulerError> {
        let (stream, checked) = Self::seat_all(self.settings, self.producers);
        checked.map(|()| stream).map_err(SchedulerError::Refused)
    }

    /// The scheduler as an actor that offers each item to `listener`, and takes the next when that
    /// is done. Items are cloned, so that one can be offered again.
    pub fn deliver_to(self, listener: impl Listener<T> + Clone + Send) -> Child<SchedulerHandle<T>>
    where
        T: Clone,
    {
        let outlet = actor::to_listener(listener, self.settings.backoff);
        self.into_child(outlet)
    }

    /// The scheduler as an actor that takes an item each time the stream asks for one.
    pub fn deliver_to_stream(self) -> Child<(SchedulerHandle<T>, Items<T>)> {
        let (outlet, items) = actor::to_stream(self.undelivered.clone());
        self.into_child(outlet).map_handle(|handle| (handle, items))
    }

    fn into_child(self, outlet: impl actor::Outlet<T>) -> Child<SchedulerHandle<T>> {
        let (stream, checked) = Self::seat_all(self.settings, self.producers);
        let child = actor::child(stream, outlet, self.undelivered, self.finish_within);
        checked.err().into_iter().fold(child, Child::refuse)
    }

    fn seat_all(
        settings: Settings,
        producers: Vec<(String, Priority, Producer<T>)>,
    ) -> (PriorityStream<T>, Result<(), String>) {
        let backoff = settings.backoff;
        let mut stream = PriorityStream::new(settings);
        let checked = producers
            .into_iter()
            .try_for_each(|(name, priority, producer)| {
                stream.seat(&name, priority, producer).map(drop)
            })
            .and_then(|()| stream.check_shares())
            .and_then(|()| backoff.check_pauses());
        (stream, checked)
    }
}
