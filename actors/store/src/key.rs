//! Keys as they are stored: a keyspace's prefix, and then the user's key.

use std::ops::{Bound, Range, RangeBounds};

use twox_hash::XxHash3_128;

pub(crate) const PREFIX: usize = size_of::<u64>();
/// Comes after every key.
pub(crate) const END: &[u8] = &[u8::MAX; PREFIX];

/// Stands for a keyspace's name, so that a row's size does not depend on the name's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Prefix(u64);

impl Prefix {
    pub fn of(name: &str) -> Self {
        // 0 is the store's own, and each prefix needs a next one to end its range.
        Self((XxHash3_128::oneshot(name.as_bytes()) as u64).clamp(1, u64::MAX - 1))
    }

    pub fn key(self, key: &[u8]) -> Vec<u8> {
        [&self.0.to_be_bytes(), key].concat()
    }

    pub fn range<K: AsRef<[u8]>>(self, range: impl RangeBounds<K>) -> Range<Vec<u8>> {
        let start = match range.start_bound() {
            Bound::Included(key) => self.key(key.as_ref()),
            Bound::Excluded(key) => after(&self.key(key.as_ref())),
            Bound::Unbounded => self.key(&[]),
        };
        let end = match range.end_bound() {
            Bound::Included(key) => after(&self.key(key.as_ref())),
            Bound::Excluded(key) => self.key(key.as_ref()),
            Bound::Unbounded => Self(self.0 + 1).key(&[]),
        };
        start..end
    }
}

/// The least key that is greater than `key`.
pub(crate) fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
