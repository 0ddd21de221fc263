//! Opening tables that fail their verification.

pub(super) mod layout;
mod mend;
mod salvage;
mod search;
mod walk;

use super::header::Header;
use super::state::State;
use super::tables::Tables;
use crate::fault::Fault;
use crate::medium::Medium;

/// Opens the tables as they are, or else mended in place, or else salvaged into a new file.
pub(super) fn open_tables(
    medium: &mut Medium,
    header: Header,
    epoch: u64,
) -> Result<(Tables, State), Fault> {
    let mut opened = Tables::open(medium, header.mark);
    if matches!(opened, Err(Fault::Damaged(_))) && mend::mend(medium, header.mark)? {
        opened = Tables::open(medium, header.mark);
    }
    match (opened, medium.file.clone()) {
        (Err(Fault::Damaged(how)), Some(file)) => {
            tracing::error!(file = %medium.path.display(), cause = %how, "salvaging the store");
            *medium = salvage::salvage(medium, &file, header, epoch)?;
            Tables::open(medium, header.mark)
        }
        (opened, _) => opened,
    }
}
