//! One entry, as the engine holds it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use callboard_store::timeline::Stamp;
use serde::{Deserialize, Serialize};

use crate::Value;
use crate::engine::{Found, short_reason, size};

/// The time, as the table is given it.
#[derive(Clone, Copy)]
pub(super) struct Now {
    /// For leases, waits, lifetimes and ages. It never steps.
    pub stamp: Stamp,
    /// Unix microseconds, for the times in entries' own fields.
    pub wall: i64,
}

impl Now {
    pub fn after(self, wait: Duration) -> Stamp {
        self.stamp
            .saturating_add(wait.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    /// It can be read and taken.
    #[serde(rename = "r")]
    Ready,
    /// It can be read, and waits for its turn in its group.
    #[serde(rename = "b")]
    Behind,
    #[serde(rename = "h")]
    Hidden(Stamp),
    /// With whether this is its last attempt.
    #[serde(rename = "l")]
    Leased(bool),
    #[serde(rename = "d")]
    Dead,
}

impl State {
    pub const READY: u8 = 0;
    pub const BEHIND: u8 = 1;
    pub const HIDDEN: u8 = 2;
    pub const DEAD: u8 = 3;
    pub const LEASED: u8 = 4;

    /// The first byte of its keys in an index.
    pub fn class(self) -> u8 {
        match self {
            Self::Ready => Self::READY,
            Self::Behind => Self::BEHIND,
            Self::Hidden(_) => Self::HIDDEN,
            Self::Dead => Self::DEAD,
            Self::Leased(_) => Self::LEASED,
        }
    }
}

/// The journal holds these fields in this order, so they are part of its format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored {
    /// Its place in the order of writing, which an update keeps.
    pub number: u64,
    pub revision: u64,
    pub id: Arc<str>,
    pub route: Option<Arc<str>>,
    pub group: Option<Arc<str>>,
    /// By its type's columns. Those past the end are missing.
    pub values: Arc<[Value]>,
    pub payload: Bytes,
    pub written: Stamp,
    pub expires: Option<Stamp>,
    pub progress: Progress,
    #[serde(skip)]
    pub kind: usize,
    #[serde(skip)]
    pub partition: u16,
    /// The row of the journal that holds it.
    #[serde(skip)]
    pub row: u64,
}

/// The part of an entry that changes.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    pub state: State,
    pub attempts: u32,
    pub reason: Option<Arc<str>>,
}

/// A [`Subject`](crate::engine::Subject), as one type finds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Column(usize),
    Partition,
    Written,
}

impl Stored {
    pub fn value(&self, place: Place) -> Cow<'_, Value> {
        match place {
            Place::Column(column) => {
                self.values.get(column).map_or(Cow::Owned(Value::Missing), Cow::Borrowed)
            }
            Place::Partition => Cow::Owned(Value::Int(self.partition.into())),
            Place::Written => Cow::Owned(Value::Time(micros(self.written))),
        }
    }

    /// Brings its values into the processor's cache. Done for several entries in a row, the waits
    /// for memory overlap.
    pub fn fetch_values(&self) {
        for value in self.values.iter() {
            if let Value::Text(text) = value {
                std::hint::black_box(text.bytes().next());
            }
        }
    }

    /// What it counts for against the capacity.
    pub fn size(&self) -> u64 {
        let keys = [Some(&*self.id), self.route.as_deref(), self.group.as_deref()];
        size(keys, &self.values, &self.payload)
    }

    pub fn found(&self) -> Found {
        let Progress { attempts, reason, .. } = self.progress.clone();
        Found {
            id: self.id.clone(),
            revision: self.revision,
            partition: self.partition,
            attempts,
            reason,
            payload: self.payload.clone(),
        }
    }
}

pub(super) fn micros(stamp: Stamp) -> i64 {
    stamp.cast_signed().saturating_mul(1000)
}

pub(super) fn reason(why: &str) -> Option<Arc<str>> {
    Some(short_reason(why).into())
}
