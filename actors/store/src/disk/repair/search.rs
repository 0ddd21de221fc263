//! Finding intact rows in raw bytes, by their mark.

use std::ops::Range;

use memchr::memmem;

use crate::disk::row::{self, Mark, StoredRow};
use crate::fault::Fault;
use crate::medium::Medium;
use crate::{MAX_KEY_BYTES, MAX_WRITE_BYTES};

const WINDOW: u64 = 1 << 20;
const LARGEST_ROW: usize = MAX_WRITE_BYTES + MAX_KEY_BYTES;

type Visit<'a> = &'a mut dyn FnMut(StoredRow) -> Result<(), Fault>;

/// Gives `visit` each intact row that lies within `bytes`.
pub(super) fn in_bytes(mut bytes: &[u8], mark: Mark, visit: Visit) -> Result<(), Fault> {
    while let Some(at) = memmem::find(bytes, &mark.0.to_le_bytes()) {
        bytes = &bytes[at..];
        let whole = StoredRow::size(bytes).and_then(|size| bytes.get(..size));
        let row = whole.and_then(|whole| Some((whole.len(), StoredRow::decode(whole, mark)?)));
        // What is inside an intact row is its value, whatever it looks like.
        bytes = &bytes[row.map_or(Ok(1), |(size, row)| visit(row).map(|()| size))?..];
    }
    Ok(())
}

/// The same for a part of `medium`, of which it holds one window or one row at a time.
pub(super) fn in_medium(
    medium: &Medium,
    Range { mut start, end }: Range<u64>,
    mark: Mark,
    visit: Visit,
) -> Result<(), Fault> {
    while start + (row::HEAD as u64) < end {
        let (base, window) = (start, medium.read(start..end.min(start + WINDOW))?);
        // Rows that start later have their heads in the next window.
        let searched = window.len() - row::HEAD;
        for at in memmem::find_iter(&window, &mark.0.to_le_bytes()).take_while(|at| *at < searched)
        {
            let offset = base + at as u64;
            let fits = |size: &usize| *size <= LARGEST_ROW && offset + *size as u64 <= end;
            let size = StoredRow::size(&window[at..]).filter(|size| offset >= start && fits(size));
            let Some(size) = size else { continue };
            let bytes = match window[at..].get(..size) {
                Some(bytes) => bytes,
                None => &medium.read(offset..offset + size as u64)?,
            };
            if let Some(row) = StoredRow::decode(bytes, mark) {
                visit(row)?;
                start = offset + size as u64;
            }
        }
        start = start.max(base + searched as u64);
    }
    Ok(())
}
