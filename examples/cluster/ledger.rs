//! Counting what reaches the collector against what was sent.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub delivered: u64,
    /// Lines of the input that have not arrived.
    pub lost: u64,
    pub duplicates: u64,
    /// Lines that were not in the input, or that came under a key which had named another body.
    pub wrong: u64,
}

pub struct Ledger {
    /// How many copies of each line are still to come.
    owed: HashMap<Bytes, u64>,
    /// A hash of the body that each key has named.
    batches: HashMap<String, u64>,
    hasher: RandomState,
    pub totals: Totals,
}

impl Ledger {
    pub fn new(lines: &[Bytes]) -> Self {
        let mut owed = HashMap::new();
        lines.iter().for_each(|line| *owed.entry(line.clone()).or_default() += 1);
        let totals = Totals { lost: lines.len() as u64, ..Totals::default() };
        Self { owed, batches: HashMap::new(), hasher: RandomState::new(), totals }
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
