//! How full a store is, and what damage it has met.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A store's figures at one moment, from [`StoreHandle::usage`](crate::StoreHandle::usage).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The most disk space that the store may take.
    pub quota: u64,
    /// The disk space that it takes now: real blocks, with the log and the reserve.
    pub disk: u64,
    /// How many bytes of rows, as [`charge`](crate::charge) counts them, it can be relied on to
    /// take under its quota.
    pub capacity: u64,
    /// How many rows have been found damaged since the store was made.
    pub damaged: u64,
    /// The latest recovery, until it is [acknowledged](crate::StoreHandle::acknowledge_damage). It
    /// is kept across restarts.
    pub recovery: Option<Recovery>,
}

/// An opening of the store that may have lost acknowledged writes, or brought deleted rows back.
/// It displays as a sentence for the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recovery {
    /// The [`Identity::epoch`](crate::Identity::epoch) of that opening.
    pub epoch: u64,
    /// Whether the rows were salvaged from a file that could not be opened.
    pub salvaged: bool,
    /// What happened.
    pub summary: String,
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}
