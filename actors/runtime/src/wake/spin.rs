//! When to spin instead of sleeping.
//!
//! Waking a parked thread takes tens of microseconds; a thread that is still looking answers in a
//! fraction of one. Spinning is tried only while it keeps paying off, and never on one core.

use std::hint::spin_loop;
use std::task::Poll;
use std::time::{Duration, Instant};

const MOST_SKIPS: u16 = 1024;

/// Skips twice as many chances to spin after each spin that came to nothing.
#[derive(Clone, Copy)]
pub(super) struct Odds {
    skip: u16,
    penalty: u16,
}

impl Odds {
    pub const EVEN: Self = Self { skip: 0, penalty: 0 };

    pub fn worth_trying(&mut self) -> bool {
        thread_local! {
            static SEVERAL_CORES: bool = std::thread::available_parallelism().is_ok_and(|n| n.get() > 1);
        }
        let now = self.skip == 0;
        self.skip = self.skip.saturating_sub(1);
        now && SEVERAL_CORES.with(|several| *several)
    }

    pub fn won(&mut self) {
        self.penalty /= 2;
    }

    pub fn lost(&mut self) {
        self.skip = self.penalty;
        self.penalty = (self.penalty * 2).clamp(1, MOST_SKIPS);
    }
}

/// One spin, taken in steps of a microsecond or two.
pub(super) struct Spin {
    limit: Duration,
    since: Option<Instant>,
}

impl Spin {
    #[inline]
    pub fn new(limit: Duration) -> Self {
        Self { limit, since: None }
    }

    #[inline]
    pub fn has_lasted(&self, time: Duration) -> bool {
        self.since.is_some_and(|since| since.elapsed() > time)
    }

    /// Looks at `ready` for one step. At the limit, it gives the time at which the spin began.
    #[inline]
    pub fn step(&mut self, ready: impl Fn() -> bool) -> Poll<Result<(), Instant>> {
        for _ in 0..64 {
            if ready() {
                return Poll::Ready(Ok(()));
            }
            spin_loop();
        }
        let since = *self.since.get_or_insert_with(Instant::now);
        // The awaited thread may be on this very core. If something else is, and takes long, the
        // spin counts as lost: a sleeping thread would have been let back in sooner.
        std::thread::yield_now();
        if since.elapsed() > self.limit { Poll::Ready(Err(since)) } else { Poll::Pending }
    }
}

pub(super) fn for_a_while(time: Duration) {
    if !time.is_zero() {
        let start = Instant::now();
        while start.elapsed() < time {
            spin_loop();
        }
    }
}
