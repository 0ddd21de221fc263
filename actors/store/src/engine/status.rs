//! What the store says about itself.

use callboard_runtime::{Health, Report};

use super::Engine;
use crate::disk::Disk;
use crate::{StoreError, Usage};

impl Engine {
    /// Whether the disk is failing or full, as far as is known.
    pub fn is_troubled(&self) -> bool {
        [&self.opens, &self.writes, &self.room].iter().any(|retry| retry.error.is_some())
    }

    pub fn health(&self) -> Health {
        let failure = self.opens.error.as_ref().or(self.writes.error.as_ref());
        if let Some(failure) = failure.filter(|failure| !failure.is_full()) {
            return Health::Failing(failure.to_string());
        }
        let full = self.room.error.as_ref().or(self.over_quota.as_ref());
        let mut concerns: Vec<_> = full.iter().map(ToString::to_string).collect();
        if let Some(Disk { state, .. }) = &self.disk {
            if let damaged @ 1.. = state.damaged - state.acknowledged {
                concerns.push(format!("damaged rows were deleted: {damaged}"));
            }
            concerns.extend(state.recovery.iter().map(ToString::to_string));
        }
        if concerns.is_empty() { Health::Good } else { Health::Degraded(concerns.join("; ")) }
    }

    pub fn usage(&mut self) -> Result<Usage, StoreError> {
        self.read(|_| Ok(()))?;
        Ok(self.usage_if_open().expect("a store is open after a read"))
    }

    pub fn report(&self) -> Report {
        let report = Report::default().field("file", self.path.display().to_string());
        let Some(usage) = self.usage_if_open() else { return report };
        let report = report
            .field("quota", usage.quota)
            .field("disk", usage.disk)
            .field("capacity", usage.capacity)
            .field("damaged", usage.damaged);
        match usage.recovery {
            Some(recovery) => report.field("recovery", recovery.summary),
            None => report,
        }
    }

    fn usage_if_open(&self) -> Option<Usage> {
        self.disk().map(|disk| Usage {
            quota: self.budget.quota,
            disk: disk.used() + self.reserve.held,
            capacity: self.budget.capacity(),
            damaged: disk.state.damaged,
            recovery: disk.state.recovery.clone(),
        })
    }
}
