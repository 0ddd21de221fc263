//! The rules that decide what a supervisor does about an exit.

use std::collections::VecDeque;
use std::ops::RangeFrom;
use std::time::Duration;

use crate::{Backoff, ExitReason};

/// Which declared children restart when one of them does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Only that one.
    #[default]
    OneForOne,
    /// All of them.
    OneForAll,
    /// That one and those started after it.
    RestForOne,
}

impl Strategy {
    /// The children that restart together with `child`, or `None` if it restarts alone.
    pub(super) fn group(self, child: usize) -> Option<RangeFrom<usize>> {
        match self {
            Self::OneForOne => None,
            Self::OneForAll => Some(0..),
            Self::RestForOne => Some(child..),
        }
    }
}

/// Which exits a child is restarted after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Restart {
    /// Any exit. The default for a declared child.
    #[default]
    Permanent,
    /// A failure only. The default for a dynamic child.
    Transient,
    /// None, and not with its siblings either.
    Temporary,
}

/// How often and how soon a child is restarted. The default is up to 10 times in 10 s, after waits
/// that double from 10 ms to 1 s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Restarts {
    limit: Option<u32>,
    window: Duration,
    backoff: Backoff,
}

impl Default for Restarts {
    fn default() -> Self {
        Self::up_to(10, Duration::from_secs(10))
    }
}

impl Restarts {
    /// Allows each child `times` restarts within `window`; at one more the supervisor gives up.
    ///
    /// Only the time that the child was running counts, so backoff never hides a crash loop.
    pub const fn up_to(times: u32, window: Duration) -> Self {
        let backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        Self { limit: Some(times), window, backoff }
    }

    /// Never gives up. Waits double from 10 ms to 30 s, and start over after 10 s of running.
    pub const fn forever() -> Self {
        let backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(30));
        Self { limit: None, window: Duration::from_secs(10), backoff }
    }

    /// Sets the waits before restarts. They grow with the number of restarts in the window.
    #[must_use]
    pub const fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.window.is_zero() {
            return Err(
                "the restart window must be longer than 0s, or the limit never trips".into()
            );
        }
        if self.limit.is_none() && self.backoff.first().is_zero() {
            return Err("restarting for ever needs a backoff longer than 0s".into());
        }
        self.backoff.check()
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    RestartAfter(Duration),
    /// The child ends for good, and its siblings carry on.
    LetGo,
    GiveUp,
}

/// One child's recent restarts, timed by how long it had run in all.
#[derive(Default)]
pub(super) struct History {
    uptime: Duration,
    restarts: VecDeque<Duration>,
}

impl History {
    /// Beyond this many restarts any backoff is at its cap.
    const KEPT_WITHOUT_LIMIT: usize = 1024;

    pub fn ran_for(&mut self, time: Duration) {
        self.uptime += time;
    }

    pub fn judge(&mut self, restart: Restart, restarts: &Restarts, reason: &ExitReason) -> Verdict {
        let wanted = match (restart, reason) {
            // Its mailbox was closed, so there is nothing to restart it for.
            (_, ExitReason::Shutdown) => false,
            (Restart::Permanent, _) => true,
            (Restart::Transient, reason) => reason.is_failure(),
            (Restart::Temporary, _) => false,
        };
        if !wanted {
            return Verdict::LetGo;
        }
        let expired = self.restarts.partition_point(|at| self.uptime - *at >= restarts.window);
        self.restarts.drain(..expired);
        match restarts.limit {
            Some(limit) if self.restarts.len() >= limit as usize => return Verdict::GiveUp,
            None if self.restarts.len() == Self::KEPT_WITHOUT_LIMIT => {
                self.restarts.pop_front();
            }
            _ => {}
        }
        self.restarts.push_back(self.uptime);
        Verdict::RestartAfter(restarts.backoff.wait(self.restarts.len() as u32))
    }
}
