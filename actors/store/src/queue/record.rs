//! The small rows of a queue.

use std::ops::{AddAssign, Range};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Ranges, random_id};
use crate::charge;
use crate::unpack::{are_plausible, unpack};

/// What a lane is. It is stored twice, so that damage to one row cannot orphan a backlog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneName {
    /// Names the lane within its queue.
    pub tag: String,
    /// Marks the lane's rows.
    pub id: u64,
    /// How its items are encoded.
    pub encoding: String,
    /// Whether it was made by a rule that takes any tag.
    pub catch_all: bool,
}

/// How far a lane has come. Its items are numbered from 0, and times are Unix milliseconds.
// The order of the fields here, in its name and ledger, and in bounds, is part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaneRecord {
    /// What the lane is.
    pub name: LaneName,
    /// The items that have left the queue, by whatever way.
    pub settled: Ranges,
    /// The first item that is in no batch.
    pub sealed: u64,
    /// The number that the next item will get.
    pub next: u64,
    /// How many batches are closed and not settled.
    pub batches: u64,
    /// The disk space charged for its segments.
    pub charged: u64,
    /// The disk space charged for its dead letters.
    pub dead_charged: u64,
    /// Where its items went.
    pub ledger: Ledger,
    /// No item that is still queued was stored before this.
    pub oldest: u64,
    /// When this was written.
    pub written: u64,
    /// The first item of each batch that has failed, and the attempts that it has used.
    pub attempts: Vec<(u64, u32)>,
    /// Since when every attempt has failed, and why the last did.
    pub failing: Option<(u64, String)>,
    /// Whether it was switched off after failing for too long.
    pub disabled: bool,
}

impl LaneRecord {
    /// About the disk space that a lane takes when it is empty.
    pub const CHARGE: u64 = 2 << 10;

    /// An empty lane with a new id.
    pub fn new(tag: &str, encoding: &str) -> Self {
        let (tag, encoding) = (tag.into(), encoding.into());
        Self::named(LaneName { tag, id: random_id(), encoding, catch_all: false })
    }

    pub(super) fn named(name: LaneName) -> Self {
        Self {
            name,
            settled: Ranges::default(),
            sealed: 0,
            next: 0,
            batches: 0,
            charged: 0,
            dead_charged: 0,
            ledger: Ledger::default(),
            oldest: 0,
            written: 0,
            attempts: Vec::new(),
            failing: None,
            disabled: false,
        }
    }

    /// The first item that is not settled.
    pub fn head(&self) -> u64 {
        self.settled.gap(0).start
    }

    /// How many items are queued.
    pub fn pending(&self) -> u64 {
        self.next.saturating_sub(self.settled.count())
    }
}

/// Counts of items. Those accepted and in none of the other counts are pending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// Stored.
    pub accepted: u64,
    /// Taken by their destination.
    pub delivered: u64,
    /// Among the dead letters now.
    pub dead: u64,
    /// Dropped on purpose.
    pub trimmed: u64,
    /// Lost to damage.
    pub damaged: u64,
}

impl AddAssign for Ledger {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.delivered += other.delivered;
        self.dead += other.dead;
        self.trimmed += other.trimmed;
        self.damaged += other.damaged;
    }
}

/// What a queue records beside its lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QueueRecord {
    /// The counts of lanes that have been removed.
    pub retired: Ledger,
    /// The id that the next dead letter will get.
    pub next_letter: u64,
    /// How many milliseconds the queue's times are ahead of the wall clock, if that is known.
    pub clock_lead: Option<i64>,
}

/// Which items make up one batch. Once stored, this fixes the batch's body and its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    /// The number of its first item.
    pub first: u64,
    /// How many items it has.
    pub count: u32,
    /// What closed it.
    pub closed: Closed,
    /// Random, and new each time the lane is loaded. A store restored from a copy uses item
    /// numbers again, but never with the same nonce.
    pub nonce: u64,
}

/// What closed a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Closed {
    /// It reached its number of items.
    Count,
    /// It reached its size, or the next item would not have fitted.
    Bytes,
    /// Its oldest item had waited long enough.
    Age,
    /// It was flushed, or was found open after a restart.
    Flush,
    /// The application's own rule.
    Rule,
    /// It is part of a batch that was too large, or that was damaged.
    Split,
    /// It is a dead letter that was replayed.
    Replay,
}

impl Bounds {
    /// The disk space charged for one batch's bounds.
    pub const CHARGE: u64 = charge(17, 32);

    /// The number after its last item.
    pub fn end(&self) -> u64 {
        self.first + u64::from(self.count)
    }

    /// The numbers of its items.
    pub fn range(&self) -> Range<u64> {
        self.first..self.end()
    }
}

/// Why some items left their queue undelivered. They are stored beside it, as one segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    /// Numbers the queue's dead letters in the order they were made.
    pub id: u64,
    /// The id of its lane.
    pub lane: u64,
    /// How many items it has.
    pub count: u64,
    /// The disk space charged for it, items included.
    pub charge: u64,
    /// When it was made, in Unix milliseconds.
    pub at: u64,
    /// The key under which its batch was offered.
    pub key: String,
    /// Why it was given up.
    pub reason: String,
    /// The status of the last answer, if there was one.
    pub status: Option<u16>,
    /// The start of the last answer.
    pub response: String,
}

pub(super) fn encode(row: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(row).expect("numbers and strings always encode")
}

/// For the rows that every commit writes, most of whose bytes would be the names of their fields.
pub(super) fn encode_short(row: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(row).expect("numbers and strings always encode")
}

/// A row that can tell whether a queue could have written it.
pub(super) trait Plausible: DeserializeOwned {
    fn is_plausible(&self) -> bool;
}

impl Plausible for LaneName {
    fn is_plausible(&self) -> bool {
        true
    }
}

impl Plausible for LaneRecord {
    fn is_plausible(&self) -> bool {
        let edges = self.settled.iter().flat_map(|range| [range.start, range.end]);
        edges.chain([self.next]).is_sorted()
            && self.sealed <= self.next
            && are_plausible([self.next, self.batches, self.charged, self.dead_charged])
            && self.ledger.is_plausible()
    }
}

impl Plausible for Ledger {
    fn is_plausible(&self) -> bool {
        are_plausible([self.accepted, self.delivered, self.dead, self.trimmed, self.damaged])
    }
}

impl Plausible for QueueRecord {
    fn is_plausible(&self) -> bool {
        are_plausible([self.next_letter]) && self.retired.is_plausible()
    }
}

impl Plausible for Bounds {
    fn is_plausible(&self) -> bool {
        are_plausible([self.first])
    }
}

impl Plausible for Letter {
    fn is_plausible(&self) -> bool {
        are_plausible([self.id, self.count, self.charge])
    }
}

/// A row that cannot be read is passed over like one that fails its checksum. It leaves a gap.
pub(super) fn decode<T: Plausible>(row: &[u8]) -> Option<T> {
    let error = match unpack::<T>(row) {
        Ok(row) if row.is_plausible() => return Some(row),
        Ok(_) => "its numbers are impossible".into(),
        Err(error) => error.to_string(),
    };
    tracing::error!(error, "a row of a queue cannot be read");
    None
}
