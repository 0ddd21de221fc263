//! The changes to a table, as numbered rows of a keyspace.
//!
//! A row for each entry would cost a page of the store's tree for each change. Here a commit appends
//! one row however scattered its entries are. Rows are deleted from the front only, so a removal is
//! never forgotten before the entry that it removes, and what is still wanted there is written again.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use callboard_store::timeline::Stamp;
use callboard_store::{Keyspace, WriteBatch, charge};
use serde::{Deserialize, Serialize};

use super::stored::{Progress, Stored};
use super::table::{Kind, Table};
use crate::engine::Name;

/// A row is closed at this size, so that most stay within the store's 64 KiB blocks.
const ROW_BYTES: usize = 60 << 10;
/// The journal may take this much, and three times what the entries would take afresh.
const SLACK: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    /// The type and the columns of the entries that follow in this row.
    #[serde(rename = "k")]
    Kind(Cow<'a, Name>, Cow<'a, [Name]>),
    /// It replaces any entry with its number.
    #[serde(rename = "e")]
    Entry(Cow<'a, Stored>),
    #[serde(rename = "p")]
    Progress(u64, Cow<'a, Progress>),
    #[serde(rename = "r")]
    Removal(u64),
    /// It ends each commit.
    #[serde(rename = "m")]
    Mark(Mark),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Mark {
    pub nonce: u64,
    pub counter: u64,
    pub stamp: Stamp,
    pub lead: Option<i64>,
    /// How long nodes may go on believing in their sessions.
    #[serde(default)]
    pub grace: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Journal {
    /// The number of the first of `rows`.
    first: u64,
    /// Rows before this are off the disk.
    deleted: u64,
    rows: VecDeque<Row>,
    /// The bytes of the last rows, which are not in a write yet.
    unwritten: Vec<Vec<u8>>,
    /// The type of the last entry in the last of those, and how many columns it had.
    kind: Option<(usize, usize)>,
    charged: u64,
    /// About what the entries would take if they were written afresh.
    live: u64,
}

#[derive(Default)]
struct Row {
    charge: u64,
    /// The slots of the entries that were written in it, and how many of them it still holds.
    slots: Vec<u32>,
    held: u32,
}

/// At least what an entry takes in a row.
fn weight(entry: &Stored) -> u64 {
    entry.size() - 300 + reason_bytes(&entry.progress)
}

fn reason_bytes(progress: &Progress) -> u64 {
    progress.reason.as_deref().map_or(0, str::len) as u64
}

impl Journal {
    /// Takes in a row that is on disk. Says how many are missing before it.
    pub fn recall(&mut self, number: u64, bytes: usize) -> u64 {
        if self.rows.is_empty() {
            (self.first, self.deleted) = (number, number);
        }
        let (missing, charge) = (number - self.end(), charge(size_of::<u64>(), bytes));
        self.rows
            .extend((0..missing).map(|_| Row::default()).chain([Row { charge, ..Row::default() }]));
        self.charged += charge;
        missing
    }

    fn end(&self) -> u64 {
        self.first + self.rows.len() as u64
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Begins a row if the last has no room for `size` more.
    pub fn make_room(&mut self, size: usize) {
        if self.unwritten.last().is_none_or(|row| !row.is_empty() && row.len() + size > ROW_BYTES) {
            self.unwritten.push(Vec::new());
            self.rows.push_back(Row::default());
            self.kind = None;
        }
    }

    fn append(&mut self, record: &Record<'_>) {
        let row = self.unwritten.last_mut().expect("room has been made");
        rmp_serde::encode::write(row, record).expect("numbers, text and bytes always encode");
    }

    pub fn note_entry(&mut self, kind: &Kind, entry: &mut Stored) {
        self.make_room(entry.payload.len());
        if self.kind.replace((entry.kind, kind.columns.len()))
            != Some((entry.kind, kind.columns.len()))
        {
            self.append(&Record::Kind(Cow::Borrowed(&kind.name), Cow::Borrowed(&kind.columns)));
        }
        self.append(&Record::Entry(Cow::Borrowed(entry)));
        entry.row = self.end() - 1;
    }

    /// `entry` is about to have `progress`.
    pub fn note_progress(&mut self, entry: &Stored, progress: &Progress) {
        self.live = self.live + reason_bytes(progress) - reason_bytes(&entry.progress);
        self.make_room(0);
        self.append(&Record::Progress(entry.number, Cow::Borrowed(progress)));
    }

    pub fn note_removal(&mut self, number: u64) {
        self.make_room(0);
        self.append(&Record::Removal(number));
    }

    /// The table has `entry`, so its row is needed.
    pub fn hold(&mut self, entry: &Stored, slot: u32) {
        let row = &mut self.rows[(entry.row - self.first) as usize];
        row.slots.push(slot);
        (row.held, self.live) = (row.held + 1, self.live + weight(entry));
    }

    pub fn release(&mut self, entry: &Stored) {
        self.rows[(entry.row - self.first) as usize].held -= 1;
        self.live -= weight(entry);
    }

    /// The write that deletes the rows freed since the last one.
    pub fn take_freed(&mut self, keyspace: &Keyspace) -> Option<WriteBatch> {
        (std::mem::replace(&mut self.deleted, self.first) < self.first).then(|| {
            let mut batch = WriteBatch::new();
            batch.delete_range(keyspace, ..self.first.to_be_bytes());
            batch
        })
    }

    /// The write of what has been noted, and how many rows it adds.
    pub fn take(&mut self, mark: Mark, keyspace: &Keyspace) -> (WriteBatch, usize) {
        self.make_room(0);
        self.append(&Record::Mark(mark));
        let (mut batch, count) =
            (self.take_freed(keyspace).unwrap_or_default(), self.unwritten.len());
        for (number, bytes) in
            (self.end() - count as u64..).zip(std::mem::take(&mut self.unwritten))
        {
            let charge = charge(size_of::<u64>(), bytes.len());
            (self.rows[(number - self.first) as usize].charge, self.charged) =
                (charge, self.charged + charge);
            batch.put(keyspace, number.to_be_bytes(), bytes);
        }
        (batch, count)
    }

    /// Forgets the last `count` rows, which the store refused.
    pub fn unwind(&mut self, count: usize) {
        self.charged -=
            self.rows.drain(self.rows.len() - count..).map(|row| row.charge).sum::<u64>();
    }
}

impl Table {
    /// Frees rows at the front of the journal. If it has grown too long, their entries are noted
    /// again, up to about `budget` bytes of them.
    pub fn trim_journal(&mut self, mut budget: u64) {
        let Some(journal) = &mut self.journal else { return };
        // The last row on disk stays, for its mark.
        while journal.rows.len() > journal.unwritten.len() + 1 {
            if journal.rows[0].held > 0
                && (budget == 0 || journal.charged <= 3 * journal.live + SLACK)
            {
                return;
            }
            for slot in std::mem::take(&mut journal.rows[0].slots) {
                if self.slots.get(slot).is_some_and(|entry| entry.row == journal.first) {
                    let entry = self.slots.get_mut(slot);
                    journal.release(entry);
                    journal.note_entry(&self.kinds[entry.kind], entry);
                    journal.hold(entry, slot);
                    budget = budget.saturating_sub(weight(entry));
                }
            }
            journal.charged -= journal.rows.pop_front().map_or(0, |row| row.charge);
            journal.first += 1;
        }
    }
}
