//! Giving entries up to another space.

use std::collections::HashSet;
use std::time::Duration;

use super::stored::{Now, State, Stored};
use super::table::Table;
use crate::engine::{Exported, Mode, Past, Put};
use crate::{Column, SpaceError};

const MOST_ENTRIES: usize = 10_000;
const MOST_BYTES: u64 = 8 << 20;

impl Table {
    /// Removes the entries with these revisions, and gives the oldest of the rest.
    pub fn export(&mut self, arrived: Vec<u64>, now: Now) -> Result<Exported, SpaceError> {
        if !self.leases.is_empty() || self.roster.is_in_use() {
            let rule = "a space cannot be moved while it has leases or nodes; stop them first";
            return Err(SpaceError::Refused(rule.into()));
        }
        let arrived: HashSet<_> = arrived.into_iter().collect();
        let slots = self.kinds.iter().flat_map(|kind| kind.ids.values().copied());
        let (gone, mut rest): (Vec<_>, Vec<_>) =
            slots.partition(|slot| arrived.contains(&self.slots[*slot].revision));
        gone.into_iter().for_each(|slot| self.remove(slot));
        if rest.len() > MOST_ENTRIES {
            rest.select_nth_unstable_by_key(MOST_ENTRIES, |slot| self.slots[*slot].number);
            rest.truncate(MOST_ENTRIES);
        }
        rest.sort_unstable_by_key(|slot| self.slots[*slot].number);
        let mut bytes = 0;
        let entries = rest.iter().map(|slot| &self.slots[*slot]).take_while(|entry| {
            let fits = bytes < MOST_BYTES;
            bytes += entry.size();
            fits
        });
        let (puts, revisions) = entries.map(|entry| (self.put(entry, now), entry.revision)).unzip();
        Ok(Exported { nonce: self.nonce, puts, revisions })
    }

    fn put(&self, entry: &Stored, now: Now) -> Put {
        let Stored { id, route, group, payload, progress, .. } = entry.clone();
        let kind = &self.kinds[entry.kind];
        let present = kind.columns.iter().zip(&*entry.values).filter_map(|(name, value)| {
            Some((Column { name: name.clone(), kind: value.kind()? }, value.clone()))
        });
        let (columns, values): (Vec<_>, Vec<_>) = present.unzip();
        let left = |until: u64| Duration::from_millis(until.saturating_sub(now.stamp));
        Put {
            kind: kind.name.clone(),
            columns: columns.into(),
            id,
            route,
            group,
            values: values.into(),
            payload,
            delay: if let State::Hidden(until) = progress.state { left(until) } else { left(0) },
            lifetime: entry.expires.map(left),
            mode: Mode::Insert,
            past: Some(Box::new(Past {
                age: Duration::from_millis(now.stamp.saturating_sub(entry.written)),
                attempts: progress.attempts,
                reason: progress.reason,
                is_dead: progress.state == State::Dead,
            })),
        }
    }
}
