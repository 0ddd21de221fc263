//! The engine that runs in this process, in memory or on a store.
//!
//! All entries are in memory, in a plain `Table` that is given the time. On a store, each change
//! also goes to a journal, which is read back at the next start.

mod actor;
mod export;
mod find;
mod index;
mod journal;
mod leases;
mod load;
mod roster;
mod stored;
mod table;
mod walk;
mod watchers;
mod writes;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Child, IntoChild, Restarts, Supervisor};
use callboard_store::{Store, StoreHandle};

use self::actor::{Engine, Kept};
use self::table::Limits;
use crate::SpaceHandle;
use crate::engine::check_limits;

/// A space in this process. Add it to a supervisor, before whatever uses it, to get a [`SpaceHandle`].
#[must_use = "a space does nothing until it is added to a supervisor"]
pub struct Space {
    home: Home,
    limits: Limits,
}

enum Home {
    Memory,
    Own(PathBuf),
    Shared(StoreHandle, String),
}

impl Space {
    /// A space whose entries outlive restarts of its actor, but not the process.
    pub fn in_memory() -> Self {
        Self::new(Home::Memory)
    }

    /// A durable space, with a store of its own in the file at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self::new(Home::Own(path.into()))
    }

    /// A durable space filed under `name`, in a store that must come earlier in the tree.
    pub fn on(store: &StoreHandle, name: impl Into<String>) -> Self {
        Self::new(Home::Shared(store.clone(), name.into()))
    }

    fn new(home: Home) -> Self {
        Self { home, limits: Limits { bytes: 512 << 20, partitions: 16 } }
    }

    /// Makes writers wait once the entries take about `bytes` of memory, which holds them all. The
    /// default is 512 MiB. An entry counts for its size, its keys and indexed fields, and 400 bytes.
    pub fn capacity(mut self, bytes: u64) -> Self {
        self.limits.bytes = bytes;
        self
    }

    /// How many partitions the routing keys are spread over, from 1 to 1,024. The default is 16.
    pub fn partitions(mut self, count: u16) -> Self {
        self.limits.partitions = count;
        self
    }
}

impl IntoChild<Self> for Space {
    type Handle = SpaceHandle;

    fn into_child(self) -> Child<SpaceHandle> {
        let Self { home, limits } = self;
        let mut problem = check_limits(limits.bytes, limits.partitions).err();
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        let keyspace = match home {
            Home::Memory => None,
            Home::Own(path) => {
                // The journal holds up to three times what the entries take.
                let quota = limits.bytes.saturating_mul(4).max(64 << 20);
                Some(tree.child("store", Store::at(path).quota(quota)).keyspace("space"))
            }
            Home::Shared(store, name) => Some(store.keyspace(&name)),
        };
        let keyspace = keyspace.transpose().inspect_err(|error| problem = Some(error.to_string()));
        let kept = Arc::<Kept>::default();
        let load = move || {
            let (keyspace, kept) = (keyspace.clone(), kept.clone());
            async move { Engine::load(keyspace?, limits, kept).await }
        };
        let engine =
            tree.child("engine", Child::new(load).start_within(Duration::from_secs(60 * 60)));
        problem
            .into_iter()
            .fold(Child::new(tree).map_handle(|_| SpaceHandle::on_engine(engine)), Child::refuse)
    }
}
