//! An index for one shape of template.
//!
//! Its keys are bytes that sort as the template asks: the entry's state, the fields that must equal
//! something, the fields that it is ordered by, and its number. So the entries that a template means
//! are a few stretches of it, each already in order.

use std::collections::BTreeMap;

use super::stored::{Place, State, Stored};
use crate::engine::key::{Key, push};

#[derive(Clone, PartialEq)]
pub(super) struct Shape {
    pub equal: Vec<Place>,
    /// With whether each descends.
    pub order: Vec<(Place, bool)>,
}

pub(super) struct Index {
    pub shape: Shape,
    /// The slot of each entry that is not leased.
    pub slots: BTreeMap<Key, u32>,
    pub last_used: u64,
}

impl Shape {
    pub fn key(&self, entry: &Stored) -> Option<Key> {
        let class = Some(entry.progress.state.class()).filter(|class| *class != State::LEASED)?;
        let mut key = Key::inline([class]);
        self.equal.iter().for_each(|place| push(&mut key, &entry.value(*place), false));
        self.order
            .iter()
            .for_each(|(place, descends)| push(&mut key, &entry.value(*place), *descends));
        key.extend_from_slice_copy(&entry.number.to_be_bytes());
        Some(key)
    }
}
