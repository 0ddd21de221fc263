//! A batch on its way to a destination.

use std::fmt;
use std::sync::Arc;

use callboard_store::queue::{Bounds, Closed, Items};

use crate::Codec;

/// A [`Codec`]'s part in delivery, without its type.
#[derive(Clone, Copy)]
pub(crate) struct Framing {
    pub name: &'static str,
    content_type: &'static str,
    frame: fn(&Batch, &mut Vec<u8>),
}

impl Framing {
    pub fn of<C: Codec>() -> Self {
        Self { name: C::NAME, content_type: C::CONTENT_TYPE, frame: C::frame }
    }
}

/// Stored items that are delivered together. Cloning shares them.
///
/// However often a batch is offered, also after a restart, it has the same items and the same key.
#[derive(Clone)]
pub struct Batch {
    pub(crate) lane: u64,
    pub(crate) bounds: Bounds,
    pub(crate) runs: Arc<[Items]>,
    pub(crate) framing: Framing,
}

impl Batch {
    /// Names this batch and no other, so that a receiver can ignore a repeat.
    pub fn key(&self) -> String {
        let Bounds { first, count, nonce, .. } = self.bounds;
        format!("{:016x}{nonce:016x}-{first}-{count}", self.lane)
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

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("key", &self.key()).field("closed", &self.closed()).finish()
    }
}
