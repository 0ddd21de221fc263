//! An outbox, pushed to from a tokio task, whose listener reads every item.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use callboard::BoxError;
use callboard::delivery::{LaneHandle, Lines};
use callboard::prelude::*;
use futures_util::future::try_join_all;

use super::{Sink, push_from_tasks};
use crate::actors::setups::two_workers;
use crate::events::{self, Events};
use crate::measure::{Cost, check, nanos_each};

type Handle = OutboxHandle<Lines>;

pub fn in_commits(events: &Events, each: usize) -> Cost {
    run(events, each, async move |events, outbox| {
        let start = Instant::now();
        for commit in events.chunks(each) {
            outbox.push_all(commit).await?;
        }
        finish(start, &events, &outbox).await
    })
}

/// Stores all of `events` before any is delivered.
pub fn backlog(events: &Events) -> Cost {
    run(events, 1000, async |events, outbox| {
        let start = Instant::now();
        outbox.pause().await?;
        outbox.push_all(&events[..]).await?;
        outbox.resume().await?;
        finish(start, &events, &outbox).await
    })
}

/// Many tasks push to one lane, beside `idle` lanes that have been used once.
pub fn many_tasks(events: &Events, idle: usize) -> Cost {
    run(events, 1000, async move |events, outbox| {
        for lanes in lanes(&outbox, idle).chunks(5000) {
            try_join_all(lanes.iter().map(|lane| lane.push(""))).await?;
        }
        outbox.flush().await?;
        // Their deliveries are saved with this, and not with the first push that is timed.
        outbox.push("").await?;
        let start = Instant::now();
        push_from_tasks(&events, outbox.clone()).await?;
        outbox.lane("").flush().await?;
        Ok(nanos_each(start.elapsed(), events.len() as u64))
    })
}

/// Each event goes to one of 5,000 lanes.
pub fn many_lanes(events: &Events) -> Cost {
    run(events, 1000, async |events, outbox| {
        let start = Instant::now();
        push_from_tasks(&events, Spread(lanes(&outbox, 5000))).await?;
        finish(start, &events, &outbox).await
    })
}

/// Each event is its own id.
pub fn with_ids(events: &Events) -> Cost {
    run(events, 1000, async |events, outbox| {
        let start = Instant::now();
        push_from_tasks(&events, WithIds(outbox.clone())).await?;
        finish(start, &events, &outbox).await
    })
}

fn lanes(outbox: &Handle, count: usize) -> Arc<[LaneHandle<Lines>]> {
    (0..count).map(|n| outbox.lane(n.to_string())).collect()
}

async fn finish(start: Instant, events: &Events, outbox: &Handle) -> Cost {
    outbox.flush().await?;
    Ok(nanos_each(start.elapsed(), events.len() as u64))
}

impl Sink for Handle {
    async fn store(&self, event: &[u8]) -> Result<(), BoxError> {
        Ok(self.push(event).await?)
    }
}

#[derive(Clone)]
struct Spread(Arc<[LaneHandle<Lines>]>);

impl Sink for Spread {
    async fn store(&self, event: &[u8]) -> Result<(), BoxError> {
        Ok(self.0[fastrand::usize(..self.0.len())].push(event).await?)
    }
}

#[derive(Clone)]
struct WithIds(Handle);

impl Sink for WithIds {
    async fn store(&self, event: &[u8]) -> Result<(), BoxError> {
        Ok(self.0.push_with_id(event, event).await.map(drop)?)
    }
}

/// Has `work` push `events`, and checks that the listener reads them all.
pub fn run<F>(events: &Events, batch: usize, work: impl FnOnce(Events, Handle) -> F) -> Cost
where
    F: Future<Output = Cost> + Send + 'static,
{
    let read = Arc::new(AtomicU64::new(0));
    let listener = {
        let read = read.clone();
        async move |batch: Batch| {
            read.fetch_add(batch.items().map(|item| item.len() as u64).sum(), Ordering::Relaxed);
            Outcome::Done
        }
    };
    let cost = run_to(listener.into(), batch, |outbox| work(events.clone(), outbox))?;
    check(read.load(Ordering::Relaxed), events::total_bytes(events)).map(|()| cost)
}

pub fn run_to<F>(lane: Lane, batch: usize, work: impl FnOnce(Handle) -> F) -> Cost
where
    F: Future<Output = Cost> + Send + 'static,
{
    let (folder, runtime) = (events::scratch()?, two_workers()?);
    let mut app = Supervisor::new("bench");
    let outbox = Outbox::at(folder.path().join("queue")).codec(Lines).batch(Batching::up_to(batch));
    let outbox = app.child("queue", outbox.deliver_to(lane.clone()).catch_all(lane));
    let system = app.start().blocking()?;
    let cost = runtime.block_on(runtime.spawn(work(outbox.clone())))??;
    outbox.flush().blocking()?;
    system.shutdown().blocking()?;
    Ok(cost)
}
