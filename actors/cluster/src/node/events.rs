//! Changes to the roster, one at a time.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use super::{Member, Phase, Roster};

/// A change in the cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A node has joined. That may be this one.
    Joined(Member),
    /// A node has left, or is counted as dead.
    Left(Member),
    /// This node now owns this partition.
    Gained(u16),
    /// It no longer does.
    Lost(u16),
    /// This node is out of the cluster, and has stopped its work. It joins again when it can.
    Evicted,
}

/// A stream of [`Event`]s, which ends with the node. A reader that is behind gets the difference from
/// what it last knew, so nothing queues up, and a node that came and went meanwhile is left out.
pub struct Events(BoxStream<'static, Event>);

impl Events {
    pub(super) fn new(rosters: impl Stream<Item = Arc<Roster>> + Send + 'static) -> Self {
        let mut known = Arc::<Roster>::default();
        let changes = rosters.map(move |new| {
            let old: Arc<Roster> = std::mem::replace(&mut known, new);
            stream::iter(between(&old, &known))
        });
        Self(changes.flatten().fuse().boxed())
    }

    /// Waits for the next one.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(task)
    }
}

/// Logs who has come and gone.
pub(super) fn log(old: &Roster, new: &Roster) {
    for event in between(old, new) {
        match event {
            Event::Joined(member) => tracing::info!(node = member.name(), "a node has joined"),
            // With no session of its own, this node knows nothing of the others.
            Event::Left(_) if new.own.is_none() => {}
            Event::Left(member) if member.phase() == Phase::Leaving => {
                tracing::info!(node = member.name(), "a node has left");
            }
            Event::Left(member) => {
                tracing::warn!(node = member.name(), "a node is gone, and its work moves");
            }
            _ => {}
        }
    }
}

fn between(old: &Roster, new: &Roster) -> Vec<Event> {
    let only_in = |one: &Roster, other: &Roster| {
        let is_absent = |member: &&Member| other.members.iter().all(|any| any.id != member.id);
        let none = BTreeMap::new();
        let [own, others] =
            [one, other].map(|roster| roster.me().map_or(&none, |me| &me.partitions));
        // With another token, it has been elsewhere in between.
        let partitions =
            own.iter().filter(|(partition, token)| others.get(partition) != Some(token));
        (
            Vec::from_iter(one.members.iter().filter(is_absent).cloned()),
            Vec::from_iter(partitions.map(|(partition, _)| *partition)),
        )
    };
    let ((left, lost), (joined, gained)) = (only_in(old, new), only_in(new, old));
    let is_evicted = old.own.is_some() && old.own != new.own && !new.has_left;
    let mut events = Vec::from_iter(is_evicted.then_some(Event::Evicted));
    events.extend(lost.into_iter().map(Event::Lost).chain(left.into_iter().map(Event::Left)));
    events
        .extend(joined.into_iter().map(Event::Joined).chain(gained.into_iter().map(Event::Gained)));
    events
}
