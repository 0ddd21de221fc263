//! What an outbox tells the application as it goes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use callboard_store::StoreError;

use crate::{Answer, Batch};

/// Something that an outbox did, for [`Outbox::on_event`](crate::Outbox::on_event).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Items are on disk.
    Stored {
        /// Their lane.
        tag: &'a str,
        /// How many.
        items: u64,
    },
    /// A write failed, and any pushes in it were told so.
    StoreFailed(&'a StoreError),
    /// An attempt has ended.
    Attempted {
        /// What was offered.
        batch: &'a Batch,
        /// How it ended.
        answer: &'a Answer,
        /// How long it took.
        took: Duration,
    },
    /// A lane has no more pending items.
    Emptied {
        /// The lane.
        tag: &'a str,
    },
    /// A trim has ended.
    Trimmed {
        /// The backlog before it, not counting lanes that are spared.
        old: Size,
        /// The old size, less what was dropped.
        new: Size,
        /// The items dropped from each lane, by its tag.
        lanes: &'a BTreeMap<Arc<str>, u64>,
    },
    /// Items became dead letters.
    Dead {
        /// Their lane.
        tag: &'a str,
        /// How many.
        items: u64,
        /// Why.
        reason: &'a str,
    },
    /// Items were found to be lost to damage.
    Damaged {
        /// Their lane.
        tag: &'a str,
        /// How many.
        items: u64,
    },
    /// A lane was switched off after failing for too long.
    Disabled {
        /// The lane.
        tag: &'a str,
    },
}

/// The size of a backlog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// Closed batches.
    pub batches: u64,
    /// Items.
    pub items: u64,
    /// Disk space, as it counts against the quota.
    pub bytes: u64,
}
