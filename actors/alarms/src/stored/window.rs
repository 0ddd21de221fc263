//! The nearest stored alarms, which are all that memory holds.

use std::collections::BTreeMap;
use std::ops::Range;

use callboard_store::{Keyspace, Row, ScanLimit, StoreError};

use super::layout::{self, Key};
use crate::time::{Dial, Nanos};

/// A window is bounded by size and not by time, since any number of alarms can share one instant.
const LOW_BYTES: usize = 512 << 10;
const HIGH_BYTES: usize = 4 << 20;
const SCAN: ScanLimit = ScanLimit { rows: 4096, bytes: 1 << 20 };
const ROW_OVERHEAD: usize = 128;

/// A copy of every row of one dial that sorts before `unread`, but for those with the listener.
pub(super) struct Window {
    dial: Dial,
    rows: BTreeMap<Key, Vec<u8>>,
    bytes: usize,
    unread: Range<Key>,
}

pub(super) fn weight(key: &[u8], value: &[u8]) -> usize {
    key.len() + value.len() + ROW_OVERHEAD
}

impl Window {
    pub fn new(dial: Dial) -> Self {
        Self { dial, rows: BTreeMap::new(), bytes: 0, unread: layout::keys_on(dial) }
    }

    /// How many rows the dial has, if the window holds them all.
    pub fn whole_len(&self) -> Option<usize> {
        self.unread.is_empty().then_some(self.rows.len())
    }

    /// Whether the next row is on disk only.
    pub fn has_run_dry(&self) -> bool {
        self.rows.is_empty() && !self.unread.is_empty()
    }

    pub fn first(&self) -> Option<Nanos> {
        self.rows.first_key_value().map(|(key, _)| layout::time_in(key))
    }

    pub fn rows(&self) -> impl Iterator<Item = (&Key, &Vec<u8>)> {
        self.rows.iter()
    }

    pub fn pop(&mut self) -> Option<(Key, Vec<u8>)> {
        self.rows.pop_first().inspect(|(key, value)| self.bytes -= weight(key, value))
    }

    /// Whether it is this window's job to mirror `key`.
    pub fn covers(&self, key: &[u8]) -> bool {
        key.first() == Some(&layout::letter(self.dial)) && *key < *self.unread.start
    }

    /// Follows a committed change to a key that it [covers](Self::covers).
    pub fn mirror(&mut self, key: Key, value: Option<Vec<u8>>) {
        if let Some(old) = self.rows.remove(&key) {
            self.bytes -= weight(&key, &old);
        }
        if let Some(value) = value {
            self.bytes += weight(&key, &value);
            self.rows.insert(key, value);
        }
        while self.bytes > HIGH_BYTES
            && let Some((key, value)) = self.rows.pop_last()
        {
            self.bytes -= weight(&key, &value);
            self.unread.start = key;
        }
    }

    /// Reads on if it is running low.
    pub async fn fill(
        &mut self,
        keyspace: &Keyspace,
        is_out: impl Fn(&Key) -> bool,
    ) -> Result<(), StoreError> {
        while self.bytes < LOW_BYTES && !self.unread.is_empty() {
            let rows = keyspace.scan_intact(self.unread.clone(), SCAN).await?;
            self.unread.start =
                rows.last().map_or_else(|| self.unread.end.clone(), |row| layout::after(&row.key));
            for Row { key, value } in rows.into_iter().filter(|row| !is_out(&row.key)) {
                self.bytes += weight(&key, &value);
                self.rows.insert(key, value);
            }
        }
        Ok(())
    }
}
