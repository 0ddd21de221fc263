//! Who is in the cluster, as one node last heard.

use std::collections::BTreeMap;
use std::fmt;

use callboard_runtime::Report;
use callboard_space::engine::Roll;
use callboard_space::partition_of;
use serde::{Deserialize, Serialize};

use super::record::{Record, Title};

/// The nodes at one moment. It never changes; the node publishes a new one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Roster {
    /// This node's id, unless it is out of the cluster. The rest is then what it last heard.
    pub own: Option<u64>,
    /// The live nodes, oldest first.
    pub members: Vec<Member>,
    /// How many partitions the space has.
    pub partitions: u16,
    /// This node is out because it has stopped.
    pub(super) has_left: bool,
}

/// One node in a [`Roster`].
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Member {
    /// It gets a greater one each time that it joins.
    pub id: u64,
    /// The partitions that it owns, each with a token that is greater for every later owner.
    pub partitions: BTreeMap<u16, u64>,
    /// The singletons that it runs, with the same.
    pub singletons: BTreeMap<String, u64>,
    pub(super) record: Record,
}

/// How far a node is on its way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Its services are starting.
    #[default]
    Joining,
    /// It takes calls and its share of the work.
    Ready,
    /// It is handing its work over.
    Leaving,
}

impl Roster {
    pub(super) fn of(roll: Roll) -> Self {
        let member = |(id, record): (u64, bytes::Bytes)| Member {
            id,
            partitions: BTreeMap::new(),
            singletons: BTreeMap::new(),
            record: rmp_serde::from_slice(&record).unwrap_or_default(),
        };
        let mut members = Vec::from_iter(roll.sessions.into_iter().map(member));
        for seat in roll.seats {
            let Ok(place) = members.binary_search_by_key(&seat.session, |member| member.id) else {
                continue;
            };
            match Title::of(&seat.name) {
                Some(Title::Partition(n)) => members[place].partitions.insert(n, seat.token),
                Some(Title::Singleton(name)) => members[place].singletons.insert(name, seat.token),
                None => None,
            };
        }
        Self { own: Some(roll.session), members, partitions: roll.partitions, has_left: false }
    }

    /// This node, unless it is out of the cluster.
    pub fn me(&self) -> Option<&Member> {
        self.members.iter().find(|member| Some(member.id) == self.own)
    }

    /// The node that owns the partition of the routing key `key`, unless that is changing hands.
    pub fn owner_of(&self, key: &str) -> Option<&Member> {
        let partition = partition_of(key, self.partitions);
        self.members.iter().find(|member| member.partitions.contains_key(&partition))
    }

    pub(super) fn report(&self, name: &str) -> Report {
        let nodes = self.members.iter().map(|member| (member.id.to_string(), member.report()));
        let nodes = nodes.fold(Report::default(), |nodes, (id, node)| nodes.field(id, node));
        let state = self.me().map_or("out".into(), Member::state);
        let partitions = self.me().map(Member::partition_ranges).unwrap_or_default();
        let report = Report::default().field("node", name).field("state", state);
        report.field("partitions", partitions).field("nodes", nodes)
    }
}

impl Member {
    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.record.name
    }

    /// How far it is on its way.
    pub fn phase(&self) -> Phase {
        self.record.phase
    }

    /// Where the other nodes call it, if it has anything to call.
    pub fn url(&self) -> Option<String> {
        self.record.door.as_ref().map(|door| door.url())
    }

    /// Its exposed services that are not failing.
    pub fn services(&self) -> &[String] {
        &self.record.services
    }

    fn state(&self) -> String {
        format!("{:?}", self.phase()).to_lowercase()
    }

    /// Such as `0-4, 9`.
    fn partition_ranges(&self) -> String {
        let partitions = Vec::from_iter(self.partitions.keys().copied());
        let ranges = partitions.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        Vec::from_iter(ranges).join(", ")
    }

    fn report(&self) -> Report {
        Report::default()
            .field("name", self.name())
            .field("url", self.url().unwrap_or_default())
            .field("state", self.state())
            .field("partitions", self.partition_ranges())
            .field("singletons", Vec::from_iter(self.singletons.keys().cloned()).join(", "))
            .field("services", self.services().join(", "))
    }
}

/// It leaves out the node's token.
impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member")
            .field("id", &self.id)
            .field("name", &self.name())
            .field("phase", &self.phase())
            .field("partitions", &self.partition_ranges())
            .field("singletons", &self.singletons)
            .field("services", &self.services())
            .finish()
    }
}
