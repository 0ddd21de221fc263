//! What becomes of an alarm after an attempt, wherever it is kept.

use std::time::Duration;

use callboard_runtime::{Backoff, Outcome};

use crate::Repeat;
use crate::time::{self, Nanos, Readings};

pub(crate) const DEFAULT_BACKOFF: Backoff =
    Backoff::new(Duration::from_secs(1), Duration::from_secs(5 * 60));
/// Keeps a listener that asks for no wait from taking the whole thread.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_REASON: usize = 1024;

pub(crate) enum Fate<'a> {
    Finished,
    /// It runs again at this wall time, with a clean record.
    Recurs(Nanos),
    /// It has now failed so many times, and is offered again at this steady time.
    Retried {
        failures: u32,
        at: Nanos,
    },
    /// This run is given up. A schedule goes on at the wall time `next`.
    Rejected {
        why: &'a str,
        next: Option<Nanos>,
    },
}

/// The run that an attempt was made at.
pub(crate) struct Run<'a> {
    pub due: Nanos,
    /// Before this attempt.
    pub failures: u32,
    pub repeat: Option<&'a Repeat>,
}

impl Run<'_> {
    #[inline(always)]
    pub fn fate<'a>(self, outcome: &'a Outcome, backoff: &Backoff, now: Readings) -> Fate<'a> {
        let failures = self.failures.saturating_add(1);
        let retried = |wait: Duration| Fate::Retried {
            failures,
            at: now.steady + time::nanos(wait.max(SHORTEST_WAIT)),
        };
        let next = || self.repeat.and_then(|repeat| repeat.following(self.due, now.wall));
        match outcome {
            Outcome::Done => next().map_or(Fate::Finished, Fate::Recurs),
            Outcome::Retry(_) => retried(backoff.wait(failures)),
            Outcome::RetryAfter(wait, _) => retried(*wait),
            Outcome::Reject(why) => Fate::Rejected {
                why: &why[..why.floor_char_boundary(LONGEST_REASON)],
                next: next(),
            },
        }
    }
}
