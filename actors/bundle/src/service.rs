//! Describing one service of a bundle.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_runtime::{
    Actor, ActorHandle, AnyMessage, Child, Factory, Handle, Placement, QueueEvent, Supervisor,
};

use crate::bundle::Settings;
use crate::consumer::{Consuming, RawCall};
use crate::directory::{Entry, Exposure};
use crate::router::{Common, Router, Sharding};
use crate::{Interceptor, stats::Stats};

const MOST_WORKERS: usize = 65_536;

type OnQueue = Arc<dyn Fn(QueueEvent) + Send + Sync>;
type HandleOf<F, K> = <<F as Factory<K>>::Actor as Actor>::Handle;

/// A service with settings of its own. A factory alone is one with the defaults.
#[must_use = "a service does nothing until it is added to a bundle"]
pub struct Service<H: ActorHandle> {
    source: Source<H>,
    sharding: Option<Sharding<H::Message>>,
    aliases: Vec<Arc<str>>,
    interceptors: Vec<Box<dyn Interceptor>>,
    on_queue: Vec<OnQueue>,
    adjustments: Vec<Adjustment<H>>,
    placement: Option<Placement>,
    lifetime: Option<Duration>,
}

type Adjustment<H> = Box<dyn Fn(Child<H>) -> Child<H> + Send>;
type Build<H> = Box<dyn FnOnce(Vec<OnQueue>) -> Child<H> + Send>;

enum Source<H> {
    Running(H),
    One(Build<H>),
    Pool { asked: usize, workers: Vec<Build<H>> },
}

/// What a bundle takes as a service: a factory, or a [`Service`]. `Kind` is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a service of a bundle",
    label = "expected a factory or a `Service`",
    note = "pass a closure such as `|| Stock::new()`, or `Service::running(handle)`"
)]
pub trait IntoService<Kind> {
    /// What adding it gives back.
    type Handle: ActorHandle<Message: AnyMessage>;

    /// Describes the service.
    fn into_service(self) -> Service<Self::Handle>;
}

impl<H: ActorHandle<Message: AnyMessage>> IntoService<()> for Service<H> {
    type Handle = H;

    fn into_service(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<K, F: Factory<K, Actor: Actor<Message: AnyMessage>>> IntoService<(K,)> for F {
    type Handle = HandleOf<F, K>;

    fn into_service(self) -> Service<Self::Handle> {
        Service::new(self)
    }
}

fn build<K, F: Factory<K>>(factory: F) -> Build<HandleOf<F, K>> {
    Box::new(|on_queue| match on_queue.is_empty() {
        true => Child::new(factory),
        false => Child::watched(factory, move |event| on_queue.iter().for_each(|tell| tell(event))),
    })
}

impl Service<Handle<RawCall>> {
    /// A service that takes calls of any method as they come, with their arguments in JSON.
    /// `consume` is cloned at each start.
    pub fn consumer(consume: impl AsyncFnMut(RawCall) + Clone + Send + 'static) -> Self {
        Self::new(move || Consuming(consume.clone()))
    }
}

impl<H: ActorHandle<Message: AnyMessage>> Service<H> {
    /// One actor, which `factory` builds at each start.
    pub fn new<K>(factory: impl Factory<K, Actor: Actor<Handle = H>>) -> Self {
        Self::from(Source::One(build(factory)))
    }

    /// An actor that is supervised elsewhere, or a remote service. The bundle never stops it.
    pub fn running(handle: H) -> Self {
        Self::from(Source::Running(handle))
    }

    /// `workers` actors, which take calls in turn. They are spread over the system's threads.
    pub fn pool<K>(
        workers: usize,
        factory: impl Factory<K, Actor: Actor<Handle = H>> + Clone,
    ) -> Self {
        let builds = (0..workers.clamp(1, MOST_WORKERS)).map(|_| build(factory.clone()));
        Self::from(Source::Pool { asked: workers, workers: builds.collect() })
    }

    /// A pool in which all messages with the same `key` go to one worker, in order.
    pub fn sharded<K, Key: Hash>(
        workers: usize,
        factory: impl Factory<K, Actor: Actor<Handle = H>> + Clone,
        key: impl Fn(&H::Message) -> Key + Send + Sync + 'static,
    ) -> Self {
        let hash = move |message: &H::Message| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one(key(message))
        };
        Self { sharding: Some(Box::new(hash)), ..Self::pool(workers, factory) }
    }

    fn from(source: Source<H>) -> Self {
        let (aliases, interceptors, on_queue, adjustments) = Default::default();
        let (sharding, placement, lifetime) = (None, None, None);
        Self { source, sharding, aliases, interceptors, on_queue, adjustments, placement, lifetime }
    }

    /// Gives it a further name.
    pub fn alias(mut self, alias: &str) -> Self {
        self.aliases.push(alias.into());
        self
    }

    /// Adds an interceptor for this service alone.
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptors.push(Box::new(interceptor));
        self
    }

