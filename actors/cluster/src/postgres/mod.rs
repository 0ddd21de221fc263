//! The engine that keeps a space in PostgreSQL, for nodes on several machines.
//!
//! Every request is one statement, so a node that is paused or cut off holds no lock. The rules that
//! must be atomic are functions in the schema; templates become queries here.

mod actor;
mod address;
mod chores;
mod claims;
mod commits;
mod connection;
mod database;
mod finds;
mod hints;
mod hosts;
mod kinds;
mod lanes;
mod litter;
mod pace;
mod schema;
mod session_settings;
mod sessions;
mod space;
mod sql;
mod survey;
mod watchers;
mod writes;

use std::fmt;
use std::time::Duration;

use callboard_runtime::{Child, IntoChild, Placement, Restarts};
use callboard_space::SpaceHandle;
use callboard_space::engine::check_limits;

use self::actor::Engine;
use self::address::Address;
pub use self::writes::Statement;

const USUAL_PARTITIONS: u16 = 16;

/// A space in a PostgreSQL database. Add it to a supervisor to get a [`SpaceHandle`].
///
/// At start it makes or upgrades its schema, which is safe when many nodes start together.
#[must_use = "a space does nothing until it is added to a supervisor"]
pub struct Postgres {
    address: Result<Address, String>,
    settings: Settings,
}

#[derive(Clone, Copy)]
struct Settings {
    partitions: Option<u16>,
    capacity: Option<u64>,
    connections: usize,
    patience: Duration,
}

impl Postgres {
    /// The space at `url`, such as `postgres://app:secret@db.example.com/shop`. A bad one is refused at
    /// start. Beside the usual parameters it takes `schema`, whose default is `callboard`.
    ///
    /// Any host but this machine is reached by TLS, and its certificate is checked against the system's
    /// authorities, or only those in `sslrootcert`. Only `sslmode=disable` turns that off.
    pub fn at(url: impl AsRef<str>) -> Self {
        let patience = Duration::from_secs(5);
        let settings = Settings { partitions: None, capacity: None, connections: 8, patience };
        Self { address: Address::parse(url.as_ref()), settings }
    }

    /// How many partitions a new space has, from 1 to 1,024. The default is 16. A space that has
    /// another number already is refused.
    pub fn partitions(mut self, count: u16) -> Self {
        self.settings.partitions = Some(count);
        self
    }

    /// Makes writers wait once the entries take about `bytes`. The space keeps the last setting that
    /// any node started with, and begins with 16 GiB.
    pub fn capacity(mut self, bytes: u64) -> Self {
        self.settings.capacity = Some(bytes);
        self
    }

    /// The most connections for requests. The default is 8. It has up to three more, for heartbeats,
    /// notifications and upkeep.
    pub fn connections(mut self, most: usize) -> Self {
        self.settings.connections = most;
        self
    }

    /// How long into an outage requests wait for a connection. After that they fail at once, until
    /// there is one again. The default is 5 s.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }
}

impl Settings {
    fn check(&self) -> Result<(), String> {
        check_limits(self.capacity.unwrap_or(1), self.partitions.unwrap_or(USUAL_PARTITIONS))?;
        if !(1..=1024).contains(&self.connections) {
            return Err(format!("there must be 1 to 1024 connections, got {}", self.connections));
        }
        Ok(())
    }
}

impl IntoChild<Self> for Postgres {
    type Handle = SpaceHandle;

    fn into_child(self) -> Child<SpaceHandle> {
        let Self { address, settings } = self;
        let address = settings.check().and(address);
        let problem = address.as_ref().err().cloned();
        let open = move || {
            let address = address.clone();
            async move { Engine::open(address?, settings).await }
        };
        // Heartbeats go through it, so no other actor's handler may hold it up.
        let child = Child::new(open).placement(Placement::Own).restarts(Restarts::forever());
        let child = child.stop_within(settings.patience.saturating_add(Duration::from_secs(10)));
        problem.into_iter().fold(child, Child::refuse).map_handle(SpaceHandle::on_engine)
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Postgres").field(&self.address.as_ref().map(|at| &at.shown)).finish()
    }
}

/// Whole microseconds, up to some thousands of years, so that adding them to a time cannot overflow.
fn micros(time: Duration) -> i64 {
    time.as_nanos().div_ceil(1000).min(1 << 56) as i64
}
