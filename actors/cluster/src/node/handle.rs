//! Using a node from any thread.

use std::fmt;
use std::sync::Arc;

use callboard_space::SpaceHandle;
use futures_util::stream::{self, Stream};
use tokio::sync::watch;

use super::heart::Outlets;
use super::record::Wishes;
use super::{Events, Roster};

/// A node's views of the space, and of the cluster.
#[derive(Clone)]
pub struct NodeHandle {
    owned: SpaceHandle,
    roster: watch::Receiver<Arc<Roster>>,
    pub(super) wishes: watch::Sender<Wishes>,
}

impl NodeHandle {
    pub(super) fn new(space: &SpaceHandle, outlets: &Outlets, wishes: Wishes) -> Self {
        Self {
            owned: space.owned_by(outlets.standing.subscribe()),
            roster: outlets.roster.subscribe(),
            wishes: watch::Sender::new(wishes),
        }
    }

    /// The whole space. What is taken through this returns when the node is counted as dead, however
    /// long its lease, and a container drops its listeners when the node loses its place.
    pub fn space(&self) -> SpaceHandle {
        self.owned.whole()
    }

    /// The same, but its templates match only in the partitions that the node owns at each moment. A
    /// partition moves to another node only when what was taken from it here has been settled.
    pub fn owned(&self) -> SpaceHandle {
        self.want_partitions();
        self.owned.clone()
    }

    pub(super) fn want_partitions(&self) {
        self.wishes.send_if_modified(|wishes| {
            !std::mem::replace(&mut wishes.record.owns_partitions, true)
        });
    }

    /// The nodes as they are now.
    pub fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    /// Waits for a roster that `is_wanted`. It gives `None` if the node stops first.
    pub async fn roster_where(
        &self,
        mut is_wanted: impl FnMut(&Roster) -> bool,
    ) -> Option<Arc<Roster>> {
        self.roster
            .clone()
            .wait_for(|roster| is_wanted(roster))
            .await
            .ok()
            .map(|roster| roster.clone())
    }

    /// What changes in the cluster. It begins with the events that lead up to how things are now.
    pub fn events(&self) -> Events {
        Events::new(self.changes())
    }

    /// The roster now, and after each change.
    pub(super) fn changes(&self) -> impl Stream<Item = Arc<Roster>> + use<> {
        let mut roster = self.roster.clone();
        roster.mark_changed();
        stream::unfold(roster, async |mut roster| {
            roster.changed().await.ok()?;
            let now = roster.borrow_and_update().clone();
            Some((now, roster))
        })
    }
}

impl fmt::Debug for NodeHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NodeHandle").field(&self.roster.borrow().own).finish()
    }
}
