//! An outbox's figures.

use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::Report;
use serde::{Serialize, Serializer};

/// The figures of an outbox, or of one lane, over the life of its store. At all times
/// `accepted = delivered + pending + dead + trimmed + damaged`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OutboxStatus {
    /// Items that have been stored.
    pub accepted: u64,
    /// Items that their destination has taken.
    pub delivered: u64,
    /// Items that are waiting to be delivered.
    pub pending: u64,
    /// Items among the dead letters.
    pub dead: u64,
    /// Items that were dropped on request: trimmed, discarded with their lane, or purged.
    pub trimmed: u64,
    /// Items that were lost to damage on the disk.
    pub damaged: u64,
    /// What the backlog and the dead letters count against the quota.
    pub bytes: u64,
    /// Whether a push would have to wait for room, in any lane.
    pub full: bool,
    /// Whether a push or a rejected batch needs room that dead letters take. Replay or purge some.
    pub clogged: bool,
    /// The age of the oldest pending item.
    #[serde(rename = "oldest_age_seconds", serialize_with = "seconds")]
    pub oldest: Option<Duration>,
    /// Why delivery is failing, if it is.
    pub last_error: Option<String>,
}

/// How one lane is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LaneStatus {
    /// Its tag.
    pub tag: Arc<str>,
    /// Whether it is delivering.
    pub state: LaneState,
    /// Its attempts in flight.
    pub in_flight: usize,
    /// How long its backoff or rate keeps it from the next attempt.
    #[serde(rename = "next_attempt_seconds", serialize_with = "seconds")]
    pub next_attempt: Option<Duration>,
    /// Why its last attempt failed, if it did. This is kept across restarts.
    pub last_failure: Option<String>,
    /// Its figures.
    #[serde(flatten)]
    pub figures: OutboxStatus,
}

/// Whether a lane is delivering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LaneState {
    /// It is.
    Active,
    /// It takes pushes, and makes no attempts until it is resumed.
    Paused,
    /// It failed for too long. It takes no pushes and makes no attempts until it is resumed.
    Disabled,
    /// It has no settings, so its backlog is kept as it is.
    Held,
    /// It has no backlog, and no settings until a push asks the resolver for them.
    Idle,
}

fn seconds<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs_f64()).serialize(serializer)
}

impl OutboxStatus {
    pub(super) fn add(&mut self, lane: &Self) {
        self.accepted += lane.accepted;
        self.delivered += lane.delivered;
        self.pending += lane.pending;
        self.dead += lane.dead;
        self.trimmed += lane.trimmed;
        self.damaged += lane.damaged;
        self.bytes += lane.bytes;
        self.full |= lane.full;
        self.clogged |= lane.clogged;
        self.oldest = self.oldest.max(lane.oldest);
    }

    pub(super) fn report(self) -> Report {
        let Self { accepted, delivered, pending, dead, trimmed, damaged, bytes, .. } = self;
        let report = Report::default().field("accepted", accepted).field("delivered", delivered);
        let report = report.field("pending", pending).field("dead", dead).field("trimmed", trimmed);
        let report = report.field("damaged", damaged).field("bytes", bytes);
        report.field_if("oldest", self.oldest).field_if("last error", self.last_error)
    }
}
