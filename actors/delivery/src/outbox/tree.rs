//! From an outbox's settings to its actors.

use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Backoff, Child, IntoChild, Restarts, Supervisor};
use callboard_store::{Store, StoreHandle};
use parking_lot::Mutex;

use super::actor::{OnEvent, OutboxActor, Parts};
use super::cutter::Cutter;
use super::route::{Defaults, Orders, Resolver, Route};
use super::{Outbox, OutboxHandle};
use crate::batch::Framing;
use crate::courier::Courier;
use crate::{Batching, Codec, Lane, Origin, Trim};

const MOST_IN_FLIGHT: usize = 16_384;
const MOST_IDS: usize = 10_000_000;

pub(super) struct Settings {
    pub home: Home,
    pub batching: Batching,
    pub backoff: Backoff,
    pub quota: Option<u64>,
    pub sync_every: Option<Duration>,
    pub lanes: Vec<(String, Lane)>,
    pub catch_all: Option<Lane>,
    pub resolver: Option<Resolver>,
    pub trim: Option<Trim>,
    pub in_flight: usize,
    pub remembered_ids: usize,
    pub on_event: Option<OnEvent>,
}

pub(super) enum Home {
    Own(Store),
    Shared(StoreHandle, String),
}

impl<C: Codec> IntoChild<Self> for Outbox<C> {
    type Handle = OutboxHandle<C>;

    fn into_child(self) -> Child<OutboxHandle<C>> {
        let mut settings = self.settings;
        let Settings { batching, backoff, mut quota, trim, in_flight, remembered_ids, .. } =
            settings;
        let defaults = Defaults { batching, backoff, framing: Framing::of::<C>() };
        let routed = settings.check().and_then(|()| settings.routes(defaults));
        let mut problem = routed.as_ref().err().cloned();
        let (orders, catch_all) = routed.unwrap_or_default();

        // A full disk or a panicking rule must not take the application down with it.
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        let (store, name) = match settings.home {
            Home::Own(store) => {
                let store = quota.take().into_iter().fold(store, Store::quota);
                let store = settings.sync_every.into_iter().fold(store, Store::sync_every);
                (tree.child("store", store), "outbox".into())
            }
            Home::Shared(store, name) => (store, name),
        };
        let keyspace = store.keyspace(&name).inspect_err(|error| problem = Some(error.to_string()));
        // Each actor comes after those that it calls, so that a stop drains from the outbox onward.
        let cutter = tree.child("batcher", Cutter::default);
        let declared = orders.routes.values().chain(&catch_all);
        let declared: Vec<_> = declared.map(|route| route.lane.destination.clone()).collect();
        let courier = tree.child("courier", move || Courier::new(&declared));
        let parts = Parts {
            cutter,
            courier,
            defaults,
            orders: Arc::new(Mutex::new(orders)),
            catch_all,
            resolver: settings.resolver,
            quota,
            trim,
            in_flight,
            remembered_ids,
            on_event: settings.on_event,
        };
        let load = move || {
            let (keyspace, parts) = (keyspace.clone(), parts.clone());
            async { OutboxActor::load(keyspace?, parts).await }
        };
        // After damage, loading reads the whole backlog.
        let outbox =
            tree.child("outbox", Child::new(load).start_within(Duration::from_secs(60 * 60)));
        let child = Child::new(tree).map_handle(|_| OutboxHandle::new(outbox));
        problem.into_iter().fold(child, Child::refuse)
    }
}

impl Settings {
    fn check(&self) -> Result<(), String> {
        self.batching.check()?;
        self.backoff.check_pauses()?;
        self.trim.iter().try_for_each(Trim::check)?;
        let Self { in_flight, remembered_ids, .. } = *self;
        Err(if self.quota == Some(0) {
            "the quota must be at least 1 byte, got 0".into()
        } else if !(1..=MOST_IN_FLIGHT).contains(&in_flight) {
            format!("the attempts in flight must be from 1 to {MOST_IN_FLIGHT}, got {in_flight}")
        } else if !(1..=MOST_IDS).contains(&remembered_ids) {
            format!("the ids to remember must be from 1 to {MOST_IDS}, got {remembered_ids}")
        } else if self.sync_every.is_some() && matches!(self.home, Home::Shared(..)) {
            "sync_every is a setting of the store, which this outbox shares; set it there".into()
        } else {
            return Ok(());
        })
    }

    /// The declared lanes, and the catch-all.
    fn routes(&mut self, defaults: Defaults) -> Result<(Orders, Option<Arc<Route>>), String> {
        let mut orders = Orders::default();
        for (tag, lane) in self.lanes.drain(..) {
            let route = defaults.route(Some(&tag), lane, Origin::Declared)?;
            if orders.routes.insert(tag.as_str().into(), route).is_some() {
                return Err(format!("the lane {tag:?} is declared twice"));
            }
        }
        let catch_all =
            self.catch_all.take().map(|lane| defaults.route(None, lane, Origin::Declared));
        Ok((orders, catch_all.transpose()?))
    }
}