    /// Adds a queue callback, which runs on the service's thread, or on each worker's.
    pub fn on_queue(mut self, callback: impl Fn(QueueEvent) + Send + Sync + 'static) -> Self {
        self.on_queue.push(Arc::new(callback));
        self
    }

    /// Which thread it runs on, or each worker does.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement: Some(placement), ..self }
    }

    /// How long it may go without checking in. The default is the bundle's.
    pub fn health_lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Changes any other setting of its actor, or of each worker: `.child(|c| c.capacity(64))`.
    pub fn child(mut self, adjust: impl Fn(Child<H>) -> Child<H> + Send + 'static) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    pub(crate) fn prepare(
        self,
        name: &str,
        exposure: Option<Exposure>,
        bundle: &Arc<OnceLock<Settings>>,
    ) -> (H, Prepared) {
        let problem = self.check().err().map(|problem| format!("the service {name:?}: {problem}"));
        let Self { source, sharding, aliases, interceptors, lifetime, mut placement, .. } = self;
        let mut targets = Vec::new();
        let mut make = |build: Build<H>| {
            let child = build(self.on_queue.clone());
            let child = self.adjustments.iter().fold(child, |child, adjust| adjust(child));
            child.map_handle(|handle| targets.push(handle.raw().clone()))
        };
        let child = match source {
            Source::Running(handle) => {
                targets.push(handle.raw().clone());
                None
            }
            Source::One(build) => Some(make(build)),
            Source::Pool { workers, .. } => {
                let mut pool = Supervisor::subtree();
                let each = placement.replace(Placement::Shared).unwrap_or(Placement::Spread);
                for (number, build) in workers.into_iter().enumerate() {
                    pool.child(number.to_string(), make(build).placement(each));
                }
                Some(Child::new(pool).map_handle(drop))
            }
        };
        let actors = targets.iter().flat_map(Handle::actors).collect();
        let (name, bundle, stats) = (name.into(), bundle.clone(), Stats::default());
        let common = Arc::new(Common { name, bundle, interceptors, actors, stats });
        let front = Handle::routed(targets, Router { common: common.clone(), sharding });
        let (handle, named) =
            (Box::new(front.clone()), child.as_ref().map(|_| common.name.to_string()));
        let entry = Entry { common, aliases, handle, exposure, lifetime, child: named };
        (H::from_raw(front), Prepared { entry, child, placement, problem })
    }

    fn check(&self) -> Result<(), String> {
        let has_settings =
            self.placement.is_some() || !self.on_queue.is_empty() || !self.adjustments.is_empty();
        match self.source {
            Source::Pool { asked, .. } if !(1..=MOST_WORKERS).contains(&asked) => {
                Err(format!("a pool must have 1 to {MOST_WORKERS} workers, got {asked}"))
            }
            Source::Running(_) if has_settings => {
                Err("a running actor cannot be given a thread, queue callbacks or settings".into())
            }
            _ => self.lifetime.map_or(Ok(()), check_lifetime),
        }
    }
}

pub(crate) fn check_lifetime(lifetime: Duration) -> Result<(), String> {
    if lifetime < Duration::from_millis(4) {
        return Err(format!("the health lifetime must be at least 4ms, got {lifetime:?}"));
    }
    Ok(())
}

/// A service with its type erased, ready to join a bundle.
pub struct Prepared {
    pub(crate) entry: Entry,
    child: Option<Child<()>>,
    placement: Option<Placement>,
    problem: Option<String>,
}

impl Prepared {
    pub(crate) fn finish(
        self,
        usual: Placement,
    ) -> Result<(Arc<Entry>, Option<Child<()>>), String> {
        let child = self.child.map(|child| match self.placement.unwrap_or(usual) {
            // Left alone, since an adjustment may have placed it.
            Placement::Shared if self.placement.is_none() => child,
            placement => child.placement(placement),
        });
        self.problem.map_or(Ok((Arc::new(self.entry), child)), Err)
    }
}
