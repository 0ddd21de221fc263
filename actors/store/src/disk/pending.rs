//! The net effect of the commits that are in the log and not yet in the tables.
//!
//! Reads lay this over the tables, so they need no room on the disk. A row that is deleted before
//! the next checkpoint never reaches the tables at all.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::{ControlFlow, Range};

use bytes::Bytes;

use super::ranges::Ranges;
use super::row::StoredRow;
use super::tables::{Reader, Step};
use crate::charge;
use crate::fault::Fault;
use crate::key::{PREFIX, after};
use crate::write::Change;

#[derive(Default)]
pub(super) struct Pending {
    /// Hides rows of the tables, but none of `rows`.
    deleted: Ranges,
    /// `None` is a delete.
    rows: BTreeMap<Vec<u8>, Option<Put>>,
    /// The sum of the puts' charges.
    pub charged: u64,
}

struct Put {
    commit: u64,
    value: Bytes,
}

fn charge_of(key_len: usize, put: &Option<Put>) -> u64 {
    put.as_ref().map_or(0, |put| charge(key_len.saturating_sub(PREFIX), put.value.len()))
}

impl Pending {
    pub fn apply(&mut self, commit: u64, change: Change) {
        let (key, put) = match change {
            Change::Put(key, value) => (key, Some(Put { commit, value })),
            Change::Delete(key) => (key, None),
            Change::DeleteRange(start, end) if start < end => {
                let range = start.into_vec()..end.into_vec();
                for (key, put) in self.rows.extract_if(&range.start..&range.end, |_, _| true) {
                    self.charged -= charge_of(key.len(), &put);
                }
                return self.deleted.insert(range);
            }
            Change::DeleteRange(..) => return,
        };
        self.charged += charge_of(key.len(), &put);
        let key_len = key.len();
        self.charged -=
            self.rows.insert(key.into_vec(), put).map_or(0, |old| charge_of(key_len, &old));
    }

    /// How many steps it has.
    pub fn len(&self) -> usize {
        self.deleted.len() + self.rows.len()
    }

    /// In the order of their keys, so that each page is read and written once. No step undoes an
    /// earlier one.
    pub fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        let (mut ranges, mut rows) = (self.deleted.iter().peekable(), self.rows.iter().peekable());
        std::iter::from_fn(move || {
            let is_next =
                |range: &Range<&[u8]>| rows.peek().is_none_or(|(key, _)| range.start <= &key[..]);
            if let Some(range) = ranges.next_if(is_next) {
                return Some(Step::DeleteRange(range.start, range.end));
            }
            Some(match rows.next()? {
                (key, Some(Put { commit, value })) => {
                    Step::Put(StoredRow { commit: *commit, key, value })
                }
                (key, None) => Step::Delete(key),
            })
        })
    }

    pub fn deletes(&self) -> impl Iterator<Item = Step<'_>> {
        self.steps().filter(|step| !matches!(step, Step::Put(_)))
    }

    /// These come after the deletes.
    pub fn puts(&self) -> impl Iterator<Item = Step<'_>> {
        self.steps().filter(|step| matches!(step, Step::Put(_)))
    }

    /// Whether a checkpoint would delete any row of the tables.
    pub fn deletes_from(&self, tables: &Reader) -> Result<bool, Fault> {
        for step in self.deletes() {
            let range = match step {
                Step::DeleteRange(start, end) => start..end,
                Step::Delete(key) | Step::Put(StoredRow { key, .. }) => key..&after(key)[..],
            };
            if tables.scan(range, |_, _| ControlFlow::Break(()))?.is_break() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives `visit` each key of `range` and its value, which is `None` if it is damaged. Returns
    /// how many bytes of the tables were read in vain, as their rows are deleted or replaced here.
    pub fn scan(
        &self,
        tables: &Reader,
        range: Range<&[u8]>,
        mut visit: impl FnMut(&[u8], Option<&[u8]>) -> ControlFlow<()>,
    ) -> Result<usize, Fault> {
        if range.is_empty() {
            return Ok(0);
        }
        let ours = self.rows.range::<[u8], _>((Included(range.start), Excluded(range.end)));
        let (mut ours, mut in_vain) = (ours.peekable(), 0);
        for gap in self.deleted.gaps(range) {
            let flow = tables.scan(gap, |key, row| {
                while let Some((our_key, put)) = ours.next_if(|(ours, _)| ours[..] <= *key) {
                    if let Some(put) = put {
                        visit(our_key, Some(&put.value))?;
                    }
                    if our_key == key {
                        in_vain += row.len();
                        return ControlFlow::Continue(());
                    }
                }
                visit(key, tables.decode(key, row).map(|row| row.value))
            })?;
            if flow.is_break() {
                return Ok(in_vain);
            }
        }
        let mut puts = ours.filter_map(|(key, put)| Some((key, &put.as_ref()?.value)));
        let _ = puts.try_for_each(|(key, value)| visit(key, Some(value)));
        Ok(in_vain)
    }
}
