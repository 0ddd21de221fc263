//! When something that failed may be tried again.

use std::time::{Duration, Instant};

use callboard_runtime::Backoff;

use crate::StoreError;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));
/// A failure this long after the last counts as the first.
const FORGET_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Retry {
    failures: u32,
    due: Option<Instant>,
    /// Why the last attempt failed, if it did.
    pub error: Option<StoreError>,
}

impl Retry {
    /// The first failure brings no wait.
    pub fn failed(&mut self, now: Instant, error: StoreError) {
        if self.due.is_some_and(|due| now > due + FORGET_AFTER) {
            self.failures = 0;
        }
        let wait = if self.failures == 0 { Duration::ZERO } else { BACKOFF.wait(self.failures) };
        self.failures = self.failures.saturating_add(1);
        (self.due, self.error) = (Some(now + wait), Some(error));
    }

    /// Gives the last error until the next attempt is due.
    pub fn check(&self, now: impl FnOnce() -> Instant) -> Result<(), StoreError> {
        match &self.error {
            Some(error) if Some(now()) < self.due => Err(error.clone()),
            _ => Ok(()),
        }
    }
}
