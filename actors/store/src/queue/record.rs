//! The small rows of a queue: a lane's progress, and each batch's bounds.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::random_id;
use crate::StoreError;
use crate::checksum::{seal, unseal};

/// How far a lane has come. `head <= sealed <= next`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaneRecord {
    /// The lane's name within its queue.
    pub tag: String,
    /// Marks the lane's segments and bounds.
    pub id: u64,
    /// How its items are encoded.
    pub encoding: String,
    /// The first item that is not finished.
    pub head: u64,
    /// The first item that is in no batch.
    pub sealed: u64,
    /// The number that the next item will get.
    pub next: u64,
    /// The disk space charged for its segments and bounds.
    pub charged: u64,
}

impl LaneRecord {
    /// An empty lane with a new id.
    pub fn new(tag: &str, encoding: &str) -> Self {
        let (tag, encoding) = (tag.into(), encoding.into());
        Self { tag, id: random_id(), encoding, head: 0, sealed: 0, next: 0, charged: 0 }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub(super) fn decode(row: &[u8]) -> Result<Self, StoreError> {
        decode(row, "a lane's record")
    }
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
}

impl Bounds {
    /// The disk space charged for one batch's bounds.
    pub const CHARGE: u64 = 96;

    /// The number after its last item.
    pub fn end(&self) -> u64 {
        self.first + u64::from(self.count)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub(super) fn decode(row: &[u8]) -> Result<Self, StoreError> {
        decode(row, "a batch's bounds")
    }
}

fn encode(row: &impl Serialize) -> Vec<u8> {
    seal(rmp_serde::to_vec_named(row).expect("numbers and strings always encode"))
}

fn decode<T: DeserializeOwned>(row: &[u8], what: &str) -> Result<T, StoreError> {
    rmp_serde::from_slice(unseal(row, what)?)
        .map_err(|error| StoreError::Damaged(format!("{what} cannot be read: {error}")))
}
