//! When to spin instead of sleeping.
//!
//! Waking a parked thread takes tens of microseconds; a thread that is still looking answers in a
//! fraction of one. Spinning is tried only while it keeps paying off, and never on one core.

use std::cell::Cell;
use std::task::Waker;
use std::time::{Duration, Instant};

/// About two wake-ups, so that a pair of parked threads can find their way into spinning.
pub(crate) const ACTOR_LIMIT: Duration = Duration::from_micros(80);
/// A caller spins inside somebody else's executor, so it gives up sooner.
const CALLER_LIMIT: Duration = Duration::from_micros(20);
const MOST_SKIPS: u16 = 1024;

/// Skips twice as many chances to spin after each spin that came to nothing.
#[derive(Clone, Copy)]
pub(crate) struct Odds {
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

/// Looks at `ready` for a microsecond or two.
#[inline]
pub(crate) fn briefly(ready: impl Fn() -> bool) -> bool {
    (0..64).any(|_| {
        ready() || {
            std::hint::spin_loop();
            false
        }
    })
}

/// Spins for an `imminent` answer on a thread that is not Callboard's.
///
/// Only a task that also made this thread's last call spins: when callers take turns, the thread
/// has better things to do.
#[inline]
pub(crate) fn for_answer(caller: &Waker, imminent: bool, ready: impl Fn() -> bool) {
    thread_local! {
        static LAST_CALLER: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
        static ODDS: Cell<Odds> = const { Cell::new(Odds::EVEN) };
    }
    if LAST_CALLER.replace(caller.data()) != caller.data() || !imminent {
        return;
    }
    let mut odds = ODDS.get();
    if odds.worth_trying() {
        let mut since = None;
        loop {
            if briefly(&ready) {
                break odds.won();
            }
            if since.get_or_insert_with(Instant::now).elapsed() > CALLER_LIMIT {
                break odds.lost();
            }
        }
    }
    ODDS.set(odds);
}
