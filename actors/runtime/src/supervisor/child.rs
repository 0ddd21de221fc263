//! The description of a child: what it is, and how it is to be run.

use std::sync::Arc;
use std::time::Duration;

use super::{Factory, Restart, Restarts, Spawner, Supervisor};
use crate::cell::{Blueprint, Body, Conduct, Limits};
use crate::mailbox::Inbox;
use crate::member::Member;
use crate::queue_event::{QueueEvent, Watcher};
use crate::system::Shared;
use crate::{Actor, ActorHandle, ExitReason, Failure, Handle, Placement};

const START_WITHIN: Duration = Duration::from_secs(60);
const STOP_WITHIN: Duration = Duration::from_secs(5);

/// Anything that a supervisor can take as a child: a [`Factory`], a [`Supervisor`], a component,
/// or a [`Child`] with settings. `Kind` only tells these apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a child of a supervisor",
    label = "expected a factory, a `Supervisor`, a `Child` or a component",
    note = "pass a closure such as `|| Stock::new()`, so that a restart can build a fresh value",
    note = "what it returns needs `#[service]` on an impl block, or an `impl Actor`"
)]
pub trait IntoChild<Kind> {
    /// What adding the child gives back.
    type Handle;

    /// Describes the child.
    fn into_child(self) -> Child<Self::Handle>;
}

/// A child with settings of its own. A bad one is refused at start, with the child's path.
///
/// ```
/// # use callboard_runtime::{Child, Placement, Restart, Supervisor, service};
/// # #[derive(Default)] struct Resizer;
/// # #[service(crate = callboard_runtime)] impl Resizer { pub fn resize(&self) {} }
/// # let mut app = Supervisor::new("app");
/// let resizer = Child::new(Resizer::default).capacity(16).placement(Placement::Own);
/// let resizer = app.child("resizer", resizer.restart(Restart::Transient));
/// ```
#[must_use = "a child does nothing until it is added to a supervisor"]
pub struct Child<H> {
    pub(super) handle: H,
    pub(super) node: Node,
}

pub(crate) struct Node {
    pub member: Arc<dyn Member>,
    pub kind: Kind,
    pub settings: Settings,
    problem: Option<String>,
}

pub(crate) enum Kind {
    Actor(Box<dyn Body>),
    Supervisor(Box<Supervisor>),
}

#[derive(Default)]
pub(crate) struct Settings {
    pub restart: Option<Restart>,
    pub restarts: Option<Box<Restarts>>,
    pub placement: Placement,
    pub start_within: Option<Duration>,
    pub stop_within: Option<Duration>,
}

/// The mailbox of an actor whose handle was made ahead with [`declare`].
#[must_use = "pass it to `Child::declared`, or its handle is closed"]
pub struct Declared<H: ActorHandle>(pub(crate) Inbox<H::Message>);

/// Makes a handle before its actor, so that actors can refer to each other.
///
/// ```
/// # use callboard_runtime::{Child, Supervisor, declare, service};
/// struct Ping(PongHandle);
/// struct Pong(PingHandle);
/// # #[service(crate = callboard_runtime)] impl Ping { pub fn ping(&self) {} }
/// # #[service(crate = callboard_runtime)] impl Pong { pub fn pong(&self) {} }
///
/// let mut app = Supervisor::new("app");
/// let (pong, pong_later) = declare::<PongHandle>();
/// let ping = app.child("ping", move || Ping(pong.clone()));
/// app.child("pong", Child::declared(pong_later, move || Pong(ping.clone())));
/// ```
pub fn declare<H: ActorHandle>() -> (H, Declared<H>) {
    let inbox = Inbox::new();
    (H::from_raw(Handle::new(inbox.mailbox.clone())), Declared(inbox))
}

impl<H: ActorHandle> Child<H> {
    /// The actor behind a handle that was made with [`declare`].
    pub fn declared<K, F>(declared: Declared<H>, factory: F) -> Self
    where
        F: Factory<K>,
        F::Actor: Actor<Message = H::Message>,
    {
        Self::of_actor(declared, factory, ())
    }

    /// An actor whose queue `watcher` follows. It runs on the actor's thread, between handlers, and
    /// outlives restarts. A panic in it is the actor's failure.
    pub fn watched<K, F>(factory: F, watcher: impl FnMut(QueueEvent) + Send + 'static) -> Self
    where
        F: Factory<K>,
        F::Actor: Actor<Message = H::Message, Handle = H>,
    {
        let watcher: Box<dyn FnMut(QueueEvent) + Send> = Box::new(watcher);
        Self::of_actor(Declared(Inbox::new()), factory, watcher)
    }

    fn of_actor<K, F>(Declared(inbox): Declared<H>, mut factory: F, watcher: impl Watcher) -> Self
    where
        F: Factory<K>,
        F::Actor: Actor<Message = H::Message>,
    {
        let handle = H::from_raw(Handle::new(inbox.mailbox.clone()));
        let member = inbox.mailbox.clone();
        member.vitals.state.lock().actor_type = Some(std::any::type_name::<F::Actor>);
        let limits = Limits { batch_size: 1024, background: 65_536, stop_within: STOP_WITHIN };
        let conduct = Conduct { limits, watcher };
        let body = Blueprint::new(inbox, Box::new(move || factory.build()), conduct);
        let settings = Settings {
            start_within: Some(START_WITHIN),
            stop_within: Some(STOP_WITHIN),
            ..Settings::default()
        };
        Self {
            handle,
            node: Node { member, kind: Kind::Actor(Box::new(body)), settings, problem: None },
        }
    }

    /// How many messages may wait in the mailbox. The default is 1,024.
    pub fn capacity(self, capacity: usize) -> Self {
        self.node.member.set_capacity(capacity);
        self.at_least_one("mailbox capacity", capacity, |_| {})
    }

    /// The most messages in one batch, as the batch hooks count them. The default is 1,024.
    pub fn batch_size(self, size: usize) -> Self {
        self.at_least_one("batch size", size, |limits| limits.batch_size = size)
    }

    /// How many background jobs, timers and streams the actor may own before it takes no more
    /// messages until one ends. The default is 65,536.
    pub fn background_limit(self, limit: usize) -> Self {
        self.at_least_one("the background limit", limit, |limits| limits.background = limit)
    }

    fn at_least_one(mut self, name: &str, value: usize, set: impl FnOnce(&mut Limits)) -> Self {
        let Kind::Actor(body) = &mut self.node.kind else {
            return self.refuse(format!("{name} is a setting of an actor, and this is a subtree"));
        };
        set(body.limits());
        if value == 0 { self.refuse(format!("{name} must be at least 1, got 0")) } else { self }
    }
}

impl<H> Child<H> {
    /// Starts from the defaults for `child`.
    pub fn new<K>(child: impl IntoChild<K, Handle = H>) -> Self {
        child.into_child()
    }

