//! Dividing the partitions. Each node works out its own share from the roster, so they need no leader.

use std::collections::HashSet;

use super::{Phase, Roster};

#[derive(Default)]
pub(super) struct Share {
    /// How many partitions this node should own.
    pub quota: usize,
    /// The free ones that are its to claim.
    pub claims: Vec<u16>,
}

/// Shares differ by one at most. The oldest nodes have the larger, so a change moves as few as it can.
pub(super) fn share(roster: &Roster) -> Share {
    let is_owner =
        |member: &&super::Member| member.phase() == Phase::Ready && member.record.owns_partitions;
    let (owners, all) =
        (Vec::from_iter(roster.members.iter().filter(is_owner)), usize::from(roster.partitions));
    let taken: HashSet<_> =
        roster.members.iter().flat_map(|member| member.partitions.keys()).collect();
    let mut free = (0..roster.partitions).filter(|partition| !taken.contains(partition));
    for (place, owner) in owners.iter().enumerate() {
        let quota = all / owners.len() + usize::from(place < all % owners.len());
        let claims = free.by_ref().take(quota.saturating_sub(owner.partitions.len())).collect();
        if Some(owner.id) == roster.own {
            return Share { quota, claims };
        }
    }
    Share::default()
}
