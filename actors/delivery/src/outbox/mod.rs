//! Declaring an outbox, which is a small tree of actors.

mod actor;
mod backlog;
mod cutter;
mod dead;
mod error;
mod handle;
mod ids;
mod pace;
mod room;
mod route;
mod status;
mod tree;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Backoff, BoxError};
use callboard_store::{Store, StoreHandle};

pub use self::dead::{DeadLetter, Letters};
pub use self::error::{OutboxError, PushAllError, PushError};
pub use self::handle::{LaneHandle, MAX_ITEM_BYTES, OutboxHandle};
pub use self::status::{LaneState, LaneStatus, OutboxStatus};
use self::tree::{Home, Settings};
use crate::{Batching, Codec, Event, Json, Lane, Trim};

/// Stores items, batches them, and delivers each lane's batches in order, at least once.
///
/// Add it to a supervisor to get an [`OutboxHandle`]. A bad setting is refused when the tree starts.
#[must_use = "an outbox does nothing until it is added to a supervisor"]
pub struct Outbox<C = Json> {
    settings: Settings,
    codec: PhantomData<fn() -> C>,
}

impl Outbox {
    /// An outbox with a store of its own in the file at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self::new(Home::Own(Store::at(path)))
    }

    /// An outbox in a store that others share, which must come earlier in the tree.
    ///
    /// The backlog is filed under `name`, so keep it the same from one run to the next.
    /// [`Outbox::at`] uses the name `outbox`.
    pub fn on(store: &StoreHandle, name: impl Into<String>) -> Self {
        Self::new(Home::Shared(store.clone(), name.into()))
    }

    fn new(home: Home) -> Self {
        let settings = Settings {
            home,
            batching: Batching::default(),
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(30)),
            quota: None,
            sync_every: None,
            lanes: Vec::new(),
            catch_all: None,
            resolver: None,
            trim: None,
            in_flight: 512,
            remembered_ids: 100_000,
            on_event: None,
        };
        Self { settings, codec: PhantomData }
    }
}

impl<C: Codec> Outbox<C> {
    /// How items are encoded and joined. The default is [`Json`]. It cannot change while there is
    /// a backlog or a dead letter.
    pub fn codec<D: Codec>(self, _codec: D) -> Outbox<D> {
        Outbox { settings: self.settings, codec: PhantomData }
    }

    /// Where items without a tag go: a destination, or a [`Lane`] with settings of its own.
    pub fn deliver_to(self, lane: impl Into<Lane>) -> Self {
        self.lane("", lane)
    }

    /// Where the items pushed to [`tag`](OutboxHandle::lane) go.
    pub fn lane(mut self, tag: impl Into<String>, lane: impl Into<Lane>) -> Self {
        self.settings.lanes.push((tag.into(), lane.into()));
        self
    }

    /// Asks `resolver` for the settings of any other tag: at its first push, and at a start that
    /// finds its backlog. For `None` or an error, pushes are refused and the backlog is held.
    pub fn resolve_with(
        mut self,
        resolver: impl AsyncFn(String) -> Result<Option<Lane>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let resolver = Arc::new(resolver);
        self.settings.resolver = Some(Arc::new(move |tag| {
            let resolver = resolver.clone();
            Box::pin(async move { resolver(tag).await })
        }));
        self
    }

    /// Gives every tag that has no other settings a lane of its own with these. It never takes
    /// over a backlog that was stored for another destination.
    pub fn catch_all(mut self, lane: impl Into<Lane>) -> Self {
        self.settings.catch_all = Some(lane.into());
        self
    }

    /// When batches close, unless a lane says otherwise. Closed batches stay as they are.
    pub fn batch(mut self, batching: Batching) -> Self {
        self.settings.batching = batching;
        self
    }

    /// The waits between failed attempts, unless a lane says otherwise. The default doubles from
    /// 100 ms to 30 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.settings.backoff = backoff;
        self
    }

    /// The disk space at which pushes wait. With a store of its own, this is the
    /// [store's quota](Store::quota) on real blocks: 1 GiB by default, and at least 8 MiB. On a
    /// shared store it limits this outbox's rows, which by default may fill the store.
    pub fn quota(mut self, bytes: u64) -> Self {
        self.settings.quota = Some(bytes);
        self
    }

    /// Acknowledges pushes before they are synced. **A power cut can then lose those of the last
    /// `window`**; see [`Store::sync_every`], which is where to set it for a shared store.
    pub fn sync_every(mut self, window: Duration) -> Self {
        self.settings.sync_every = Some(window);
        self
    }

    /// Lets it drop the oldest batches. By default nothing is ever dropped.
    pub fn trim(mut self, trim: Trim) -> Self {
        self.settings.trim = Some(trim);
        self
    }

    /// The most attempts in flight, over all lanes. The default is 512. Lanes that are failing get
    /// at most half of them. With 1, lanes take turns strictly by their priority.
    pub fn in_flight(mut self, attempts: usize) -> Self {
        self.settings.in_flight = attempts;
        self
    }

    /// How many ids [`push_with_id`](LaneHandle::push_with_id) remembers, over all lanes and across
    /// restarts. The default is 100,000. Each takes 40 bytes, and all at most an eighth of the store.
    pub fn remember_ids(mut self, count: usize) -> Self {
        self.settings.remembered_ids = count;
        self
    }

    /// Calls `on_event` with each [`Event`]. It runs in the outbox's actor, so it must be quick.
    pub fn on_event(mut self, on_event: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.settings.on_event = Some(Arc::new(on_event));
        self
    }
}
