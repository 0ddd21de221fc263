//! How long leases last, and what follows when they fail.

use std::time::Duration;

use callboard_runtime::Backoff;
use serde::{Deserialize, Serialize};

use crate::SpaceError;

/// The terms on which entries are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// How long a lease lasts unless it is renewed. The default is 30 s.
    pub lease: Duration,
    /// How often an entry is taken before it becomes a dead letter. The default is 10.
    pub attempts: u32,
    /// How long an entry is hidden after its first failure. That doubles each time, less up to 20 %.
    /// The default is 1 s.
    pub first_wait: Duration,
    /// The longest such wait. The default is 5 minutes.
    pub longest_wait: Duration,
}

impl Default for Terms {
    fn default() -> Self {
        let [lease, first_wait, longest_wait] = [30, 1, 300].map(Duration::from_secs);
        Self { lease, attempts: 10, first_wait, longest_wait }
    }
}

impl Terms {
    pub(crate) fn backoff(&self) -> Backoff {
        Backoff::new(self.first_wait, self.longest_wait)
    }

    pub(crate) fn check(&self) -> Result<(), SpaceError> {
        let problem = if self.lease < Duration::from_millis(10) {
            format!("a lease must last at least 10ms, got {:?}", self.lease)
        } else if self.attempts == 0 {
            "the limit on attempts must be at least 1, got 0".into()
        } else {
            return self.backoff().check().map_err(SpaceError::Refused);
        };
        Err(SpaceError::Refused(problem))
    }
}
