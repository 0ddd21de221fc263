//! The store's own row, which every checkpoint writes.

use serde::{Deserialize, Serialize};

use super::row;
use crate::key::PREFIX;
use crate::unpack::{are_plausible, unpack};
use crate::{Recovery, charge};

pub(super) const KEY: &[u8] = &[0; PREFIX];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// The tables hold every commit up to this one.
    pub checkpoint: u64,
    /// How many rows they hold, beside this one.
    pub rows: u64,
    /// The sum of those rows' charges.
    pub charged: u64,
    /// How many rows have been found damaged.
    pub damaged: u64,
    /// How many of those the operator has acknowledged.
    pub acknowledged: u64,
    pub recovery: Option<Recovery>,
}

impl State {
    pub(super) fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect("numbers and strings always encode")
    }

    pub(super) fn decode(value: &[u8]) -> Option<Self> {
        unpack(value).ok().filter(|state: &Self| {
            let counts = [state.rows, state.charged, state.damaged];
            state.acknowledged <= state.damaged && are_plausible(counts)
        })
    }

    /// Counts a row that has entered the tables.
    pub(super) fn add(&mut self, key: &[u8], row: &[u8]) {
        self.rows += 1;
        self.charged += stored_charge(key, row);
    }

    /// Counts a row that has left the tables, and gives its charge.
    pub(super) fn remove(&mut self, key: &[u8], row: &[u8]) -> u64 {
        let charge = stored_charge(key, row);
        self.rows = self.rows.saturating_sub(1);
        self.charged = self.charged.saturating_sub(charge);
        charge
    }

    /// Records a recovery. What the same opening has already met is kept.
    pub(super) fn recovered(&mut self, epoch: u64, salvaged: bool, summary: String) {
        tracing::error!("{summary}");
        self.recovery = Some(match self.recovery.take() {
            Some(earlier) if earlier.epoch == epoch => Recovery {
                summary: format!("{earlier} {summary}"),
                salvaged: salvaged || earlier.salvaged,
                epoch,
            },
            _ => Recovery { epoch, salvaged, summary },
        });
    }
}

fn stored_charge(key: &[u8], row: &[u8]) -> u64 {
    charge(key.len().saturating_sub(PREFIX), row.len().saturating_sub(row::OVERHEAD + key.len()))
}
