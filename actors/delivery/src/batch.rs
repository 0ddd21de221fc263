//! A batch on its way to a destination.

use std::fmt;
use std::sync::Arc;

use callboard_runtime::BoxError;
use callboard_store::queue::{Bounds, Closed, Items};
use serde::de::DeserializeOwned;

use crate::Codec;

/// A [`Codec`]'s part in delivery, without its type.
#[derive(Clone, Copy)]
pub(crate) struct Framing {
    name: &'static str,
    pub single: bool,
    content_type: &'static str,
    frame: fn(&Batch, &mut Vec<u8>),
}

impl Framing {
    pub fn of<C: Codec>() -> Self {
        Self { name: C::NAME, single: C::SINGLE, content_type: C::CONTENT_TYPE, frame: C::frame }
    }

    /// What is stored with a backlog.
    pub fn encoding(&self) -> String {
        if self.single { format!("single {}", self.name) } else { self.name.into() }
    }
}

/// Stored items that are delivered together. Cloning shares them.
///
/// However often a batch is offered, also after a restart, it has the same items and the same key.
#[derive(Clone)]
pub struct Batch {
    pub(crate) tag: Arc<str>,
    pub(crate) lane: u64,
    pub(crate) attempt: u32,
    pub(crate) after_pause: bool,
    pub(crate) bounds: Bounds,
    pub(crate) runs: Arc<[Items]>,
    pub(crate) framing: Framing,
}

impl Batch {
    /// Names this batch and no other, so that a receiver can ignore a repeat.
    pub fn key(&self) -> String {
        key(self.lane, &self.bounds)
    }

    /// The tag of its lane, which is empty for the default lane.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// Which attempt this is, from 1. Those that found no network are not counted.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Whether its lane's last attempt ended in [`Verdict::Pause`](crate::Verdict::Pause), so that
    /// credentials should be fetched afresh.
    pub fn follows_pause(&self) -> bool {
        self.after_pause
    }

    /// How many items it has, which is at least one.
    pub fn count(&self) -> usize {
        self.bounds.count as usize
    }

    /// What closed it.
    pub fn closed(&self) -> Closed {
        self.bounds.closed
    }

    /// Each item as its codec encoded it, in the order they were stored.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.runs.iter().flat_map(Items::iter)
    }

    /// Each item as a `T`. This works with the MessagePack and JSON codecs.
    pub fn decode<T: DeserializeOwned>(&self) -> impl Iterator<Item = Result<T, BoxError>> {
        self.items().map(|item| crate::codec::decode(self.framing.name, item))
    }

    /// The items joined into one document, such as a JSON array.
    pub fn body(&self) -> Vec<u8> {
        let mut body = Vec::with_capacity(self.runs.iter().map(Items::size).sum::<usize>() + 8);
        (self.framing.frame)(self, &mut body);
        body
    }

    /// The media type of [`body`](Self::body).
    pub fn content_type(&self) -> &'static str {
        self.framing.content_type
    }
}

pub(crate) fn key(lane: u64, Bounds { first, count, nonce, .. }: &Bounds) -> String {
    format!("{lane:016x}{nonce:016x}-{first}-{count}")
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("key", &self.key()).field("closed", &self.closed()).finish()
    }
}
