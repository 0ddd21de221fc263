//! Reading the MessagePack in the store's own rows.

use serde::de::DeserializeOwned;

/// No row nests half as deep. The decoder's own limit is more than a thread's stack may hold.
const DEEPEST: usize = 16;

/// Whether a store could have counted this far. Then sums of such counts do not overflow.
pub(crate) fn are_plausible(counts: impl IntoIterator<Item = u64>) -> bool {
    counts.into_iter().all(|count| count < 1 << 60)
}

pub(crate) fn unpack<T: DeserializeOwned>(row: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(row);
    decoder.set_max_depth(DEEPEST);
    T::deserialize(&mut decoder)
}
