//! The first page of a store, which says that it is one, and making a new store.

use bytes::Buf;

use super::log;
use super::medium::{Medium, PAGE};
use super::tables::{self, Tables};
use crate::StoreError;
use crate::checksum::{self, seal, unseal};
use crate::queue::random_id;

const MAGIC: [u8; 16] = *b"Callboard store\n";
const FORMAT_VERSION: u64 = 1;
const SEALED: usize = MAGIC.len() + 2 * size_of::<u64>() + checksum::BYTES;
/// Written last when a store is made.
const READY: [u8; 8] = *b"complete";
const READY_AT: usize = 40;

/// The store's id. An empty medium, or one whose making was cut short, is made into a store first.
pub(super) fn read_or_create(medium: &Medium) -> Result<u64, StoreError> {
    let length = medium.len().map_err(medium.failed("open"))?;
    let page = medium.read(0, length.min(PAGE)).map_err(medium.failed("open"))?;
    let is_blank = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
    if (length == 0 || length == PAGE) && is_blank(&page) {
        return create(medium).map_err(medium.failed("open"));
    }
    let Some(mut fields) = page.strip_prefix(&MAGIC).filter(|_| length >= PAGE) else {
        return Err(StoreError::NotAStore(medium.path.clone()));
    };
    let (version, id) = (fields.get_u64_le(), fields.get_u64_le());
    unseal(&page[..SEALED], "the file's header")?;
    if version != FORMAT_VERSION {
        return Err(StoreError::NewerFormat { path: medium.path.clone(), version });
    }
    if is_blank(&page[READY_AT..]) {
        // Tables that can be read are never thrown away, whatever became of the mark.
        if length <= log::END
            || Tables::open(medium).and_then(|tables| tables.checkpoint()).is_err()
        {
            return create(medium).map_err(medium.failed("open"));
        }
        medium.write_and_sync(READY_AT as u64, &READY).map_err(medium.failed("open"))?;
    }
    Ok(id)
}

fn create(medium: &Medium) -> Result<u64, redb::Error> {
    let id = random_id();
    medium.set_len(PAGE)?;
    medium.write_and_sync(
        0,
        &seal([&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &id.to_le_bytes()].concat()),
    )?;
    log::create(medium)?;
    tables::create(medium)?;
    medium.write_and_sync(READY_AT as u64, &READY)?;
    Ok(id)
}
