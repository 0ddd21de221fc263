//! An outbox, pushed to from a tokio task, whose listener reads every item.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use callboard::BoxError;
use callboard::delivery::{LaneHandle, Lines};
use callboard::prelude::*;

use super::{Sink, push_from_tasks};
use crate::actors::setups::two_workers;
use crate::events::{self, Events};
use crate::measure::{Cost, check, nanos_each};

pub fn in_commits(events: &Events, each: usize) -> Cost {
    run(events, each, move |events, outbox| async move {
        for commit in events.chunks(each) {
            outbox.push_all(commit).await?;
        }
        Ok(())
    })
}

pub fn many_tasks(events: &Events) -> Cost {
    run(events, 1000, |events, outbox| async move { push_from_tasks(&events, outbox).await })
}

/// The same, with each event going to one of 5,000 lanes.
pub fn many_lanes(events: &Events) -> Cost {
    run(events, 1000, |events, outbox| async move {
        let lanes = (0..5000).map(|n| outbox.lane(n.to_string())).collect();
        push_from_tasks(&events, Spread(lanes)).await
    })
}

/// The same, with each event as its own id.
pub fn with_ids(events: &Events) -> Cost {
    run(
        events,
        1000,
        |events, outbox| async move { push_from_tasks(&events, WithIds(outbox)).await },
    )
}

impl Sink for OutboxHandle<Lines> {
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
struct WithIds(OutboxHandle<Lines>);

impl Sink for WithIds {
    async fn store(&self, event: &[u8]) -> Result<(), BoxError> {
        Ok(self.0.push_with_id(event, event).await.map(drop)?)
    }
}

fn run<F>(
    events: &Events,
    batch: usize,
    push: impl FnOnce(Events, OutboxHandle<Lines>) -> F,
) -> Cost
where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    let (folder, runtime) = (events::scratch()?, two_workers()?);
    let read = Arc::new(AtomicU64::new(0));
    let listener = {
        let read = read.clone();
        async move |batch: Batch| {
            read.fetch_add(batch.items().map(|item| item.len() as u64).sum(), Ordering::Relaxed);
            Outcome::Done
        }
    };
    let mut app = Supervisor::new("bench");
    let outbox = Outbox::at(folder.path().join("queue")).codec(Lines).batch(Batching::up_to(batch));
    let outbox = app.child("queue", outbox.deliver_to(listener.clone()).catch_all(listener));
    let system = app.start().blocking()?;

    let start = Instant::now();
    runtime.block_on(runtime.spawn(push(events.clone(), outbox.clone())))??;
    outbox.flush().blocking()?;
    let time = start.elapsed();
    system.shutdown().blocking()?;
    check(read.load(Ordering::Relaxed), events::total_bytes(events))?;
    Ok(nanos_each(time, events.len() as u64))
}
