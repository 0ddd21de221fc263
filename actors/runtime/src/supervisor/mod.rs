//! Declaring a tree, and the actor that runs one level of it.

mod branch;
mod child;
mod factory;
mod policy;
mod slot;
mod supervising;

use std::sync::{Arc, Weak};

pub use branch::Spawner;
use branch::{Branch, Unstarted};
use child::Node;
pub use child::{Child, Declared, IntoChild, declare};
pub use factory::Factory;
pub use policy::{Restart, Restarts, Strategy};
pub(crate) use supervising::Supervising;

use crate::member::Member;
use crate::system::Shared;
use crate::{Failure, System, SystemOptions};

/// A tree or a dynamic child that did not start. Whatever had started has been stopped again.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(pub Failure);

/// A list of children to start in order, restart when they fail, and stop in reverse order.
///
/// Start it to get a [`System`], or add it to another supervisor as a child.
#[must_use = "a supervisor does nothing until it is started or added to another"]
pub struct Supervisor {
    name: String,
    strategy: Strategy,
    restarts: Restarts,
    children: Vec<(String, Node)>,
    branch: Arc<Branch>,
    unstarted: Unstarted,
}

impl Supervisor {
    /// The root of a tree, whose paths begin with `name`.
    pub fn new(name: impl Into<String>) -> Self {
        let branch = Arc::new(Branch::new());
        Self {
            name: name.into(),
            strategy: Strategy::default(),
            restarts: Restarts::default(),
            children: Vec::new(),
            unstarted: Unstarted(Some(branch.clone())),
            branch,
        }
    }

    /// A supervisor to add to another, which names it.
    pub fn subtree() -> Self {
        Self::new("app")
    }

    /// Which children restart together. The default is [`Strategy::OneForOne`].
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.strategy = strategy;
        self
    }

    /// How often and how soon each child is restarted, unless it has a setting of its own.
    pub fn restarts(mut self, restarts: Restarts) -> Self {
        self.restarts = restarts;
        self
    }

    /// The most children it may have at once, dynamic ones included. The default is 1,048,576.
    pub fn max_children(self, limit: usize) -> Self {
        self.branch.children.lock().limit = limit;
        self
    }

    /// Adds a child and gives its handle. Messages sent before the child has started queue.
    ///
    /// A child should come after the actors that it calls: it then starts after them and is
    /// drained before them.
    pub fn child<K, C: IntoChild<K>>(&mut self, name: impl Into<String>, child: C) -> C::Handle {
        let Child { handle, node } = child.into_child();
        self.children.push((name.into(), node));
        handle
    }

    /// A way to add children once this supervisor is running.
    pub fn spawner(&self) -> Spawner {
        Spawner(self.branch.clone())
    }

    /// Starts the tree on threads of its own, and returns once every child has started.
    pub async fn start(self) -> Result<System, StartError> {
        self.start_with(SystemOptions::default()).await
    }

    /// Like [`start`](Self::start), with settings for the whole system.
    pub async fn start_with(self, options: SystemOptions) -> Result<System, StartError> {
        System::start(self, options).await.map_err(StartError)
    }

    pub(crate) fn as_member(&self) -> Weak<dyn Member> {
        Arc::<Branch>::downgrade(&self.branch)
    }

    /// Names and checks the whole tree, with this as its root.
    pub(crate) fn place_as_root(&self, system: &Arc<Shared>) -> Result<Arc<dyn Member>, Failure> {
        let path: Arc<str> = self.name.as_str().into();
        child::check_name(&path).map_err(|problem| child::refused(&path, problem))?;
        self.branch.vitals.place(path.clone(), system.clone());
        self.place_children(&path, system)?;
        Ok(self.branch.clone())
    }

    fn place_children(&self, path: &Arc<str>, system: &Arc<Shared>) -> Result<(), Failure> {
        self.restarts.check().map_err(|problem| child::refused(path, problem))?;
        self.children.iter().try_for_each(|(name, node)| {
            let path = node.place(path, name, system)?;
            self.branch.children.lock().enrol(path, &node.member)
        })
    }
}
