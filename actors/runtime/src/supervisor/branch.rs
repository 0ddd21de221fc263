//! A supervisor's list of children, which other threads read and add to.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use actix::Addr;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::child::{Child, Node, refused};
use super::{IntoChild, StartError, Supervising};
use crate::member::{Member, Status, Vitals};
use crate::{ExitReason, Failure, ShutdownError, ShutdownReport};

pub(crate) struct Branch {
    pub vitals: Vitals,
    pub children: Mutex<Children>,
}

pub(crate) struct Children {
    /// By path, with their number in the order of adding.
    members: HashMap<Arc<str>, (u64, Arc<dyn Member>)>,
    added: u64,
    pub limit: usize,
    closed: bool,
    /// Dynamic children that the supervisor has not picked up yet.
    pub arrivals: Vec<Arrival>,
    pub supervisor: Option<Arc<Addr<Supervising>>>,
}

pub(crate) struct Arrival {
    pub node: Node,
    pub waiter: Option<Waiter>,
}

/// Whoever waits for a dynamic child's first start.
pub(crate) type Waiter = oneshot::Sender<Result<(), Failure>>;

/// Tells a supervisor to look at its arrivals.
pub(crate) struct Arrived;

impl actix::Message for Arrived {
    type Result = ();
}

/// Tells a supervisor to drain one child and end it for good.
pub(crate) struct Dismiss(pub Arc<dyn Member>);

impl actix::Message for Dismiss {
    type Result = ();
}

/// Ends the branch of a supervisor that is dropped without having run, so that nobody waits on it.
pub(crate) struct Unstarted(pub Option<Arc<Branch>>);

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Some(branch) = &self.0 {
            branch.close();
            branch.vitals.end();
            // Bound to a name, so that their factories are dropped after the lock is released.
            let _arrivals = std::mem::take(&mut branch.children.lock().arrivals);
        }
    }
}

impl Branch {
    pub fn new() -> Self {
        let children = Children {
            members: HashMap::new(),
            added: 0,
            limit: 1 << 20,
            closed: false,
            arrivals: Vec::new(),
            supervisor: None,
        };
        Self { vitals: Vitals::default(), children: Mutex::new(children) }
    }
}

impl Children {
    pub fn enrol(&mut self, path: Arc<str>, member: &Arc<dyn Member>) -> Result<(), Failure> {
        if self.closed {
            return Err(refused(&path, "its supervisor has stopped"));
        }
        if self.members.len() >= self.limit {
            return Err(refused(
                &path,
                format!("its supervisor is at its limit of {} children", self.limit),
            ));
        }
        match self.members.entry(path) {
            Entry::Occupied(taken) => {
                Err(refused(taken.key(), "its supervisor already has a child of that name"))
            }
            Entry::Vacant(free) => {
                self.added += 1;
                free.insert((self.added, member.clone()));
                Ok(())
            }
        }
    }

    pub fn remove(&mut self, path: &str) {
        self.members.remove(path);
    }
}

impl Member for Branch {
    fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    fn close(&self) {
        self.children.lock().closed = true;
    }

    fn child(&self, name: &str) -> Option<Arc<dyn Member>> {
        let path = format!("{}/{name}", self.vitals.path());
        self.children.lock().members.get(&*path).map(|(_, member)| member.clone())
    }

    fn children(&self) -> Vec<Arc<dyn Member>> {
        let mut members: Vec<_> = self.children.lock().members.values().cloned().collect();
        members.sort_unstable_by_key(|(number, _)| *number);
        members.into_iter().map(|(_, member)| member).collect()
    }
}

/// Adds dynamic children to a running supervisor, from any thread.
///
/// A dynamic child is [transient](crate::Restart::Transient) by default, and restarts alone. When
/// its last handle is dropped it handles what is queued and ends, which frees its name.
#[derive(Clone)]
pub struct Spawner(pub(super) Arc<Branch>);

impl Spawner {
    /// Adds a child and returns at once. Messages queue until it has started, and a failure to
    /// start is a failure like any other.
    pub fn spawn<K, C: IntoChild<K>>(&self, name: &str, child: C) -> Result<C::Handle, StartError> {
        self.add(name, child.into_child(), None)
    }

    /// Adds a child and waits for it to start. If that fails, the child is removed.
    pub async fn start<K, C: IntoChild<K>>(
        &self,
        name: &str,
        child: C,
    ) -> Result<C::Handle, StartError> {
        let (waiter, started) = oneshot::channel();
        let child = child.into_child();
        let member = child.node.member.clone();
        let handle = self.add(name, child, Some(waiter))?;
        let stopped = || refused(&member.vitals().path(), "it was stopped before it had started");
        started.await.unwrap_or_else(|_| Err(stopped())).map_err(StartError)?;
        Ok(handle)
    }

    /// Drains and stops the child called `name` for good, each actor within its deadline, and waits
    /// until it has ended. This is how a subtree is removed. A child must not await its own stop.
    ///
    /// It gives whether such a child was running. It is an error if a message was lost, or an actor
    /// failed or was cut off. A dynamic child's name is free afterwards; a declared one stays in
    /// snapshots as stopped.
    pub async fn stop(&self, name: &str) -> Result<bool, ShutdownError> {
        let running =
            |member: &Arc<dyn Member>| member.vitals().state.lock().status != Status::Stopped;
        let Some(child) = self.0.child(name).filter(running) else { return Ok(false) };
        let (mut members, mut before) = (vec![child.clone()], Vec::new());
        while let Some(member) = members.pop() {
            members.extend(member.children());
            let state = member.vitals().state.lock();
            before.push((
                state.unhandled,
                state.rare().map_or(0, |rare| rare.exits),
                member.clone(),
            ));
        }
        let monitor = child.vitals().monitor();
        let supervisor = self.0.children.lock().supervisor.clone();
        supervisor.inspect(|supervisor| supervisor.do_send(Dismiss(child)));
        monitor.ended().await;

        let left = before.into_iter().filter_map(|(unhandled, exits, member)| {
            let state = member.vitals().state.lock();
            let exit = state
                .rare()
                .filter(|rare| rare.exits > exits)
                .and_then(|rare| rare.last_exit.clone());
            drop(state);
            member.vitals().leftover(unhandled, exit.filter(ExitReason::is_failure))
        });
        ShutdownReport { failure: None, left: left.collect() }.into_result().map(|_| true)
    }

    fn add<H>(&self, name: &str, child: Child<H>, waiter: Option<Waiter>) -> Result<H, StartError> {
        let Child { handle, node } = child;
        let vitals = &self.0.vitals;
        let not_running =
            || StartError(refused(&name.into(), "its supervisor has not been started"));
        let path = node.place(&vitals.path(), name, vitals.system().ok_or_else(not_running)?);
        let path = path.map_err(StartError)?;
        node.member.end_with_handles();
        node.member.vitals().state.lock().is_dynamic = true;
        let mut children = self.0.children.lock();
        children.enrol(path, &node.member).map_err(StartError)?;
        children.arrivals.push(Arrival { node, waiter });
        let supervisor =
            children.supervisor.as_ref().filter(|_| children.arrivals.len() == 1).cloned();
        drop(children);
        if let Some(supervisor) = supervisor {
            supervisor.do_send(Arrived);
        }
        Ok(handle)
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.0.vitals.path()).finish()
    }
}
