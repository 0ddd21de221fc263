//! What the callers do. Each kind sends the numbers below its count, and checks the sum.

use std::time::{Duration, Instant};

use callboard::BoxError;
use futures_util::future::try_join_all;
use tracing::{Instrument, info_span};

use super::contenders::Counter;
use crate::arrivals::Arrivals;
use crate::measure::{Cost, check, cpu_time, nanos_each};

const BULK: u64 = 256;

#[derive(Clone, Copy)]
pub enum Work {
    Tells(u64),
    BulkTells(u64),
    Calls(u64),
    /// One call each millisecond. The cost is the process's CPU time.
    PacedCalls(u64),
    /// One call each millisecond, from a new task. The cost is this percentile of their waits.
    ArrivingCalls(usize),
    Callers {
        callers: u64,
        count: u64,
    },
    Tellers {
        tellers: u64,
        count: u64,
    },
}

impl Work {
    pub async fn run<C: Counter>(self, counter: C, same_thread: bool) -> Cost {
        self.time(counter, same_thread).instrument(info_span!("work")).await
    }

    async fn time<C: Counter>(self, counter: C, same_thread: bool) -> Cost {
        // Without this an unbounded mailbox would grow out of the cache before its actor ran.
        let must_yield = same_thread && !C::BOUNDED;
        counter.add_and_get(0).await?;
        let (start, cpu_start) = (Instant::now(), cpu_time());
        let mut lateness = None;
        let count = match self {
            Self::Tells(count) => {
                for n in 0..count {
                    counter.add(n).await?;
                    if must_yield && n % BULK == BULK - 1 {
                        tokio::task::yield_now().await;
                    }
                }
                count
            }
            Self::BulkTells(count) => {
                for first in (0..count).step_by(BULK as usize) {
                    counter.add_all(first..first + BULK).await?;
                    if must_yield {
                        tokio::task::yield_now().await;
                    }
                }
                count
            }
            Self::Calls(count) => {
                for n in 0..count {
                    counter.add_and_get(n).await?;
                }
                count
            }
            Self::PacedCalls(count) => {
                let mut pace = tokio::time::interval(Duration::from_millis(1));
                for n in 0..count {
                    pace.tick().await;
                    counter.add_and_get(n).await?;
                }
                count
            }
            Self::ArrivingCalls(percentile) => {
                let shared = counter.clone();
                let call = move |n| {
                    let counter = shared.clone();
                    async move { counter.add_and_get(n as u64).await.map(drop) }
                };
                let (origin, ends) = Arrivals::USUAL.run(call).await?;
                lateness = Some(Arrivals::USUAL.lateness(origin, ends, percentile)?);
                Arrivals::USUAL.count as u64
            }
            Self::Callers { callers, count } => share(&counter, callers, count, true).await?,
            Self::Tellers { tellers, count } => share(&counter, tellers, count, false).await?,
        };
        check(counter.add_and_get(0).await?, count * (count - 1) / 2)?;
        let spent = if matches!(self, Self::PacedCalls(_)) {
            cpu_time() - cpu_start
        } else {
            start.elapsed()
        };
        Ok(lateness.unwrap_or(nanos_each(spent, count)))
    }
}

async fn share(
    counter: &impl Counter,
    tasks: u64,
    count: u64,
    call: bool,
) -> Result<u64, BoxError> {
    let spawned = (0..tasks).map(|first| {
        let counter = counter.clone();
        let send = async move {
            for n in (first..count).step_by(tasks as usize) {
                if call {
                    counter.add_and_get(n).await?;
                } else {
                    counter.add(n).await?;
                }
            }
            Ok::<_, BoxError>(())
        };
        tokio::spawn(send.instrument(info_span!("task")))
    });
    try_join_all(spawned).await?.into_iter().try_for_each(|done| done).map(|()| count)
}
