//! Batching in memory, for any listener.

mod actor;
mod handle;
mod routes;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Backoff, Child, IntoChild, Listener, Outcome, Restarts};
use callboard_store::queue::Closed;
use foldhash::HashMap;
use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;

use self::actor::{BatcherActor, FINISH_WITHIN};
pub use self::handle::{BatchError, BatcherHandle};
use self::routes::{Route, Shared};
use crate::batching::{OwnRule, Rules, own_rule};
use crate::{Batching, Cut};

/// Groups items into batches in memory, by tag, and gives each tag's batches to its listener.
///
/// **Nothing is stored:** a crash loses what it holds. Use an [`Outbox`](crate::Outbox) for items
/// that must survive. Add it to a supervisor to get a [`BatcherHandle`].
#[must_use = "a batcher does nothing until it is added to a supervisor"]
pub struct Batcher<T> {
    /// `None` is the catch-all.
    routes: Vec<(Option<String>, Batching, AnyListener<T>)>,
    own_rule: Option<OwnRule<T>>,
    size: Option<fn(&T) -> usize>,
    backoff: Backoff,
    on_undelivered: Option<OnUndelivered<T>>,
}

/// Makes a listener on the actor's thread.
type AnyListener<T> = Mutex<Box<dyn Fn() -> Box<dyn Receives<T>> + Send>>;
type OnUndelivered<T> = Box<dyn Fn(Batched<T>, &str) + Send + Sync>;

trait Receives<T> {
    fn receive(&mut self, batch: Batched<T>) -> LocalBoxFuture<'_, Outcome>;
}

impl<T: 'static, L: Listener<Batched<T>>> Receives<T> for L {
    fn receive(&mut self, batch: Batched<T>) -> LocalBoxFuture<'_, Outcome> {
        Box::pin(Listener::receive(self, batch))
    }
}

impl<T: Send + Sync + 'static> Default for Batcher<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + Sync + 'static> Batcher<T> {
    /// A batcher with no listeners yet.
    pub fn new() -> Self {
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
        Self { routes: Vec::new(), own_rule: None, size: None, backoff, on_undelivered: None }
    }

    /// How items without a tag are batched, and where they go.
    pub fn deliver_to(
        self,
        batching: Batching,
        listener: impl Listener<Batched<T>> + Clone + Send,
    ) -> Self {
        self.route("", batching, listener)
    }

    /// How the items of `tag` are batched, and where they go.
    pub fn route(
        self,
        tag: impl Into<String>,
        batching: Batching,
        listener: impl Listener<Batched<T>> + Clone + Send,
    ) -> Self {
        self.add(Some(tag.into()), batching, listener)
    }

    /// The same for every other tag, each of which gets batches of its own. Without this, an item
    /// with such a tag is refused.
    pub fn catch_all(
        self,
        batching: Batching,
        listener: impl Listener<Batched<T>> + Clone + Send,
    ) -> Self {
        self.add(None, batching, listener)
    }

    fn add(
        mut self,
        tag: Option<String>,
        batching: Batching,
        listener: impl Listener<Batched<T>> + Clone + Send,
    ) -> Self {
        self.routes.push((tag, batching, Mutex::new(Box::new(move || Box::new(listener.clone())))));
        self
    }

    /// How many bytes an item counts for. [`Batching::bytes`] needs this.
    pub fn size_by(mut self, size: fn(&T) -> usize) -> Self {
        self.size = Some(size);
        self
    }

    /// Also closes batches by a rule of your own. Every batch starts with a fresh clone of `rule`,
    /// so it can keep state.
    pub fn cut_with(mut self, rule: impl FnMut(&T) -> Cut + Clone + Send + Sync + 'static) -> Self {
        self.own_rule = Some(own_rule(rule));
        self
    }

    /// The waits before a batch is offered again. The default doubles from 100 ms to 30 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Hands `keep` each batch that was rejected, or left at a stop or a failure, and the reason.
    /// With or without this, such batches are logged and counted.
    pub fn on_undelivered(
        mut self,
        keep: impl Fn(Batched<T>, &str) + Send + Sync + 'static,
    ) -> Self {
        self.on_undelivered = Some(Box::new(keep));
        self
    }
}

impl<T: Send + Sync + 'static> IntoChild<Self> for Batcher<T> {
    type Handle = BatcherHandle<T>;

    fn into_child(self) -> Child<BatcherHandle<T>> {
        let Self { routes: declared, own_rule, size, backoff, on_undelivered } = self;
        let (mut checked, mut routes, mut places) =
            (backoff.check_pauses(), Vec::new(), HashMap::default());
        for (place, (tag, batching, listener)) in declared.into_iter().enumerate() {
            checked = checked.and(batching.check());
            if batching.names_bytes() && size.is_none() {
                checked = checked.and(Err("batching by bytes needs `size_by`".into()));
            }
            let name = tag.as_deref().map(Arc::<str>::from);
            routes.push(Route::new(
                name.clone(),
                Rules { batching, own: own_rule.clone() },
                listener,
            ));
            if places.insert(name, place).is_some() {
                checked = checked.and(Err(format!(
                    "the route {:?} is declared twice",
                    tag.unwrap_or("*".into())
                )));
            }
        }
        let catch_all = places.remove(&None);
        let places = places.into_iter().filter_map(|(tag, place)| Some((tag?, place))).collect();
        let shared = Arc::new(Shared { routes, places, catch_all, size, backoff, on_undelivered });
        let own = shared.clone();
        let child = Child::new(move || BatcherActor::new(own.clone()))
            .restarts(Restarts::forever())
            .stop_within(FINISH_WITHIN + Duration::from_secs(1))
            .map_handle(|actor| BatcherHandle::new(actor, shared));
        checked.err().into_iter().fold(child, Child::refuse)
    }
}

/// A [`Batcher`]'s batch, which derefs to its items. Cloning shares them.
pub struct Batched<T> {
    tag: Arc<str>,
    items: Arc<Vec<T>>,
    closed: Closed,
}

impl<T> Batched<T> {
    /// Its tag, which is empty for items that had none.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// What closed it.
    pub fn closed(&self) -> Closed {
        self.closed
    }
}

impl<T> Deref for Batched<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> Clone for Batched<T> {
    fn clone(&self) -> Self {
        Self { tag: self.tag.clone(), items: self.items.clone(), closed: self.closed }
    }
}

impl<T: fmt::Debug> fmt::Debug for Batched<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batched").field("tag", &self.tag).field("items", &self.items).finish()
    }
}
