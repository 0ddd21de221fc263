//! Declaring a bundle.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_runtime::{ActorHandle, Child, IntoChild, Placement, Restarts, Supervisor};
use tokio::sync::watch;

use crate::directory::{Exposure, check_name};
use crate::keeper::Keeper;
use crate::service::{Prepared, check_lifetime};
use crate::wire::Remote;
use crate::{BundleHandle, Directory, EventBus, Interceptor, IntoService};

/// Services under one root address. Add it to a supervisor to get a [`BundleHandle`].
///
/// Its subtree is `events`, `services`, `directory` and `feeders`, which start in that order.
#[must_use = "a bundle does nothing until it is added to a supervisor"]
pub struct Bundle {
    root: String,
    settings: Settings,
    settled: Arc<OnceLock<Settings>>,
    restarts: Restarts,
    services: Vec<Prepared>,
    tree: Supervisor,
    feeders: Supervisor,
    events: EventBus,
}

pub(crate) struct Settings {
    pub interceptors: Vec<Box<dyn Interceptor>>,
    pub placement: Placement,
    pub lifetime: Duration,
    pub sample_every: u64,
}

impl Default for Bundle {
    fn default() -> Self {
        Self::new()
    }
}

impl Bundle {
    /// A bundle with no services yet, under the root `/services`.
    pub fn new() -> Self {
        let mut tree = Supervisor::subtree();
        Self {
            root: "/services".into(),
            settings: Settings {
                interceptors: Vec::new(),
                placement: Placement::Shared,
                lifetime: Duration::from_secs(30),
                sample_every: 1000,
            },
            settled: Arc::default(),
            restarts: Restarts::default(),
            services: Vec::new(),
            events: tree.child("events", EventBus::child()),
            tree,
            feeders: Supervisor::subtree(),
        }
    }

    /// What every address begins with: `/`, or names with a `/` before each.
    pub fn root(self, root: impl Into<String>) -> Self {
        Self { root: root.into(), ..self }
    }

    /// Where services run unless they say otherwise. The default is the bundle's thread;
    /// [`Placement::Own`] gives each its own.
    pub fn placement(mut self, placement: Placement) -> Self {
        self.settings.placement = placement;
        self
    }

    /// Adds an interceptor for every service, those added later included.
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.settings.interceptors.push(Box::new(interceptor));
        self
    }

    /// How long a service may go without checking in before it counts as failing. It checks in
    /// between handlers, so this must be longer than the longest of those. The default is 30 s.
    pub fn health_lifetime(mut self, lifetime: Duration) -> Self {
        self.settings.lifetime = lifetime;
        self
    }

    /// Times each service's first call, and one in every `calls` after it. The default is 1,000.
    pub fn sample_every(mut self, calls: u64) -> Self {
        self.settings.sample_every = calls;
        self
    }

    /// How often and how soon each service is restarted, unless it has a setting of its own.
    pub fn restarts(self, restarts: Restarts) -> Self {
        Self { restarts, ..self }
    }

    /// Adds a service that only typed handles can reach, and gives its handle. Services start in
    /// the order they were added, and stop in reverse.
    pub fn add<K, S: IntoService<K>>(&mut self, name: &str, service: S) -> S::Handle {
        self.enrol(name, service, None)
    }

    /// Like [`add`](Self::add), for a service that can also be called by name, and so through an
    /// endpoint.
    pub fn expose<K, S>(&mut self, name: &str, service: S) -> S::Handle
    where
        S: IntoService<K, Handle: ActorHandle<Message: Remote>>,
    {
        self.enrol(name, service, Some(Exposure::of::<<S::Handle as ActorHandle>::Message>()))
    }

    /// Supervises something that [feeds](crate::feed()) the services. It starts after them, and is
    /// drained before them.
    pub fn feeder<K, C: IntoChild<K>>(&mut self, name: &str, feeder: C) -> C::Handle {
        self.feeders.child(name, feeder)
    }

    /// The bundle's event bus, to give to its services.
    pub fn events(&self) -> EventBus {
        self.events.clone()
    }

    fn enrol<K, S: IntoService<K>>(
        &mut self,
        name: &str,
        service: S,
        exposure: Option<Exposure>,
    ) -> S::Handle {
        let (handle, prepared) = service.into_service().prepare(name, exposure, &self.settled);
        self.services.push(prepared);
        handle
    }

    fn check(&self) -> Result<(), String> {
        let Self { root, settings, .. } = self;
        let names = root.strip_prefix('/').ok_or("it must start with '/'".to_owned());
        names
            .and_then(|names| names.split_terminator('/').try_for_each(check_name))
            .map_err(|problem| format!("the root {root:?} cannot be used: {problem}"))?;
        if settings.sample_every == 0 {
            return Err("one call in at least 1 must be timed, got 0".into());
        }
        check_lifetime(settings.lifetime)
    }
}

impl IntoChild<Bundle> for Bundle {
    type Handle = BundleHandle;

    fn into_child(self) -> Child<BundleHandle> {
        let checked = self.check();
        let Self { root, settings, settled, restarts, services, mut tree, feeders, events } = self;
        let mut directory = Directory::new(root.trim_end_matches('/').into());
        let mut children = Supervisor::subtree().restarts(restarts);
        let checked = checked.and_then(|()| {
            services.into_iter().try_for_each(|service| {
                let (entry, child) = service.finish(settings.placement)?;
                directory.insert(&entry)?;
                child.into_iter().for_each(|child| children.child(entry.name(), child));
                Ok(())
            })
        });
        settled.get_or_init(|| settings);
        let (publisher, directory) = watch::channel(Arc::new(directory));
        let keeper = Keeper::factory(publisher, tree.child("services", children), settled.clone());
        // On a thread of its own, so that it can tell when a service has blocked theirs.
        let keeper = tree.child("directory", Child::new(keeper).placement(Placement::Own));
        let feeders = tree.child("feeders", feeders);
        let child = checked.err().into_iter().fold(Child::new(tree), Child::refuse);
        child.map_handle(|_| BundleHandle { keeper, directory, settled, events, feeders })
    }
}
