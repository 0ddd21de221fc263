//! One deadline for all the calls that a piece of work makes.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use crate::clock;
use crate::handle::DEFAULT_TIMEOUT;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `work`, whose calls and sends wait until `deadline` in place of the usual 30 s.
///
/// Those that are given another timeout keep it. It does not reach tasks that `work` spawns.
pub async fn calls_until<T>(deadline: Instant, work: impl Future<Output = T>) -> T {
    struct Restore(Option<Instant>);

    impl Drop for Restore {
        fn drop(&mut self) {
            DEADLINE.set(self.0);
        }
    }

    let mut work = pin!(work);
    poll_fn(|task| {
        let _restore = Restore(DEADLINE.replace(Some(deadline)));
        work.as_mut().poll(task)
    })
    .await
}

#[inline]
pub(crate) fn limit(asked: Option<Duration>) -> Option<Duration> {
    match DEADLINE.get() {
        Some(deadline) if asked == Some(DEFAULT_TIMEOUT) => {
            Some(deadline.saturating_duration_since(clock::now()))
        }
        _ => asked,
    }
}
