//! One commit in the making. It changes nothing in memory, so a failed one is simply dropped.

use std::collections::{BTreeMap, HashMap, HashSet};

use callboard_runtime::{Backoff, Outcome};
use callboard_store::{Keyspace, ScanLimit, StoreError, WriteBatch};
use futures_util::future::try_join_all;

use super::Claim;
use super::layout::{self, Grave, Key, Ledger, Record};
use crate::fate::{Fate, Run};
use crate::time::{Dial, Nanos, Readings};
use crate::{AlarmId, Repeat};

pub(super) struct Draft<'a> {
    keyspace: &'a Keyspace,
    pub ledger: Ledger,
    /// The rows to write, with `None` for one to delete.
    pub rows: BTreeMap<Key, Option<Vec<u8>>>,
    /// The rows that only get another payload, so that a claim on one still holds.
    pub amended: HashSet<Key>,
    /// Where the store has some ids, read ahead.
    known: HashMap<AlarmId, Option<Key>>,
    /// Whether it adds to what is stored, and so needs room under the store's quota.
    pub grows: bool,
    /// Whether the store has just refused to grow.
    pub is_full: bool,
    purges: bool,
}

/// A damaged row counts as missing, so that it blocks nothing. The store reports it.
pub(super) async fn read(keyspace: &Keyspace, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
    Ok(keyspace.scan_intact(key..=key, ScanLimit::default()).await?.pop().map(|row| row.value))
}

async fn look_up(keyspace: &Keyspace, id: &AlarmId) -> Result<Option<Key>, StoreError> {
    if let Some(home) = layout::home_key(id)
        && read(keyspace, &home).await?.is_some()
    {
        return Ok(Some(home));
    }
    let index = layout::index_key(id);
    Ok(read(keyspace, &index).await?.map(|place| layout::alarm_key(&place, &index)))
}

impl<'a> Draft<'a> {
    pub fn new(keyspace: &'a Keyspace, ledger: Ledger) -> Self {
        let (rows, amended, known) = Default::default();
        Self { keyspace, ledger, rows, amended, known, grows: false, is_full: false, purges: false }
    }

    /// Looks `ids` up together, which saves a wait for the store's thread each.
    pub async fn read_ahead(
        &mut self,
        ids: impl Iterator<Item = &AlarmId>,
    ) -> Result<(), StoreError> {
        let reads =
            ids.map(async |id| look_up(self.keyspace, id).await.map(|key| (id.clone(), key)));
        self.known = try_join_all(reads).await?.into_iter().collect();
        Ok(())
    }

    /// The key of a pending alarm whose id has been read ahead.
    pub fn locate(&self, id: &AlarmId) -> Option<Key> {
        self.known.get(id).cloned().flatten()
    }

    /// The same, with its record.
    pub async fn find(&self, id: &AlarmId) -> Result<Option<(Key, Record)>, StoreError> {
        let Some(key) = self.locate(id) else { return Ok(None) };
        let value = match self.rows.get(&key) {
            Some(drafted) => drafted.clone(),
            None => read(self.keyspace, &key).await?,
        };
        Ok(value.map(|value| (key, Record::salvage(&value))))
    }

    pub fn add(&mut self, id: &AlarmId, due: Nanos, value: Vec<u8>) {
        self.add_on(Dial::Wall, due, id, value);
    }

    fn add_on(&mut self, dial: Dial, at: Nanos, id: &AlarmId, value: Vec<u8>) {
        let place = layout::place(dial, at);
        let key = layout::alarm_key(&place, &layout::index_key(id));
        self.index(id, &key, Some(place));
        self.rows.insert(key, Some(value));
        self.ledger.pending += 1;
    }

    pub fn amend(&mut self, key: Key, value: Vec<u8>) {
        if self.rows.insert(key.clone(), Some(value)).is_none() {
            self.amended.insert(key);
        }
        self.grows = true;
    }

    pub fn remove(&mut self, id: &AlarmId, key: Key) {
        self.amended.remove(&key);
        self.index(id, &key, None);
        self.rows.insert(key, None);
        self.ledger.pending = self.ledger.pending.saturating_sub(1);
    }

    /// Notes that the alarm has come to `key`, or with no `place`, that it has left.
    fn index(&mut self, id: &AlarmId, key: &Key, place: Option<Vec<u8>>) {
        if let Some(known) = self.known.get_mut(id) {
            *known = place.is_some().then(|| key.clone());
        }
        if layout::home_key(id).as_ref() != Some(key) {
            self.rows.insert(layout::index_key(id), place);
        }
    }

    /// Ends an attempt at the alarm whose row holds `value`.
    pub fn settle(
        &mut self,
        (Claim { key, is_readable, .. }, value): (&Claim, &[u8]),
        outcome: &Outcome,
        backoff: &Backoff,
        now: Readings,
    ) {
        let (id, record) = (layout::id_in(key), Record::salvage(value));
        let repeat = record.repeat.clone().map(Repeat::parse).transpose();
        // A schedule whose time zone has gone from the system must not just stop.
        let lost = repeat.as_ref().err().map(|error| Outcome::Reject(error.to_string()));
        // No later run of an unreadable alarm could be offered either.
        let (repeat, due) = (repeat.ok().flatten().filter(|_| *is_readable), record.due(key));
        let run = Run { due, failures: record.failures, repeat: repeat.as_ref() };
        self.remove(&id, key.clone());
        match run.fate(lost.as_ref().unwrap_or(outcome), backoff, now) {
            Fate::Finished => {}
            Fate::Recurs(due) => self.add(&id, due, layout::encode(&record.afresh())),
            Fate::Retried { failures, at } => {
                let record = Record { due: Some(due), failures, ..record };
                self.add_on(Dial::Steady, at, &id, layout::encode(&record));
            }
            Fate::Rejected { why, next: None } => self.bury(id, due, why, record),
            Fate::Rejected { why, next: Some(next) } => {
                let record = record.afresh();
                self.add(&id, next, layout::encode(&record));
                // A schedule can make dead letters for ever, so they must keep to the quota. The
                // run has been counted and logged, and the alarm still has the payload.
                if !self.is_full {
                    self.grows = true;
                    self.bury(id, due, why, record);
                }
            }
        }
    }

    fn bury(&mut self, id: AlarmId, due: Nanos, why: &str, Record { payload, .. }: Record) {
        let grave = Grave { id, due, reason: why.into(), payload };
        self.ledger.buried += 1;
        self.rows.insert(layout::dead_key(self.ledger.buried), Some(layout::encode(&grave)));
    }

    /// Gives how many dead letters it removes.
    pub fn purge(&mut self, through: u64) -> u64 {
        let count = through.min(self.ledger.buried).saturating_sub(self.ledger.purged);
        self.ledger.purged += count;
        self.purges |= count > 0;
        count
    }

    /// Returns once it is on disk.
    pub async fn write(&self) -> Result<(), StoreError> {
        if self.rows.is_empty() && !self.purges {
            return Ok(());
        }
        let mut batch = WriteBatch::new();
        for (key, value) in &self.rows {
            match value {
                Some(value) => batch.put(self.keyspace, &key[..], &value[..]),
                None => batch.delete(self.keyspace, &key[..]),
            };
        }
        if self.purges {
            let purged = layout::dead_key(0)..=layout::dead_key(self.ledger.purged);
            batch.delete_range(self.keyspace, purged);
        }
        batch.put(self.keyspace, layout::LEDGER, layout::encode(&(layout::VERSION, self.ledger)));
        if !self.grows {
            batch.completing();
        }
        self.keyspace.store().write(batch).await
    }
}
