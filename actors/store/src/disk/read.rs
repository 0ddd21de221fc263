//! Scans, and what becomes of the damaged rows that they meet.

use std::ops::{ControlFlow, Range};

use super::Disk;
use crate::fault::Fault;
use crate::key::PREFIX;
use crate::write::Change;
use crate::{Row, ScanLimit, StoreError};

/// Once scans have passed over this many bytes of deleted rows, a checkpoint is cheaper.
const MOST_IN_VAIN: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnDamage {
    Fail,
    PassOver,
}

pub(crate) struct Scan {
    pub range: Range<Vec<u8>>,
    pub limit: ScanLimit,
    pub on_damage: OnDamage,
}

impl Disk {
    /// Damaged rows are counted and deleted. The inner error is about one of them.
    pub fn scan(&mut self, scan: &Scan) -> Result<Result<Vec<Row>, StoreError>, Fault> {
        let (mut rows, mut bytes, mut damaged) = (Vec::new(), 0, Vec::new());
        let range = &scan.range.start[..]..&scan.range.end[..];
        self.read_in_vain += self.pending.scan(&self.tables.reader()?, range, |key, value| {
            let done = match value {
                Some(value) => {
                    bytes += key.len() - PREFIX + value.len();
                    rows.push(Row { key: key[PREFIX..].to_vec(), value: value.to_vec() });
                    rows.len() >= scan.limit.rows || bytes >= scan.limit.bytes
                }
                None => {
                    damaged.push(key.to_vec());
                    scan.on_damage == OnDamage::Fail
                }
            };
            if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let errors: Vec<_> = damaged.into_iter().map(|key| self.drop_damaged(key)).collect();
        let error = errors.into_iter().next().filter(|_| scan.on_damage == OnDamage::Fail);
        Ok(error.map_or(Ok(rows), Err))
    }

    /// The delete and the count reach the disk together, at the next checkpoint. If they do not,
    /// the row is found again.
    fn drop_damaged(&mut self, key: Vec<u8>) -> StoreError {
        let error = StoreError::Damaged(format!(
            "the row with the key \"{}\" in {} does not match its checksum, and has been deleted",
            key[PREFIX..].escape_ascii(),
            self.medium.path.display()
        ));
        tracing::error!(%error);
        self.pending.apply(self.log.last, Change::Delete(key.into()));
        self.state.damaged += 1;
        self.state_changed = true;
        error
    }

    /// Whether reading, opening or a commit has left something for a checkpoint to do.
    pub fn wants_checkpoint(&self) -> bool {
        self.state_changed || self.log.is_full() || self.read_in_vain > MOST_IN_VAIN
    }
}
