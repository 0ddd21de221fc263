//! Making redb accept tables in which only values are damaged.
//!
//! Values are most of a file, so most damage is of this kind. redb's checksums are set to match the
//! pages as they are now, which needs no room and no copy. Each damaged row still fails its own
//! checksum, and is reported and deleted by the first read that meets it.

use super::layout::{self, Link};
use super::walk::{Found, walk};
use crate::disk::row::{Mark, StoredRow};
use crate::disk::state;
use crate::fault::Fault;
use crate::medium::Medium;

/// With more damaged pages than this, the file is better kept aside as it is.
const MOST_LEAVES: usize = 1024;

/// Gives whether it changed anything. If it is cut short, the next opening salvages.
pub(super) fn mend(medium: &Medium, mark: Mark) -> Result<bool, Fault> {
    let mut paths: Option<Vec<Vec<Link>>> = Some(Vec::new());
    walk(medium, &mut |found| {
        match (found, &mut paths) {
            (Found::Leaf { intact: true, .. }, _) => {}
            (Found::Leaf { path, bytes, .. }, Some(paths))
                if paths.len() < MOST_LEAVES && has_only_damaged_values(bytes, mark) =>
            {
                paths.push(path.to_vec());
            }
            _ => paths = None,
        }
        Ok(())
    })?;
    let Some(paths) = paths.filter(|paths| !paths.is_empty()) else { return Ok(false) };
    let (file, pages) = (medium.path.display(), paths.len());
    tracing::warn!(%file, pages, "the store holds damaged rows");
    for link in paths.iter().flat_map(|path| path.iter().rev()) {
        if let Some(checksum) = link.checksum_of(&medium.read(link.extent.clone())?) {
            medium.write(link.checksum_at, &checksum.to_le_bytes())?;
        }
    }
    medium.sync()?;
    Ok(true)
}

/// Whether every row agrees with the leaf about its key and size, and some row is damaged. If none
/// is, the leaf is a stale one that a lost write left in place.
fn has_only_damaged_values(leaf: &[u8], mark: Mark) -> bool {
    let entries = layout::entries(leaf).unwrap_or_default();
    let agrees = |(key, row): &(&[u8], &[u8])| {
        StoredRow::unchecked(row, mark).is_some_and(|row| row.key == *key)
    };
    let mut damaged = entries.iter().filter(|(_, row)| StoredRow::decode(row, mark).is_none());
    entries.iter().all(agrees) && damaged.next().is_some_and(|(key, _)| *key != state::KEY)
}
