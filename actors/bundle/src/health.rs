//! Judging an actor by whether it checks in.

use std::time::{Duration, Instant};

use callboard_runtime::{Health, Snapshot, Status};

/// One actor's check-ins. It is overdue from when it was asked, so it is never failed early.
#[derive(Clone, Default)]
pub(crate) struct CheckIns {
    unanswered_since: Option<Instant>,
    asking: bool,
}

impl CheckIns {
    /// Whether to ask now, which is so unless the last question is still waiting.
    pub fn ask(&mut self, now: Instant) -> bool {
        self.unanswered_since.get_or_insert(now);
        !std::mem::replace(&mut self.asking, true)
    }

    pub fn answered(&mut self, checked_in: bool) {
        self.asking = false;
        self.unanswered_since.take_if(|_| checked_in);
    }

    pub fn health(&self, actor: Snapshot, lifetime: Duration, now: Instant) -> Health {
        if actor.status == Status::Stopped {
            Health::Failing("it has stopped".into())
        } else if self.unanswered_since.is_some_and(|since| now - since >= lifetime) {
            Health::Failing(format!("it has not checked in within {lifetime:?}"))
        } else {
            actor.health
        }
    }
}

pub(crate) fn worst(all: impl IntoIterator<Item = Health>) -> Health {
    let badness = |health: &Health| match health {
        Health::Good => 0,
        Health::Degraded(_) => 1,
        Health::Failing(_) => 2,
    };
    all.into_iter().max_by_key(badness).unwrap_or_default()
}
