//! Taking entries on behalf of a node, whose session and partitions change.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use tokio::sync::watch;

/// What a node holds at one moment.
#[derive(Debug, Default)]
pub struct Standing {
    /// Its [session](crate::engine::Beat), unless that is lost.
    pub session: Option<u64>,
    /// The partitions that it takes from. Work in hand keeps a clone of its partitions' pins, so
    /// the node can tell when one that it has withdrawn is idle.
    pub partitions: BTreeMap<u16, Arc<()>>,
}

/// Follows a node's standing, if there is a node.
#[derive(Clone, Default)]
pub(crate) struct Holder(pub Option<watch::Receiver<Arc<Standing>>>);

impl Holder {
    pub fn standing(&self) -> Option<Arc<Standing>> {
        self.0.as_ref().map(|standing| standing.borrow().clone())
    }

    /// A copy for which only what happens from now on is a change.
    pub fn since_now(&self) -> Self {
        let mut holder = self.clone();
        holder.0.iter_mut().for_each(watch::Receiver::mark_unchanged);
        holder
    }

    /// Runs `wait` unless the standing changes first.
    pub async fn unless_changed<T>(&mut self, wait: impl Future<Output = T>) -> Option<T> {
        let Some(standing) = &mut self.0 else { return Some(wait.await) };
        tokio::select! {
            biased;
            Ok(()) = standing.changed() => None,
            output = wait => Some(output),
        }
    }

    /// Waits until the node is no longer in `session`, which is for ever if there is none.
    pub async fn loses(&self, session: Option<u64>) {
        match self.0.clone().filter(|_| session.is_some()) {
            Some(mut standing) => drop(standing.wait_for(|now| now.session != session).await),
            None => pending().await,
        }
    }
}