    /// Which exits it is restarted after.
    pub fn restart(mut self, restart: Restart) -> Self {
        self.node.settings.restart = Some(restart);
        self
    }

    /// How often and how soon it is restarted. The default is its supervisor's setting.
    pub fn restarts(mut self, restarts: Restarts) -> Self {
        self.node.settings.restarts = Some(Box::new(restarts));
        self
    }

    /// Which thread it runs on. The default is its supervisor's.
    pub fn placement(mut self, placement: Placement) -> Self {
        self.node.settings.placement = placement;
        self
    }

    /// How long its factory and `started` hook may take. The default is 60 s for an actor; a
    /// supervisor has only its children's limits.
    pub fn start_within(mut self, limit: Duration) -> Self {
        self.node.settings.start_within = Some(limit);
        self
    }

    /// How long it may take to drain and stop before it is cut off, losing what is still queued.
    /// The default is 5 s for an actor; a supervisor has only its children's limits.
    pub fn stop_within(mut self, limit: Duration) -> Self {
        self.node.settings.stop_within = Some(limit);
        if let Kind::Actor(body) = &mut self.node.kind {
            body.limits().stop_within = limit;
        }
        self
    }

    /// Replaces what adding this child gives back. A component uses this to hide its subtree.
    pub fn map_handle<T>(self, map: impl FnOnce(H) -> T) -> Child<T> {
        Child { handle: map(self.handle), node: self.node }
    }

    /// Makes the start fail with `problem`, before any actor runs. A component uses this for a bad
    /// setting.
    pub fn refuse(mut self, problem: impl Into<String>) -> Self {
        self.node.problem.get_or_insert_with(|| problem.into());
        self
    }
}

pub enum AsIs {}

impl<H> IntoChild<AsIs> for Child<H> {
    type Handle = H;

    fn into_child(self) -> Self {
        self
    }
}

impl IntoChild<AsIs> for Supervisor {
    type Handle = Spawner;

    fn into_child(self) -> Child<Spawner> {
        let (handle, member) = (self.spawner(), self.branch.clone());
        let kind = Kind::Supervisor(Box::new(self));
        Child { handle, node: Node { member, kind, settings: Settings::default(), problem: None } }
    }
}

#[diagnostic::do_not_recommend]
impl<K, F: Factory<K>> IntoChild<(K,)> for F {
    type Handle = <F::Actor as Actor>::Handle;

    fn into_child(self) -> Child<Self::Handle> {
        Child::declared(Declared(Inbox::new()), self)
    }
}

impl Node {
    /// Gives the node and all under it their paths, and checks their settings.
    pub fn place(
        &self,
        parent: &str,
        name: &str,
        system: &Arc<Shared>,
    ) -> Result<Arc<str>, Failure> {
        let path: Arc<str> = [parent, "/", name].concat().into();
        self.member.vitals().place(path.clone(), system.clone());
        self.check(name).map_err(|problem| refused(&path, problem))?;
        if let Kind::Supervisor(supervisor) = &self.kind {
            supervisor.place_children(&path, system)?;
        }
        Ok(path)
    }

    fn check(&self, name: &str) -> Result<(), String> {
        check_name(name)?;
        self.problem.clone().map_or(Ok(()), Err)?;
        let Settings { restart, restarts, start_within, .. } = &self.settings;
        if *start_within == Some(Duration::ZERO) {
            return Err("the time allowed for starting must be longer than 0s".into());
        }
        match (restart, restarts) {
            (Some(Restart::Temporary), Some(_)) => {
                Err("a temporary child is never restarted, so it cannot have a restart limit"
                    .into())
            }
            (_, restarts) => restarts.as_deref().map_or(Ok(()), Restarts::check),
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > 255 || name.contains(|c: char| c == '/' || c.is_control()) {
        let shown: String = name.chars().take(300).collect();
        return Err(format!(
            "a name must be 1 to 255 bytes with no '/' or control character, got {shown:?}"
        ));
    }
    Ok(())
}

pub(super) fn refused(path: &Arc<str>, problem: impl Into<String>) -> Failure {
    Failure::of(path.clone(), ExitReason::failed(problem.into()))
}
