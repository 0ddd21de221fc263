//! One process's place in a cluster.

mod door;
mod events;
mod handle;
mod heart;
mod herald;
mod membership;
mod record;
mod roster;
mod router;
mod shares;
mod singleton;

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use callboard_bundle::wire::{Forward, Remote};
use callboard_bundle::{Bundle, BundleHandle};
use callboard_runtime::{ActorHandle, Child, IntoChild, Placement, Restarts, Spawner, Supervisor};
use callboard_space::SpaceHandle;

pub use self::events::{Event, Events};
pub use self::handle::NodeHandle;
use self::heart::{Heart, Outlets};
use self::herald::Herald;
use self::record::Wishes;
pub use self::roster::{Member, Phase, Roster};
pub use self::singleton::Tenure;

const MOST_SINGLETONS: usize = 1024;

/// This process as a member of the cluster that shares a space. Add it to a supervisor after the space,
/// and before any container that uses its views.
///
/// Its subtree is `member`, `links`, `remote`, `bundle`, `peers`, `singletons` and `herald`, which start
/// in that order. A bad setting is refused at start.
#[must_use = "a node does nothing until it is added to a supervisor"]
pub struct Node {
    lease: Duration,
    address: SocketAddr,
    host: Option<String>,
    handle: NodeHandle,
    outlets: Outlets,
    bundle: Option<(BundleHandle, Child<()>)>,
    routers: Vec<Part>,
    singletons: Vec<Part>,
    singleton_services: Vec<String>,
    problem: Option<String>,
}

/// A child's name, and what makes it once the node's settings are final.
type Part = (String, Box<dyn FnOnce(&Wiring) -> Child<()> + Send>);

/// What a node's actors are given.
#[derive(Clone)]
struct Wiring {
    node: NodeHandle,
    lease: Duration,
    bundle: BundleHandle,
    links: Spawner,
}

impl Node {
    /// A node in the cluster that shares `space`. Its `name` is for people, and need not be unique.
    pub fn new(space: &SpaceHandle, name: impl Into<String>) -> Self {
        let outlets = Outlets::default();
        Self {
            lease: Duration::from_secs(10),
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            host: None,
            handle: NodeHandle::new(space, &outlets, Wishes::new(name.into())),
            outlets,
            bundle: None,
            routers: Vec::new(),
            singletons: Vec::new(),
            singleton_services: Vec::new(),
            problem: None,
        }
    }

