//! Rows as the tables hold them. Each says what it is, so it can be checked and found without redb.

use bytes::{Buf, BufMut};

use crate::checksum;

/// The mark, the commit, and the lengths of the key and the value.
pub(super) const HEAD: usize = 8 + 8 + 2 + 4;
pub(crate) const OVERHEAD: usize = HEAD + checksum::BYTES;

/// Starts every row of one store. It is random and never leaves the file, so no value that a user
/// makes up can pass for a row.
#[derive(Clone, Copy)]
pub(super) struct Mark(pub u64);

#[derive(Clone, Copy)]
pub(super) struct StoredRow<'a> {
    /// The number of the commit that wrote it.
    pub commit: u64,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> StoredRow<'a> {
    pub fn encode(&self, mark: Mark, out: &mut Vec<u8>) {
        out.clear();
        out.reserve(OVERHEAD + self.key.len() + self.value.len());
        out.put_u64_le(mark.0);
        out.put_u64_le(self.commit);
        out.put_u16_le(self.key.len() as u16);
        out.put_u32_le(self.value.len() as u32);
        out.put_slice(self.key);
        out.put_slice(self.value);
        out.put_u32_le(crc32fast::hash(out));
    }

    /// The size of the row that starts with `head`, by its own account.
    pub fn size(head: &[u8]) -> Option<usize> {
        let mut lengths = head.get(16..HEAD)?;
        (OVERHEAD + usize::from(lengths.get_u16_le())).checked_add(lengths.get_u32_le() as usize)
    }

    /// The row that `bytes` are, if it is intact.
    pub fn decode(bytes: &'a [u8], mark: Mark) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let row = Self::unchecked(bytes, mark)?;
        (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(row)
    }

    /// What `bytes` claim to be.
    pub fn unchecked(bytes: &'a [u8], mark: Mark) -> Option<Self> {
        let mut rest = bytes.strip_prefix(&mark.0.to_le_bytes())?;
        if Self::size(bytes)? != bytes.len() {
            return None;
        }
        let (commit, key, value) = (rest.get_u64_le(), rest.get_u16_le(), rest.get_u32_le());
        let (key, rest) = rest.split_at(key.into());
        Some(Self { commit, key, value: &rest[..value as usize] })
    }
}
