//! The log of commits that the tables on disk do not hold yet.
//!
//! A redb commit writes six or more scattered pages. A log record is one run of pages in space that
//! is already allocated, which is quicker and wears flash less. Each record starts on
//! a page of its own, so a torn write cannot harm an earlier one. Records carry the number of the
//! checkpoint that they follow, so a new checkpoint empties the log without touching it.

use bytes::Buf;

use super::medium::{Medium, PAGE};
use crate::StoreError;
use crate::checksum::{self, seal, unseal};
use crate::write::TableChanges;

const START: u64 = PAGE;
pub(super) const END: u64 = 1 << 20;
/// A larger commit gains too little from the log to be worth writing twice.
const LARGEST_RECORD: usize = 256 << 10;
const HEADER: usize = 2 * size_of::<u64>() + size_of::<u32>();

pub(super) struct Log {
    store: u64,
    /// The checkpoint that its records follow.
    checkpoint: u64,
    /// Where the next record goes.
    next: u64,
    buffer: Vec<u8>,
}

/// Writes real zeros, so that no later record has to wait for the file system to find it room.
pub(super) fn create(medium: &Medium) -> Result<(), redb::Error> {
    medium.set_len(END)?;
    medium.write_and_sync(START, &vec![0; (END - START) as usize])
}

impl Log {
    /// Gives the log, and the changes that it holds on top of `checkpoint`.
    pub fn open(
        medium: &Medium,
        store: u64,
        checkpoint: u64,
    ) -> Result<(Self, Vec<TableChanges>), StoreError> {
        let area = medium.read(START, END - START).map_err(medium.failed("open"))?;
        let damaged = |problem: &str| StoreError::Damaged(problem.into());
        let (mut changes, mut next) = (Vec::new(), 0);
        for at in (0..area.len()).step_by(PAGE as usize) {
            // Each record was on disk before the next was begun, so only the last can be torn.
            match record(&area[at..], store).filter(|_| at >= next) {
                Some((later, _)) if later > checkpoint => {
                    return Err(damaged("its last checkpoint is missing"));
                }
                Some((current, _)) if current == checkpoint && at > next => {
                    return Err(damaged("a commit in the middle of its log cannot be read"));
                }
                Some((current, payload)) if current == checkpoint => {
                    let commit: Vec<TableChanges> = rmp_serde::from_slice(payload)
                        .map_err(|_| damaged("its log holds an unknown change"))?;
                    changes.extend(commit);
                    next = at + padded(HEADER + payload.len() + checksum::BYTES);
                }
                _ => {}
            }
        }
        // After a crash or a failed sync, what was read may be only in the system's cache.
        if next > 0 {
            medium.write_and_sync(START, &area[..next]).map_err(medium.failed("open"))?;
        }
        Ok((Self { store, checkpoint, next: START + next as u64, buffer: Vec::new() }, changes))
    }

    /// Puts `changes`, which hold about `bytes`, on disk. `false` means that there is no room.
    pub fn append(
        &mut self,
        medium: &Medium,
        changes: &[TableChanges],
        bytes: usize,
    ) -> Result<bool, redb::Error> {
        if bytes > LARGEST_RECORD {
            return Ok(false);
        }
        let mut record = std::mem::take(&mut self.buffer);
        record.clear();
        record.extend(self.store.to_le_bytes().into_iter().chain(self.checkpoint.to_le_bytes()));
        record.resize(HEADER, 0);
        rmp_serde::encode::write(&mut record, changes).expect("bytes and strings always encode");
        let length = (record.len() - HEADER) as u32;
        record[HEADER - size_of::<u32>()..HEADER].copy_from_slice(&length.to_le_bytes());
        self.buffer = seal(record);
        // Whole pages, so that the system need not read the rest of one first.
        self.buffer.resize(padded(self.buffer.len()), 0);
        let end = self.next + self.buffer.len() as u64;
        if end > END {
            return Ok(false);
        }
        medium.write_and_sync(self.next, &self.buffer)?;
        self.next = end;
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.next == START
    }

    /// Has `checkpoint` put everything in the tables on disk under a new number, and starts over.
    pub fn empty(
        &mut self,
        checkpoint: impl FnOnce(u64) -> Result<(), redb::Error>,
    ) -> Result<(), redb::Error> {
        checkpoint(self.checkpoint + 1)?;
        (self.checkpoint, self.next) = (self.checkpoint + 1, START);
        Ok(())
    }
}

/// The checkpoint number and payload of the record that `bytes` start with, if there is one.
fn record(bytes: &[u8], store: u64) -> Option<(u64, &[u8])> {
    let mut header = bytes.strip_prefix(&store.to_le_bytes())?;
    let (checkpoint, length) = (header.get_u64_le(), header.get_u32_le() as usize);
    let sealed = bytes.get(..length.checked_add(HEADER + checksum::BYTES)?)?;
    Some((checkpoint, &unseal(sealed, "a commit").ok()?[HEADER..]))
}

fn padded(length: usize) -> usize {
    length.next_multiple_of(PAGE as usize)
}
