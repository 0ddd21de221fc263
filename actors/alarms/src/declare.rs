//! Declaring a holder of alarms, which is a small tree of actors.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{
    Backoff, Child, Declared, Handle, Listener, Restarts, Supervisor, declare,
};
use callboard_store::{Store, StoreHandle};
use jiff::SignedDuration;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::actor::caller::caller;
use crate::actor::{Driver, Kept, Request};
use crate::holder::DEFAULT_LIMIT;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::shelf::Shelf;
use crate::stored::{Codec, Stored};
use crate::{AlarmsHandle, AlarmsStatus, Fired, Holder};

const OWN_QUOTA: u64 = 8 << 30;

/// Holds alarms with payloads of type `T`, and hands each to a listener when it is due.
///
/// Finish it with [`deliver_to`](Self::deliver_to), and add that to a supervisor to get an
/// [`AlarmsHandle`]. A bad setting is refused when the tree starts.
#[must_use = "finish it with `deliver_to`, and add that to a supervisor"]
pub struct Alarms<T: Send + 'static> {
    home: Home<T>,
    settings: Settings,
    mailbox: (Handle<Request<T>>, Declared<Handle<Request<T>>>),
}

enum Home<T> {
    Memory,
    Own(Store, Codec<T>),
    Shared(StoreHandle, String, Codec<T>),
}

impl<T: Serialize + DeserializeOwned + Clone + Send + 'static> Alarms<T> {
    /// Alarms in a store of their own, in the file at `path`.
    ///
    /// Its quota is 8 GiB, which is room for over ten million small alarms. For another, make the
    /// store yourself and use [`Alarms::on`].
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self::new(Home::Own(Store::at(path).quota(OWN_QUOTA), Codec::new()), u64::MAX)
    }

    /// Alarms in a store that others share, which must come earlier in the tree.
    ///
    /// They are filed under `name`, so keep it the same from one run to the next. [`Alarms::at`]
    /// uses the name `alarms`.
    pub fn on(store: &StoreHandle, name: impl Into<String>) -> Self {
        Self::new(Home::Shared(store.clone(), name.into(), Codec::new()), u64::MAX)
    }
}

impl<T: Clone + Send + 'static> Alarms<T> {
    /// Alarms that survive panics and restarts, but not their system. The shutdown report says how
    /// many were dropped.
    pub fn in_memory() -> Self {
        Self::new(Home::Memory, DEFAULT_LIMIT)
    }

    fn new(home: Home<T>, limit: u64) -> Self {
        Self { home, settings: Settings::new(limit), mailbox: declare() }
    }

    /// The handle, ahead of time, for a listener that sets or cancels alarms itself.
    pub fn handle(&self) -> AlarmsHandle<T> {
        AlarmsHandle(self.mailbox.0.clone())
    }

    /// The waits between attempts at one alarm. The default doubles from 1 s to 5 min.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.settings.backoff = backoff;
        self
    }

    /// Refuses new alarms while this many are pending. The default is ten million in memory. On a
    /// store, only its quota limits them by default.
    pub fn limit(mut self, alarms: u64) -> Self {
        self.settings.limit = alarms;
        self
    }

    /// What to add to the wall clock's reading. With +3 s, an alarm fires 3 s sooner.
    pub fn offset(mut self, offset: SignedDuration) -> Self {
        self.settings.offset = offset;
        self
    }

    /// The most calls of the listener at once, from 1 to 4,096. The default is 64. While that many
    /// are running, due alarms wait. Retries may take half of them, rounded up.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.settings.concurrency = calls;
        self
    }

    /// How long a call of the listener may take before it is dropped and counts as failed. The
    /// default is 60 s, so raise it for a longer job.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = limit;
        self
    }

    /// How often the wall clock is read while alarms are waiting. The default is 1 s. After the
    /// clock steps forward or the machine resumes, an alarm can be this late.
    pub fn clock_check(mut self, period: Duration) -> Self {
        self.settings.clock_check = period;
        self
    }

    /// Names who takes the alarms, one to a call, and gives the child to add to a supervisor.
    ///
    /// Calls that overlap each get a clone of `listener`.
    pub fn deliver_to(
        self,
        listener: impl Listener<Fired<T>> + Clone + Send,
    ) -> Child<AlarmsHandle<T>> {
        self.build(listener, |mut alarms| alarms.swap_remove(0))
    }

    /// Like [`deliver_to`](Self::deliver_to), with up to `size` alarms to a call, from 1 to 65,536.
    ///
    /// A batch holds what is due, in time order, and never waits to fill. Its outcome counts for
    /// every alarm in it.
    pub fn deliver_batches_to(
        mut self,
        size: usize,
        listener: impl Listener<Vec<Fired<T>>> + Clone + Send,
    ) -> Child<AlarmsHandle<T>> {
        self.settings.batch_size = size;
        self.build(listener, |alarms| alarms)
    }

    fn build<W: 'static>(
        self,
        listener: impl Listener<W> + Clone + Send,
        wrap: fn(Vec<Fired<T>>) -> W,
    ) -> Child<AlarmsHandle<T>> {
        let Self { home, settings, mailbox: (handle, mailbox) } = self;
        // A failing disk must not take the application down with it.
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        let stored = match home {
            Home::Memory => None,
            Home::Own(store, codec) => Some((tree.child("store", store).keyspace("alarms"), codec)),
            Home::Shared(store, name, codec) => Some((store.keyspace(&name), codec)),
        };
        let holder = match stored {
            None => {
                let holder = Holder::new().backoff(settings.backoff).limit(settings.limit);
                Ok(driver(mailbox, Memory::new(holder), settings, listener, wrap))
            }
            Some((keyspace, codec)) => keyspace.map(|keyspace| {
                driver(mailbox, Stored::new(keyspace, codec, settings), settings, listener, wrap)
            }),
        };
        let added = holder.map(|holder| tree.child("holder", holder));
        let problem = settings.check().err().or(added.err().map(|error| error.to_string()));
        let child = Child::new(tree).map_handle(|_| AlarmsHandle(handle));
        problem.into_iter().fold(child, Child::refuse)
    }
}

fn driver<T: Send + 'static, W: 'static>(
    mailbox: Declared<Handle<Request<T>>>,
    shelf: impl Shelf<T>,
    settings: Settings,
    listener: impl Listener<W> + Clone + Send,
    wrap: fn(Vec<Fired<T>>) -> W,
) -> Child<Handle<Request<T>>> {
    let kept = Kept { shelf, offset: settings.offset, began: None, tally: AlarmsStatus::default() };
    let kept = Arc::new(Mutex::new(kept));
    Child::declared(mailbox, move || {
        let (kept, caller) = (kept.clone(), caller(listener.clone(), wrap));
        async move { Driver::new(kept.lock_owned().await, settings, caller) }
    })
}
