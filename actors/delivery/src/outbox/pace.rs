//! When a lane may make its next attempt.

use std::time::{Duration, Instant};

use super::route::Route;
use crate::Verdict;

/// Timers are this coarse, so a rate may catch up by as much.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// A longer wait is as good as for ever, and could overflow an instant.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Default)]
pub(super) struct Pace {
    /// Failures in a row, and how many of the last were pauses.
    failures: u32,
    pauses: u32,
    backoff_ends: Option<Instant>,
    /// The end of a wait that the destination asked for, which a success beside it does not lift.
    asked_until: Option<Instant>,
    rate_allows: Option<Instant>,
    is_offline: bool,
    is_stalled: bool,
    /// Its last attempt came early, so the next one may not.
    was_woken: bool,
}

pub(super) fn after(now: Instant, wait: Duration) -> Instant {
    now + wait.min(LONGEST_WAIT)
}

impl Pace {
    pub fn not_before(&self) -> Option<Instant> {
        self.backoff_ends.max(self.asked_until).max(self.rate_allows)
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    pub fn follows_pause(&self) -> bool {
        self.pauses > 0
    }

    pub fn is_offline(&self) -> bool {
        self.is_offline
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    pub fn started(&mut self, route: &Route, now: Instant) {
        self.is_stalled = false;
        self.rate_allows = route.lane.rate.map(|(attempts, period)| {
            let due =
                self.rate_allows.filter(|due| now.saturating_duration_since(*due) <= TIMER_SLACK);
            after(due.unwrap_or(now), period / attempts)
        });
    }

    /// The destination dealt with a batch, whether or not it took it.
    pub fn answered(&mut self) {
        (self.failures, self.pauses, self.backoff_ends, self.is_offline) = Default::default();
    }

    /// Lets the lane try again now, with its backoff from the start.
    pub fn hurry(&mut self) {
        (self.failures, self.backoff_ends, self.is_stalled) = (self.failures.min(1), None, false);
    }

    /// Ends this one backoff. The next is as long as it would have been.
    pub fn wake(&mut self) {
        (self.backoff_ends, self.was_woken) = (None, true);
    }

    /// Whether the backoff that follows `verdict` may be cut short.
    pub fn may_be_woken(&mut self, verdict: &Verdict) -> bool {
        !std::mem::take(&mut self.was_woken)
            && matches!(verdict, Verdict::Retry(_) | Verdict::Offline(_))
    }

    /// The lane cannot go on for a reason that is not the destination's.
    pub fn stall(&mut self, route: &Route, now: Instant) {
        (self.failures, self.backoff_ends) = (1, Some(after(now, route.lane.slow_backoff.cap())));
        self.is_stalled = true;
    }

    pub fn failed(&mut self, verdict: &Verdict, route: &Route, now: Instant) {
        // Attempts that were in flight together fail together, and count once.
        let more = u32::from(self.backoff_ends.is_none_or(|ends| ends <= now));
        let is_pause = matches!(verdict, Verdict::Pause(_));
        self.failures = self.failures.saturating_add(more);
        self.pauses = if is_pause { self.pauses.saturating_add(more).max(1) } else { 0 };
        self.is_offline = matches!(verdict, Verdict::Offline(_));
        let wait = match verdict {
            Verdict::Pause(_) => route.lane.slow_backoff.wait(self.pauses),
            Verdict::RetryAfter(asked, _) => {
                let wait = route.backoff.first().max(*asked).min(route.lane.longest_retry_after);
                self.asked_until = self.asked_until.max(Some(after(now, wait)));
                route.backoff.first()
            }
            _ => route.backoff.wait(self.failures),
        };
        self.backoff_ends = self.backoff_ends.max(Some(after(now, wait)));
    }
}
