//! When to vacuum.
//!
//! Each find wades through the index rows of the entries that have gone before, and autovacuum comes only
//! once a minute. So a node vacuums when wading has cost it about as much as that does.

use super::survey::Figures;

/// Measured costs, in nanoseconds. Only their ratios matter.
const WADING_PER_CHANGE: u64 = 4;
const VACUUM_PER_ENTRY: u64 = 1000;
const VACUUM_AT_LEAST: u64 = 50_000_000;

#[derive(Default)]
pub(super) struct Litter {
    /// The space's count of changes at the last vacuum.
    cleared: Option<u64>,
    /// How many there have been since.
    changes: u64,
    waded: u64,
}

impl Litter {
    pub fn wade(&mut self) {
        self.waded = self.waded.saturating_add(self.changes * WADING_PER_CHANGE);
    }

    /// If so, it counts as cleared.
    pub fn is_worth_clearing(&mut self, figures: &Figures) -> bool {
        let kinds = figures.kinds.values();
        let (changes, entries) =
            kinds.fold((0, 0), |sum, kind| (sum.0 + kind.changes, sum.1 + kind.entries));
        self.changes = changes.saturating_sub(*self.cleared.get_or_insert(changes));
        let is_worth = self.waded > VACUUM_AT_LEAST + entries * VACUUM_PER_ENTRY;
        if is_worth {
            *self = Self { cleared: Some(changes), ..Self::default() };
        }
        is_worth
    }
}
