//! Declaring an outbox, which is a small tree of actors.

mod actor;
mod error;
mod handle;
mod lane;
mod pushes;
mod window;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use callboard_runtime::{Backoff, Child, Restarts, Supervisor};
use callboard_store::{Store, StoreHandle};

use self::actor::{OutboxActor, Parts};
pub use self::error::{OutboxError, PushAllError, PushError};
pub use self::handle::{MAX_ITEM_BYTES, OutboxHandle, OutboxStatus};
use crate::batch::Framing;
use crate::batcher::Batcher;
use crate::courier::Courier;
use crate::{Batching, Codec, Destination, Json};

/// Stores items, batches them, and delivers the batches in order, at least once.
///
/// Finish it with [`deliver_to`](Self::deliver_to), and add that to a supervisor to get an
/// [`OutboxHandle`]. A bad setting is refused when the tree starts.
#[must_use = "finish it with `deliver_to`, and add that to a supervisor"]
pub struct Outbox<C = Json> {
    settings: Settings,
    codec: PhantomData<fn() -> C>,
}

struct Settings {
    home: Home,
    batching: Batching,
    backoff: Backoff,
    quota: u64,
}

enum Home {
    Own(Store),
    Shared(StoreHandle, String),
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
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
        let settings = Settings { home, batching: Batching::default(), backoff, quota: 1 << 30 };
        Self { settings, codec: PhantomData }
    }
}

impl<C: Codec> Outbox<C> {
    /// How items are encoded and joined. The default is [`Json`]. It cannot change while there is
    /// a backlog.
    pub fn codec<D: Codec>(self, _codec: D) -> Outbox<D> {
        Outbox { settings: self.settings, codec: PhantomData }
    }

    /// When batches close. A change applies only to items that are pushed afterwards.
    pub fn batch(mut self, batching: Batching) -> Self {
        self.settings.batching = batching;
        self
    }

    /// The waits between attempts at one batch. The default doubles from 100 ms to 30 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.settings.backoff = backoff;
        self
    }

    /// Makes pushes wait once the backlog, as compressed, takes `bytes`. The default is 1 GiB.
    /// The last write admitted can pass it by up to 16 MiB.
    pub fn quota(mut self, bytes: u64) -> Self {
        self.settings.quota = bytes;
        self
    }

    /// Names where batches go, and gives the child to add to a supervisor.
    pub fn deliver_to(self, destination: impl Destination) -> Child<OutboxHandle<C>> {
        let mut problem = self.settings.check().err();
        let Settings { home, batching, backoff, quota } = self.settings;
        // A full disk or a panicking listener must not take the application down with it.
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        let (store, name) = match home {
            Home::Own(store) => (tree.child("store", store), "outbox".into()),
            Home::Shared(store, name) => (store, name),
        };
        let keyspace = store.keyspace(&name).inspect_err(|error| problem = Some(error.to_string()));
        // Each actor comes after those that it calls, so that a stop drains from the outbox onward.
        let batcher = tree.child("batcher", move || Batcher::new(batching));
        let courier = tree.child("courier", move || {
            destination.open().map(|listener| Courier::new(listener, backoff))
        });
        let parts = Parts { batcher, courier, framing: Framing::of::<C>(), quota };
        let outbox = tree.child("outbox", move || {
            let (keyspace, parts) = (keyspace.clone(), parts.clone());
            async { OutboxActor::load(keyspace?, parts).await }
        });
        let child = Child::new(tree).map_handle(|_| OutboxHandle::new(outbox));
        problem.into_iter().fold(child, Child::refuse)
    }
}

impl Settings {
    fn check(&self) -> Result<(), String> {
        self.batching.check()?;
        self.backoff.check_pauses()?;
        if self.quota == 0 {
            return Err("the quota must be at least 1 byte, got 0".into());
        }
        Ok(())
    }
}
