//! The log's records, and which of them count after a crash.

use bytes::{Buf, BufMut};
use memchr::memmem;

use super::log::RECORDS;
use super::pending::Pending;
use super::row::Mark;
use crate::checksum;
use crate::fault::Fault;
use crate::medium::Medium;
use crate::write::Change;

const HEAD: usize = 3 * size_of::<u64>() + size_of::<u32>();
/// No store gets this far. If the numbers wrapped, new commits would be taken for old ones.
const MOST_COMMITS: u64 = u64::MAX / 2;

pub(super) struct Record<'a> {
    /// 0 for a receipt, which has no changes.
    commit: u64,
    /// The last commit that was on disk when this was written.
    synced: u64,
    changes: &'a [u8],
    /// Where in the file it ends.
    end: u64,
}

/// Records start with the opposite of the rows' mark.
fn start(mark: Mark) -> [u8; 8] {
    (!mark.0).to_le_bytes()
}

/// It depends on the record's place, so a copy of a record within a value is not one.
fn checksum(at: u64, bytes: &[u8]) -> [u8; checksum::BYTES] {
    (crc32fast::hash(bytes) ^ at as u32).to_le_bytes()
}

impl<'a> Record<'a> {
    pub fn encode(
        out: &mut Vec<u8>,
        mark: Mark,
        at: u64,
        commit: u64,
        synced: u64,
        changes: &[Change],
    ) {
        out.clear();
        out.put_slice(&start(mark));
        out.put_u64_le(commit);
        out.put_u64_le(synced);
        out.resize(HEAD, 0);
        rmp_serde::encode::write(out, changes).expect("bytes always encode");
        let length = (out.len() - HEAD) as u32;
        out[HEAD - size_of::<u32>()..HEAD].copy_from_slice(&length.to_le_bytes());
        out.put_slice(&checksum(at, out));
    }

    /// The record that `bytes`, which are at `at` in the file, start with.
    fn decode(bytes: &'a [u8], at: u64) -> Option<Self> {
        let mut head = bytes.get(size_of::<u64>()..HEAD)?;
        let (commit, synced, length) = (head.get_u64_le(), head.get_u64_le(), head.get_u32_le());
        let (body, rest) = bytes.split_at_checked(HEAD.checked_add(length as usize)?)?;
        let end = at + (body.len() + checksum::BYTES) as u64;
        let record = Self { commit, synced, changes: &body[HEAD..], end };
        rest.starts_with(&checksum(at, body)).then_some(record)
    }
}

/// What the log holds on top of a checkpoint.
pub(super) struct Replay {
    pub pending: Pending,
    /// The highest number that any commit is known to have had.
    pub last: u64,
    /// Where in the file the last record that counts ends.
    pub end: u64,
    /// How many acknowledged commits are missing.
    pub lost: u64,
}

impl Replay {
    /// The store is known to have acknowledged every commit up to `acknowledged`.
    pub fn read(
        medium: &Medium,
        mark: Mark,
        checkpoint: u64,
        acknowledged: u64,
    ) -> Result<Self, Fault> {
        let (area, start) = (medium.read(RECORDS)?, start(mark));
        let mut records: Vec<_> = memmem::find_iter(&area, &start)
            .filter_map(|at| Record::decode(&area[at..], RECORDS.start + at as u64))
            .collect();
        records.sort_by_key(|record| record.commit);
        let synced = records.iter().map(|record| record.synced).max().unwrap_or(0);
        let newest = records.last().map_or(0, |record| record.commit);
        let last = checkpoint.max(acknowledged).max(synced).max(newest);
        if last > MOST_COMMITS {
            return Err(Fault::Damaged(format!("it claims to have made {last} commits")));
        }

        let (mut pending, mut end) = (Pending::default(), RECORDS.start);
        let (mut replayed, mut previous) = (0, checkpoint);
        for record in records.iter().filter(|record| record.commit > checkpoint) {
            // A missing commit that was on disk has been damaged, and the rest can go on without
            // it. One that was never synced fell to a power cut, and what survives is a prefix.
            if record.commit - 1 > previous.max(synced) {
                break;
            }
            let changes: Vec<Change> = rmp_serde::from_slice(record.changes)
                .map_err(|_| Fault::Damaged("the log holds an unknown change".into()))?;
            changes.into_iter().for_each(|change| pending.apply(record.commit, change));
            (replayed, previous, end) = (replayed + 1, record.commit, end.max(record.end));
        }
        Ok(Self { pending, last, end, lost: (last - checkpoint).saturating_sub(replayed) })
    }
}
