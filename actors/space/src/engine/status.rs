//! What an engine says of its space.

use callboard_runtime::Report;
use serde::{Deserialize, Serialize};

/// A space's figures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpaceStatus {
    /// Entries that a read would see.
    pub available: u64,
    /// Entries that sit out a delay or a backoff.
    pub hidden: u64,
    /// Entries under a lease.
    pub leased: u64,
    /// Dead letters.
    pub dead: u64,
    /// What all of those count against its limit.
    pub bytes: u64,
    /// Entries whose lifetime has ended since the engine started.
    pub expired: u64,
    /// How many partitions it has.
    pub partitions: u16,
}

impl SpaceStatus {
    /// The fields that every engine reports.
    pub fn report(&self) -> Report {
        let report =
            Report::default().field("available", self.available).field("hidden", self.hidden);
        let report = report.field("leased", self.leased).field("dead", self.dead);
        report.field("expired", self.expired).field("bytes", self.bytes)
    }
}
