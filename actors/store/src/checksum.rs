//! Checksums on what is stored. Neither redb nor the disk checks what it reads.

use crate::StoreError;

pub(crate) const BYTES: usize = size_of::<u32>();

/// Appends the CRC-32 of `bytes`.
pub(crate) fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&bytes);
    bytes.extend(checksum.to_le_bytes());
    bytes
}

/// What was given to [`seal`], if it is intact.
pub(crate) fn unseal<'a>(sealed: &'a [u8], what: &str) -> Result<&'a [u8], StoreError> {
    match sealed.split_last_chunk() {
        Some((bytes, checksum)) if crc32fast::hash(bytes) == u32::from_le_bytes(*checksum) => {
            Ok(bytes)
        }
        _ => Err(StoreError::Damaged(format!("{what} does not match its checksum"))),
    }
}
