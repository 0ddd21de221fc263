//! tokio-util's `DelayQueue`, which orders only to the millisecond and neither retries nor reports.
//!
//! The wait between setting and firing is not timed.

use std::time::Duration;

use callboard::BoxError;
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::time::DelayQueue;
use tokio_util::time::delay_queue::Key;

use super::{DAY, SECOND, Tally, idle_waits, percentile_99};
use crate::actors::setups::two_workers;
use crate::measure::{Cost, check, nanos_each};

fn run<F>(offsets: &[u64], work: impl FnOnce(Vec<u64>) -> F) -> Cost
where
    F: Future<Output = Result<Duration, BoxError>> + Send + 'static,
{
    let runtime = two_workers()?;
    let time = runtime.block_on(runtime.spawn(work(offsets.to_vec())))??;
    Ok(nanos_each(time, offsets.len() as u64))
}

async fn fire_all(
    mut queue: DelayQueue<u64>,
    origin: Instant,
    offsets: &[u64],
) -> Result<Duration, BoxError> {
    sleep_until(origin + SECOND + Duration::from_millis(5)).await;
    let (start, mut fired) = (Instant::now(), Tally::default());
    while let Some(expired) = queue.next().await {
        fired.add(expired.into_inner());
    }
    let time = start.elapsed();
    fired.has_all(offsets).map(|()| time)
}

/// One task owns the queue and uses it directly.
pub fn in_bulk(offsets: &[u64]) -> Cost {
    run(offsets, |offsets| async move {
        let (mut queue, origin) = (DelayQueue::new(), Instant::now());
        for &offset in &offsets {
            queue.insert_at(offset, origin + Duration::from_nanos(offset));
        }
        Ok(origin.elapsed() + fire_all(queue, origin, &offsets).await?)
    })
}

enum Request {
    Set(Instant, u64, oneshot::Sender<Key>),
    Cancel(Key, oneshot::Sender<bool>),
}

/// The queue in a task of its own, so that others can share it.
struct Shared(mpsc::Sender<Request>, tokio::task::JoinHandle<DelayQueue<u64>>);

impl Shared {
    fn new() -> Self {
        let (sender, mut requests) = mpsc::channel(1024);
        let serve = async move {
            let mut queue = DelayQueue::new();
            while let Some(request) = requests.recv().await {
                match request {
                    Request::Set(due, item, reply) => _ = reply.send(queue.insert_at(item, due)),
                    Request::Cancel(key, reply) => _ = reply.send(queue.try_remove(&key).is_some()),
                }
            }
            queue
        };
        Self(sender, tokio::spawn(serve))
    }

    async fn ask<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, BoxError> {
        let (reply, answer) = oneshot::channel();
        self.0.send(request(reply)).await?;
        Ok(answer.await?)
    }

    async fn set_each(&self, origin: Instant, offsets: &[u64]) -> Result<Vec<Key>, BoxError> {
        let mut keys = Vec::with_capacity(offsets.len());
        for &offset in offsets {
            let due = origin + Duration::from_nanos(offset);
            keys.push(self.ask(|reply| Request::Set(due, offset, reply)).await?);
        }
        Ok(keys)
    }
}

pub fn singly(offsets: &[u64]) -> Cost {
    run(offsets, |offsets| async move {
        let (shared, origin) = (Shared::new(), Instant::now());
        shared.set_each(origin, &offsets).await?;
        let (setting, Shared(sender, task)) = (origin.elapsed(), shared);
        drop(sender);
        Ok(setting + fire_all(task.await?, origin, &offsets).await?)
    })
}

pub fn cancel(offsets: &[u64]) -> Cost {
    run(offsets, |offsets| async move {
        let shared = Shared::new();
        let keys = shared.set_each(Instant::now() + DAY, &offsets).await?;
        let (start, mut cancelled) = (Instant::now(), 0);
        for key in keys {
            cancelled += u64::from(shared.ask(|reply| Request::Cancel(key, reply)).await?);
        }
        check(cancelled, offsets.len() as u64).map(|()| start.elapsed())
    })
}

pub fn lateness() -> Cost {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    percentile_99(runtime.block_on(async {
        let (mut queue, origin) = (DelayQueue::new(), Instant::now());
        idle_waits().for_each(|wait| _ = queue.insert_at(origin + wait, origin + wait));
        queue.map(|due| Instant::now().checked_duration_since(due.into_inner())).collect().await
    }))
}
