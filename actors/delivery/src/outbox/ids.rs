//! The ids of recent pushes.

use std::collections::{HashSet, VecDeque};

use callboard_store::charge;
use callboard_store::queue::Changes;
use sha2::{Digest, Sha256};

/// Ids to a row. The last row is written again with each new id.
const ROW: usize = 32;
const ROW_CHARGE: u64 = charge(9, ROW * size_of::<u128>());

/// Stands for an id in a lane. Nobody can make two collide, which would drop an item.
pub(super) fn digest(tag: &str, id: &[u8]) -> u128 {
    let hash = Sha256::new().chain_update([tag.len() as u8]).chain_update(tag).chain_update(id);
    u128::from_le_bytes(*hash.finalize().first_chunk().expect("it has 32 bytes"))
}

pub(super) struct Ids {
    rows: VecDeque<(u64, Vec<u128>)>,
    known: HashSet<u128>,
    most_rows: u64,
}

impl Ids {
    /// Remembers at least `window` ids, unless that would take over an eighth of `capacity`.
    pub fn new(rows: Vec<(u64, Vec<u128>)>, window: usize, capacity: u64) -> Self {
        let known = rows.iter().flat_map(|(_, ids)| ids).copied().collect();
        let most_rows = (window.div_ceil(ROW) as u64).min(capacity / 8 / ROW_CHARGE) + 1;
        Self { rows: rows.into(), known, most_rows }
    }

    pub fn contains(&self, id: u128) -> bool {
        self.known.contains(&id)
    }

    pub fn charge(&self) -> u64 {
        self.rows.len() as u64 * ROW_CHARGE
    }

    /// Adds the rows that hold `new` to `changes`, and gives them for [`apply`](Self::apply).
    pub fn write(&self, new: HashSet<u128>, changes: &mut Changes) -> Vec<(u64, Vec<u128>)> {
        if new.is_empty() {
            return Vec::new();
        }
        let (first, ids) = match self.rows.back() {
            Some((row, ids)) if ids.len() < ROW => (*row, &ids[..]),
            full => (full.map_or(0, |(row, _)| row + 1), &[][..]),
        };
        let ids: Vec<_> = ids.iter().copied().chain(new).collect();
        let rows: Vec<_> = (first..).zip(ids.chunks(ROW).map(<[_]>::to_vec)).collect();
        rows.iter().for_each(|(row, ids)| changes.put_ids(*row, ids));
        if let keep_from @ 1.. = (first + rows.len() as u64).saturating_sub(self.most_rows) {
            changes.delete_ids(keep_from);
        }
        rows
    }

    pub fn apply(&mut self, rows: Vec<(u64, Vec<u128>)>) {
        for (row, ids) in rows {
            self.rows.pop_back_if(|(last, _)| *last == row);
            self.known.extend(&ids);
            self.rows.push_back((row, ids));
            while let Some((_, old)) =
                self.rows.pop_front_if(|(old, _)| *old + self.most_rows <= row)
            {
                old.iter().for_each(|id| _ = self.known.remove(id));
            }
        }
    }
}
