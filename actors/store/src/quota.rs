//! How a quota is shared out, and what a row costs.

use crate::disk::{LOG_END, row};
use crate::key::PREFIX;
use crate::medium::PAGE;

/// The least [`Store::quota`](crate::Store::quota): 8 MiB.
pub const MIN_QUOTA: u64 = 8 * MIB;
pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const LEAST_RESERVE: u64 = MIB;
/// What redb adds to a row: two offsets, and the header of a page.
const REDB_OVERHEAD: usize = 12;

/// The disk space that one row is expected to take, with rounding and the slack in its page.
pub const fn charge(key_len: usize, value_len: usize) -> u64 {
    let row = (row_overhead(key_len) + value_len) as u64;
    // Small rows share pages, which may be half empty. Any other takes a power of two to itself.
    if row <= PAGE / 2 { 2 * row } else { row.next_power_of_two() }
}

/// All that a row takes beside its value. The key is held by redb, and again inside the row.
pub(crate) const fn row_overhead(key_len: usize) -> usize {
    REDB_OVERHEAD + row::OVERHEAD + 2 * (PREFIX + key_len)
}

/// The parts of a quota: the log, the reserve, the rows, and headroom.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub quota: u64,
}

impl Budget {
    /// Held in a file of its own, and given up when the disk is full.
    pub fn reserve(self) -> u64 {
        (self.quota / 32).clamp(LEAST_RESERVE, 8 * MIB).next_multiple_of(PAGE)
    }

    /// Half of it is for free pages that redb has not used again. The other half is for the copies
    /// that a checkpoint makes, and for completing writes.
    pub fn headroom(self) -> u64 {
        MIB + self.quota / 8
    }

    /// The most that the tables may take.
    pub fn tables(self) -> u64 {
        self.quota - LOG_END - self.reserve()
    }

    /// The most that an ordinary write may bring the tables to.
    pub fn ceiling(self) -> u64 {
        self.tables() - self.headroom() / 2
    }

    /// The most that an ordinary write may bring the rows' charges to.
    pub fn capacity(self) -> u64 {
        self.tables() - self.headroom()
    }
}