    /// How long after its last heartbeat the node counts as dead. It beats five times in that, and stops
    /// its work if none gets through in three quarters of it. The default is 10 s. With a shorter one,
    /// work moves sooner, and a shorter stall costs a node its place.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Where other nodes call this one's services. The default is a free port of `127.0.0.1`, so give
    /// one that they can reach if they are on other machines.
    pub fn bind(self, address: impl Into<SocketAddr>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// The name or IP address at which other nodes reach that port, if not the one that it is bound to.
    pub fn advertise(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Whether it takes a share of the partitions. By default it does if it has been asked for its
    /// [`owned`](Self::owned) view or [serves](Self::serve) a bundle, since otherwise they would lie idle.
    pub fn owns_partitions(self, yes: bool) -> Self {
        self.handle.wishes.send_modify(|wishes| wishes.owns_partitions = Some(yes));
        self
    }

    /// The whole space, as [`NodeHandle::space`] gives it.
    pub fn space(&self) -> SpaceHandle {
        self.handle.space()
    }

    /// The node's own partitions, as [`NodeHandle::owned`] gives them.
    pub fn owned(&self) -> SpaceHandle {
        self.handle.owned()
    }

    /// The handle that adding it will give, for actors that are declared before then.
    pub fn handle(&self) -> NodeHandle {
        self.handle.clone()
    }

    /// Supervises `bundle`, and lets the other nodes call its exposed services.
    pub fn serve(&mut self, bundle: Bundle) -> BundleHandle {
        if self.bundle.is_some() {
            self.problem.get_or_insert_with(|| "a node can serve only one bundle".into());
        }
        self.handle.want_partitions();
        let (handle, child) = apart(Child::new(bundle.intercept(router::fence(&self.outlets))));
        self.bundle.insert((handle, child)).0.clone()
    }

    /// A handle to the service called `name` on any node where it is healthy. They take turns.
    pub fn service<H: ActorHandle<Message: Forward>>(&mut self, name: &str) -> H {
        self.route(name, None)
    }

    /// A handle to the service called `name` on whichever node owns the partition of each message's
    /// `key`. Entries with that routing key are in the same partition.
    pub fn service_by_key<H: ActorHandle<Message: Forward>, K: Display>(
        &mut self,
        name: &str,
        key: impl Fn(&H::Message) -> K + Send + Sync + 'static,
    ) -> H {
        self.route(name, Some(Arc::new(move |message| key(message).to_string())))
    }

    /// Runs a child on one node at a time, among those that declare `name`. `make` gives it each time
    /// that this node takes over.
    pub fn singleton<K, C: IntoChild<K, Handle: Send + 'static>>(
        &mut self,
        name: &str,
        make: impl Fn(Tenure) -> C + Send + Sync + 'static,
    ) {
        self.singletons.push(singleton::part(name, make, None));
    }

    /// The same for a remote service, with a handle that reaches it from any node.
    pub fn singleton_service<K, C, H>(
        &mut self,
        name: &str,
        make: impl Fn(Tenure) -> C + Send + Sync + 'static,
    ) -> H
    where
        C: IntoChild<K, Handle = H>,
        H: ActorHandle<Message: Forward + Remote>,
    {
        self.singletons.push(singleton::part(name, make, Some(singleton::expose)));
        self.singleton_services.push(name.into());
        self.service(name)
    }

    fn route<H: ActorHandle<Message: Forward>>(
        &mut self,
        name: &str,
        key: Option<router::Key<H::Message>>,
    ) -> H {
        if let Err(problem) = check_name("a service", name) {
            self.problem.get_or_insert(problem);
        }
        let (handle, make) = router::declare(name, key);
        let copies = self.routers.iter().filter(|(other, _)| other.split(' ').next() == Some(name));
        let child = match copies.count() {
            0 => name.into(),
            earlier => format!("{name} {}", earlier + 1),
        };
        self.routers.push((child, make));
        H::from_raw(handle)
    }

    fn check(&self) -> Result<(), String> {
        let (Self { lease, singletons, .. }, name) =
            (self, self.handle.wishes.borrow().record.name.clone());
        self.problem.clone().map_or(Ok(()), Err)?;
        singletons.iter().try_for_each(|(name, _)| check_name("a singleton", name))?;
        let directory = self.bundle.as_ref().map(|(bundle, _)| bundle.directory());
        let is_taken = |name: &&String| {
            directory.as_ref().is_some_and(|services| services.get(name).is_some())
        };
        if let Some(name) = self.singleton_services.iter().find(is_taken) {
            Err(format!("{name:?} is the name of both a singleton and a service of the bundle"))
        } else if !(1..=255).contains(&name.len()) {
            Err(format!("a node's name must have 1 to 255 bytes, got {}", name.len()))
        } else if !(Duration::from_millis(100)..=Duration::from_secs(3600)).contains(lease) {
            Err(format!("a node's lease must be from 100ms to an hour, got {lease:?}"))
        } else if singletons.len() > MOST_SINGLETONS {
            Err(format!("a node may have at most {MOST_SINGLETONS} singletons"))
        } else {
            Ok(())
        }
    }
}

fn check_name(what: &str, name: &str) -> Result<(), String> {
    callboard_bundle::check_name(name).map_err(|problem| format!("for {what}, {problem}"))
}

fn apart<H>(child: Child<H>) -> (H, Child<()>) {
    let mut handle = None;
    let child = child.map_handle(|given| handle = Some(given));
    (handle.expect("it is mapped at once"), child)
}

fn subtree(parts: Vec<Part>, wiring: &Wiring) -> Supervisor {
    let mut tree = Supervisor::subtree();
    parts.into_iter().for_each(|(name, make)| tree.child(name, make(wiring)));
    tree
}

impl IntoChild<Self> for Node {
    type Handle = NodeHandle;

    fn into_child(self) -> Child<NodeHandle> {
        let problem = self.check().err();
        let Self { lease, handle, outlets, bundle, routers, singletons, .. } = self;
        let is_called = bundle.is_some() || !self.singleton_services.is_empty();
        let (bundle, services) = bundle.unwrap_or_else(|| apart(Child::new(Bundle::new())));

        let mut tree = Supervisor::subtree();
        let (space, heard) = (handle.space(), handle.wishes.subscribe());
        let heart = move || Heart::new(&space, lease, heard.clone(), outlets.clone());
        // On a thread of its own, so that no handler can hold a heartbeat up.
        let heart = Child::new(heart).placement(Placement::Own).restarts(Restarts::forever());
        tree.child("member", heart);
        let links = tree.child("links", Supervisor::subtree().restarts(Restarts::forever()));
        let wiring = Wiring { node: handle.clone(), lease, bundle, links };
        tree.child("remote", subtree(routers, &wiring));
        tree.child("bundle", services);
        let opened = is_called.then(|| door::open(&wiring.bundle, self.address, self.host));
        let problem = problem.or(opened.as_ref().and_then(|opened| opened.as_ref().err().cloned()));
        let door = opened
            .and_then(Result::ok)
            .map(|(endpoint, door)| (tree.child("peers", endpoint), door));
        tree.child("singletons", subtree(singletons, &wiring));
        tree.child("herald", move || Herald::new(wiring.clone(), door.clone()));
        problem.into_iter().fold(Child::new(tree), Child::refuse).map_handle(|_| handle)
    }
}
