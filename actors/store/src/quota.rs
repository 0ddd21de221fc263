//! How a quota is shared out, and what a row costs.

const PAGE: usize = 4 << 10;
/// What the store and redb add to a key and its value.
const ROW_OVERHEAD: usize = 23;

/// The least [`Store::quota`](crate::Store::quota): 8 MiB.
pub const MIN_QUOTA: u64 = 8 << 20;

/// The disk space that one row is expected to take, with rounding and the slack in its page.
pub const fn charge(key_len: usize, value_len: usize) -> u64 {
    let row = key_len + value_len + ROW_OVERHEAD;
    // Small rows share pages, which may be half empty. Any other takes a power of two to itself.
    (if row <= PAGE / 2 { 2 * row } else { row.next_power_of_two() }) as u64
}

pub(crate) fn capacity(quota: u64) -> u64 {
    quota - quota / 8 - (4 << 20)
}
