//! Work that arrives at a fixed rate, whether or not the last of it is done.

use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

use callboard::BoxError;
use futures_util::future::try_join_all;
use tokio::task::spawn_blocking;

use crate::measure::{Cost, check};

#[derive(Clone, Copy)]
pub struct Arrivals {
    pub count: usize,
    pub gap: Duration,
}

impl Arrivals {
    pub const USUAL: Self = Self { count: 1000, gap: Duration::from_millis(1) };

    /// Runs each piece of work in a task of its own. Gives when the first was due, and when each ended.
    pub async fn run<F>(
        self,
        work: impl Fn(usize) -> F + Send + 'static,
    ) -> Result<(Instant, Vec<Instant>), BoxError>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let origin = Instant::now() + self.gap;
        // tokio's timer would round each arrival to a millisecond, and the usual slack adds 50 µs.
        let tasks = spawn_blocking(move || {
            rustix::thread::set_current_timer_slack(NonZero::new(1))?;
            Ok::<_, BoxError>(Vec::from_iter((0..self.count).map(|n| {
                let (due, work) = (origin + self.gap * n as u32, work(n));
                thread::sleep(due.saturating_duration_since(Instant::now()));
                tokio::spawn(async move { work.await.map(|()| Instant::now()) })
            })))
        });
        Ok((origin, try_join_all(tasks.await??).await?.into_iter().collect::<Result<_, _>>()?))
    }

    /// In microseconds from when each was due, so that a stall counts against all that it delays.
    pub fn lateness(self, origin: Instant, ends: Vec<Instant>, percentile: usize) -> Cost {
        check(ends.len() as u64, self.count as u64)?;
        let mut waits =
            Vec::from_iter((0..).zip(ends).map(|(n, end)| end - (origin + self.gap * n)));
        waits.sort();
        Ok(waits[self.count * percentile / 100].as_secs_f64() * 1e6)
    }
}
