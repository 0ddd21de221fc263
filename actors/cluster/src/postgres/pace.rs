//! When a node next surveys the space.
//!
//! It does so soon after a change of its own or a hint of another's, and in any case by polling. So a
//! hint that is lost costs only time.

use std::time::{Duration, Instant};

/// Polls begin this far apart after a change, and slow down to the longest.
const SHORTEST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// A look is followed by a rest this many times as long, so that under load one serves many changes.
const REST: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(250);

pub(super) struct Pace {
    /// This node has changed something that the others have not been told of.
    pub has_news: bool,
    /// Another node has.
    pub has_hint: bool,
    /// When the look that is under way began.
    began: Option<Instant>,
    rested: Instant,
    poll: Duration,
    surveyed: Option<Instant>,
    due: Option<Instant>,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let (has_news, has_hint, began, surveyed, due) = Default::default();
        Self { has_news, has_hint, began, rested: now, poll: LONGEST_POLL, surveyed, due }
    }

    /// When the next look may begin, unless one is under way.
    pub fn rested(&self) -> Option<Instant> {
        self.began.is_none().then_some(self.rested)
    }

    /// When a survey is called for. Others' changes matter only to a node that `is_watched`.
    pub fn next_survey(&self, is_watched: bool) -> Instant {
        match self.surveyed {
            Some(last) if !(self.has_news || (self.has_hint && is_watched)) => {
                let poll = last + if is_watched { self.poll } else { LONGEST_POLL };
                self.due.map_or(poll, |due| due.min(poll))
            }
            _ => self.rested,
        }
    }

    pub fn begin(&mut self, now: Instant) {
        self.began = Some(now);
    }

    pub fn surveyed(&mut self, now: Instant, has_changed: bool, due_in: Option<Duration>) {
        self.poll = if has_changed { SHORTEST_POLL } else { (self.poll * 2).min(LONGEST_POLL) };
        // What is overdue with nothing changed is locked by someone's transaction.
        let least = if has_changed { Duration::ZERO } else { SHORTEST_POLL };
        let due_in = due_in.map(|wait| if wait.is_zero() { least } else { wait.min(LONGEST_POLL) });
        (self.surveyed, self.due) = (Some(now), due_in.map(|wait| now + wait));
    }

    pub fn end(&mut self, now: Instant, has_failed: bool) {
        let took = now - self.began.take().unwrap_or(now);
        self.rested = now + if has_failed { LONGEST_REST } else { (took * REST).min(LONGEST_REST) };
    }
}
