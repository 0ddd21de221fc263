//! Checking a commit's writes, and making them.

use std::collections::HashSet;
use std::sync::Arc;

use super::stored::{Now, Progress, State, Stored};
use super::table::Table;
use crate::engine::{Breach, Commit, MOST_COLUMNS, MOST_KINDS, Mode, Past, Put, Settle};
use crate::{SpaceError, Value};

/// Writes that have passed their checks, and are not in the table yet.
#[derive(Default)]
pub(super) struct Staged {
    pub entries: Vec<Stored>,
    ids: HashSet<(usize, Arc<str>)>,
    bytes: u64,
}

impl Table {
    /// Checks `puts` against the table and `staged`, and adds them there. `completed` are the slots
    /// that will be gone by then. It gives `false` if they have to wait for `staged` to be made.
    pub fn stage(
        &mut self,
        puts: &[Put],
        completed: Option<&[u32]>,
        staged: &mut Staged,
        now: Now,
    ) -> Result<bool, SpaceError> {
        let is_staged = |put: &Put| {
            self.kind_of_name
                .get(&put.kind)
                .is_some_and(|kind| staged.ids.contains(&(*kind, put.id.clone())))
        };
        if !staged.ids.is_empty() && puts.iter().any(is_staged) {
            return Ok(false);
        }
        let gone: HashSet<_> = completed.unwrap_or_default().iter().copied().collect();
        let mut own = Staged {
            entries: Vec::with_capacity(puts.len()),
            ids: HashSet::with_capacity(puts.len()),
            bytes: 0,
        };
        let mut freed: u64 = gone.iter().map(|slot| self.slots[*slot].size()).sum();
        for put in puts {
            let kind = match own.entries.last() {
                Some(last) if self.kinds[last.kind].name == put.kind => last.kind,
                _ => self.kind_for(put)?,
            };
            let mut entry = self.entry(kind, put, now)?;
            let kind = &self.kinds[entry.kind];
            if !own.ids.insert((entry.kind, entry.id.clone())) {
                return Err(Breach::WrittenTwice(put).into());
            }
            match (
                kind.ids.get(&entry.id).map(|slot| (gone.contains(slot), &self.slots[*slot])),
                put.mode,
            ) {
                (None, Mode::Update) => return Err(SpaceError::Missing(put.name())),
                (None, _) | (Some((true, _)), Mode::Insert) => {}
                (Some((true, old)), _) => entry.number = old.number,
                (Some(_), Mode::Insert) => return Err(SpaceError::Exists(put.name())),
                (Some((_, old)), _)
                    if matches!(old.progress.state, State::Leased(_) | State::Dead) =>
                {
                    return Err(SpaceError::Held(put.name()));
                }
                (Some((_, old)), _) => (entry.number, freed) = (old.number, freed + old.size()),
            }
            own.bytes += entry.size();
            own.entries.push(entry);
        }

        // Only completions make room, so their results may go well past the limit.
        let limit = self.limits.bytes.saturating_mul(if completed.is_some() { 2 } else { 1 });
        let growth = own.bytes.saturating_sub(freed);
        if growth > limit {
            return Err(Breach::NeverFits { bytes: growth, capacity: self.limits.bytes }.into());
        }
        if growth > 0 && self.bytes + staged.bytes + growth > limit {
            return Err(SpaceError::Full);
        }
        if staged.entries.is_empty() {
            *staged = Staged { bytes: growth, ..own };
        } else {
            staged.entries.append(&mut own.entries);
            staged.ids.extend(own.ids);
            staged.bytes += growth;
        }
        Ok(true)
    }

    fn kind_for(&mut self, put: &Put) -> Result<usize, SpaceError> {
        if self.kinds.len() >= MOST_KINDS && !self.kind_of_name.contains_key(&put.kind) {
            return Err(Breach::TooManyKinds.into());
        }
        Ok(self.kind(&put.kind))
    }

    fn entry(&mut self, kind: usize, put: &Put, now: Now) -> Result<Stored, SpaceError> {
        let Put { columns, id, route, group, mut values, payload, delay, lifetime, past, .. } =
            put.clone();
        let number = self.next_number();
        let known = &mut self.kinds[kind];
        if !known.columns.iter().take(columns.len()).eq(columns.iter().map(|column| &column.name)) {
            let new = columns.iter().filter(|column| !known.columns.contains(&column.name)).count();
            if known.columns.len() + new > MOST_COLUMNS {
                return Err(Breach::TooManyColumns.into());
            }
            values = arrange(&values, columns.iter().map(|column| known.column(&column.name)));
        }
        let Past { age, attempts, reason, is_dead } = past.map(|past| *past).unwrap_or_default();
        let state = match delay.is_zero() {
            _ if is_dead => State::Dead,
            true => State::Ready,
            false => State::Hidden(now.after(delay)),
        };
        Ok(Stored {
            number,
            revision: number,
            id,
            route,
            group,
            values,
            payload,
            written: now.stamp.saturating_sub(age.as_millis() as u64),
            expires: lifetime.map(|lifetime| now.after(lifetime)),
            progress: Progress { state, attempts, reason },
            kind,
            partition: 0,
            row: 0,
        })
    }

    /// Adds staged entries to the journal.
    pub fn note(&mut self, staged: &mut Staged) {
        if let Some(journal) = &mut self.journal {
            staged
                .entries
                .iter_mut()
                .for_each(|entry| journal.note_entry(&self.kinds[entry.kind], entry));
        }
    }

    /// Puts staged entries that the journal has in the table.
    pub fn make(&mut self, staged: Staged) {
        for entry in staged.entries {
            // Only an update has an older number than its revision.
            if entry.number < entry.revision
                && let Some(&old) = self.kinds[entry.kind].ids.get(&entry.id)
            {
                self.evict(old);
            }
            self.insert(entry);
        }
    }

    /// Makes all of a commit at once, or none of it.
    pub fn commit(
        &mut self,
        Commit { lease, puts, condemned, withdrawn, session }: Commit,
        now: Now,
    ) -> Result<(), SpaceError> {
        self.roster.check(session)?;
        let held = lease
            .as_ref()
            .map(|(token, _)| self.leases.get(token).ok_or(SpaceError::LeaseLost))
            .transpose()?;
        let completes = !puts.is_empty() && matches!(lease, Some((_, Settle::Complete)));
        let (completed, mut staged) =
            (held.filter(|_| completes).map(|held| held.slots.clone()), Staged::default());
        self.stage(&puts, completed.as_deref(), &mut staged, now)?;
        lease.into_iter().for_each(|(token, settle)| self.settle(token, settle, now));
        self.note(&mut staged);
        self.make(staged);
        condemned.into_iter().for_each(|entry| self.condemn(entry));
        withdrawn.into_iter().for_each(|id| self.withdraw(id));
        Ok(())
    }
}

/// Moves each value to its place.
pub(super) fn arrange(values: &[Value], places: impl IntoIterator<Item = usize>) -> Arc<[Value]> {
    let mut arranged = Vec::with_capacity(values.len());
    for (value, place) in values.iter().zip(places) {
        arranged.resize(arranged.len().max(place + 1), Value::Missing);
        arranged[place] = value.clone();
    }
    arranged.into()
}
