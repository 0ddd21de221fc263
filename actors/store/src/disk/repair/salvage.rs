//! Copying the intact rows of a damaged file into a new one.
//!
//! Rows come from the leaves that the tree still leads to, which hold exactly what was stored. Only
//! the keys whose leaves cannot be reached are searched for in the whole file. There the newest
//! version of each wins, and a deleted row can come back.
//!
//! The damaged file keeps its name and its lock until one rename replaces it, so a crash at any
//! point leaves a salvage to be done again.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use super::search;
use super::walk::{Found, walk};
use crate::disk::LOG_END;
use crate::disk::header::Header;
use crate::disk::ranges::Ranges;
use crate::disk::row::StoredRow;
use crate::disk::state::{self, State};
use crate::disk::tables::{Step, Tables};
use crate::fault::Fault;
use crate::key::{END, after};
use crate::medium::{LockedFile, Medium};

/// Rows are written once this many bytes of them are in memory.
const HELD_BYTES: usize = 4 << 20;
/// Counted for each, so that tiny ones are bounded too.
const HELD_OVERHEAD: usize = 128;

/// Gives the new file, which has taken the place of `old`.
pub(super) fn salvage(
    old: &Medium,
    old_file: &LockedFile,
    header: Header,
    epoch: u64,
) -> Result<Medium, Fault> {
    let path = old_file.beside("-salvage");
    let mut new = Medium::file(&path)?;
    let salvaged = fill(&new, old, old_file, header, epoch).and_then(|()| {
        let file = new.file.as_mut().and_then(Arc::get_mut);
        Ok(file.expect("the tables that shared it are closed").replace(old_file)?)
    });
    // Half a copy is of no use, and may be what fills the disk.
    salvaged.inspect_err(|_| drop(fs::remove_file(&path)))?;
    new.path = old.path.clone();
    Ok(new)
}

fn fill(
    new: &Medium,
    old: &Medium,
    old_file: &LockedFile,
    header: Header,
    epoch: u64,
) -> Result<(), Fault> {
    let mut log = old.read(0..old.len()?.min(LOG_END))?;
    log.resize(LOG_END as usize, 0);
    new.set_len(0)?;
    new.write(0, &log)?;
    header.restore(new)?;

    let mut copy = Copy::new(Tables::create(new, header.mark)?);
    let unreachable = copy_reachable(old, header, &mut copy)?;
    let searched = unreachable.len() > 0;
    if searched {
        search::in_medium(old, LOG_END..old.len()?, header.mark, &mut |row| {
            if unreachable.contains(row.key) { copy.add(row) } else { Ok(()) }
        })?;
    }
    copy.write_held()?;

    let Copy { mut tables, state: found, recorded, newest, .. } = copy;
    let lost = recorded.as_ref().map(|recorded| recorded.rows.saturating_sub(found.rows));
    let mut state = recorded.unwrap_or_else(|| State { checkpoint: newest, ..State::default() });
    (state.rows, state.charged) = (found.rows, found.charged);
    state.damaged += lost.unwrap_or(0);
    let summary = format!(
        "The store {} could not be opened, and was kept as {}. Rows salvaged: {}. Rows lost: {}.{}",
        old.path.display(),
        old_file.keep_aside()?.display(),
        found.rows,
        match lost {
            Some(lost) if !searched => lost.to_string(),
            Some(lost @ 1..) => format!("at least {lost}"),
            _ => "unknown".into(),
        },
        if searched { " Some deleted or replaced rows may be back." } else { "" },
    );
    state.recovered(epoch, true, summary);
    tables.write([], &mut state)?;
    tables.close()
}

/// Copies the rows that the tree leads to, and gives the keys that it has lost track of.
fn copy_reachable(old: &Medium, header: Header, copy: &mut Copy) -> Result<Ranges, Fault> {
    let (mut unreachable, mut next, mut in_gap) = (Ranges::default(), Vec::new(), false);
    walk(old, &mut |found| match found {
        Found::Leaf { bytes, .. } => search::in_bytes(bytes, header.mark, &mut |row| {
            if row.key >= &next[..] {
                let start = std::mem::replace(&mut next, after(row.key));
                if std::mem::take(&mut in_gap) && start[..] < *row.key {
                    unreachable.insert(start..row.key.to_vec());
                }
            }
            copy.add(row)
        }),
        Found::DamagedParent => Ok(()),
        Found::Unreachable => {
            in_gap = true;
            Ok(())
        }
    })?;
    if in_gap {
        unreachable.insert(next..END.to_vec());
    }
    Ok(unreachable)
}

/// New tables that keep the newest version of each row that they are given.
struct Copy {
    tables: Tables,
    state: State,
    /// Commits and values, by key.
    held: BTreeMap<Vec<u8>, (u64, Vec<u8>)>,
    held_bytes: usize,
    /// The newest state that the old file holds.
    recorded: Option<State>,
    /// The newest commit of any row.
    newest: u64,
}

impl Copy {
    fn new(tables: Tables) -> Self {
        let (state, held) = Default::default();
        Self { tables, state, held, held_bytes: 0, recorded: None, newest: 0 }
    }

    fn add(&mut self, row: StoredRow) -> Result<(), Fault> {
        self.newest = self.newest.max(row.commit);
        if row.key == state::KEY {
            let states = self.recorded.take().into_iter().chain(State::decode(row.value));
            self.recorded = states.max_by_key(|state| (state.checkpoint, state.damaged));
        } else if self.held.get(row.key).is_none_or(|(commit, _)| *commit <= row.commit) {
            self.held.insert(row.key.to_vec(), (row.commit, row.value.to_vec()));
            self.held_bytes += row.key.len() + row.value.len() + HELD_OVERHEAD;
        }
        if self.held_bytes >= HELD_BYTES { self.write_held() } else { Ok(()) }
    }

    fn write_held(&mut self) -> Result<(), Fault> {
        let (held, mut steps) = (std::mem::take(&mut self.held), Vec::new());
        let written = (self.state.rows > 0).then(|| self.tables.reader()).transpose()?;
        for (key, (commit, value)) in &held {
            let known = written.as_ref().map(|rows| rows.get(key, |row| Some(row.commit)));
            if known.transpose()?.flatten() <= Some(*commit) {
                steps.push(Step::Put(StoredRow { commit: *commit, key, value }));
            }
        }
        drop(written);
        self.held_bytes = 0;
        self.tables.write(steps, &mut self.state)
    }
}
