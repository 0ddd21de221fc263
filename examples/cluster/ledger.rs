//! Counting what reaches the collector against what was sent.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;
use callboard::BoxError;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub delivered: u64,
    /// Lines of the input that have not arrived.
    pub lost: u64,
    pub duplicates: u64,
    /// Lines that were not in the input, or that came under a key which had named another body.
    pub wrong: u64,
}

impl Totals {
    pub fn print(self, accepted: u64, kills: u64, as_json: bool) {
        let Self { delivered, lost, duplicates, .. } = self;
        let figures = [
            ("accepted", accepted),
            ("delivered", delivered),
            ("lost", lost),
            ("duplicates", duplicates),
            ("kills", kills),
        ];
        println!("\nLedger, counted at the collector");
        figures.iter().for_each(|(name, count)| println!("  {name:<11}{count:>9}"));
        if as_json {
            println!(
                "{{{}}}",
                figures.map(|(name, count)| format!("{name:?}: {count}")).join(", ")
            );
        }
    }

    pub fn check(self) -> Result<(), BoxError> {
        match (self.lost, self.wrong) {
            (0, 0) => Ok(()),
            (lost, wrong) => {
                Err(format!("{lost} lines are missing, and {wrong} arrived changed").into())
            }
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// How many copies of each line of this round are still to come.
    owed: HashMap<Bytes, u64>,
    /// A hash of the body that each key has named.
    batches: HashMap<String, u64>,
    hasher: RandomState,
    pub totals: Totals,
}

impl Ledger {
    /// Begins a round. No node has anything left of the last, so that is forgotten.
    pub fn expect(&mut self, lines: Vec<Bytes>) {
        *self = Self { totals: self.totals, ..Self::default() };
        self.expect_also(lines);
    }

    /// Adds to this round.
    pub fn expect_also(&mut self, lines: Vec<Bytes>) {
        self.totals.lost += lines.len() as u64;
        lines.into_iter().for_each(|line| *self.owed.entry(line).or_default() += 1);
    }

    pub fn record(&mut self, key: String, body: &[u8]) {
        let lines = body.strip_suffix(b"\n").unwrap_or(body).split(|byte| *byte == b'\n');
        let (hash, totals) = (self.hasher.hash_one(body), &mut self.totals);
        // A repeated batch is set aside, so that it cannot stand in for equal lines that were lost.
        match self.batches.insert(key, hash) {
            Some(earlier) if earlier == hash => totals.duplicates += lines.count() as u64,
            Some(_) => totals.wrong += lines.count() as u64,
            None => lines.for_each(|line| match self.owed.get_mut(line) {
                None => totals.wrong += 1,
                Some(0) => totals.duplicates += 1,
                Some(owed) => {
                    *owed -= 1;
                    (totals.delivered, totals.lost) = (totals.delivered + 1, totals.lost - 1);
                }
            }),
        }
    }
}
