//! The rows that take items from many ready producers.

use std::hint::black_box;
use std::sync::mpsc::sync_channel;
use std::time::Instant;

use callboard::prelude::*;
use callboard::priority::Order;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{Stream, StreamExt};

use crate::actors::setups::two_workers;
use crate::measure::{Cost, Row, check, nanos_each, tenfold};

const ITEMS: u64 = 2_000_000;

pub fn rows() -> Vec<Row> {
    let beside = |name, target, sizes: &'static [u64], ours: fn(u64) -> Cost| {
        Row::new(name, target, move || mean(sizes, ours))
            .peer("SelectAll", move || mean(sizes, select_all))
    };
    vec![
        beside("priority", Some(1.0), &[4, 10_000], plain),
        beside("priority-4", Some(1.0), &[4], plain),
        beside("priority-10k", Some(1.0), &[10_000], plain),
        tenfold("priority-10x", 10_000, |count| plain(count as u64)),
        beside("priority-distinct", None, &[10_000], |count| {
            let each = |all: Scheduler<_>, n| all.producer(format!("{n}"), n as f64, streamed());
            drain((1..=count).fold(Scheduler::new(), each).into_stream()?, ITEMS)
        }),
        beside("priority-random", None, &[10_000], |count| {
            drain(scheduler(count, streamed).order(Order::Random { seed: 1 }).into_stream()?, ITEMS)
        }),
        beside("priority-polled", None, &[4], |count| {
            let polled = || Producer::polled(async || Some(black_box(1)));
            drain(scheduler(count, polled).into_stream()?, ITEMS)
        }),
        beside("priority-listener", None, &[4], to_listener),
        beside("priority-demand", None, &[4], on_demand),
    ]
}

fn mean(sizes: &[u64], run: fn(u64) -> Cost) -> Cost {
    Ok(sizes.iter().map(|size| run(*size)).sum::<Cost>()? / sizes.len() as f64)
}

fn ready() -> impl Stream<Item = u64> + Send {
    stream::repeat(black_box(1))
}

fn streamed() -> Producer<u64> {
    Producer::stream(ready())
}

/// Each producer has from 1 to 10 shares.
fn scheduler(count: u64, producer: impl Fn() -> Producer<u64>) -> Scheduler<u64> {
    let mut rng = fastrand::Rng::with_seed(count);
    (0..count)
        .fold(Scheduler::new(), |all, n| all.producer(n.to_string(), rng.u32(1..=10), producer()))
}

fn plain(count: u64) -> Cost {
    drain(scheduler(count, streamed).into_stream()?, ITEMS)
}

fn select_all(count: u64) -> Cost {
    drain((0..count).map(|_| ready().boxed()).collect::<SelectAll<BoxStream<_>>>(), ITEMS)
}

fn drain(items: impl Stream<Item = u64> + Send + 'static, count: u64) -> Cost {
    let runtime = two_workers()?;
    let (sum, time) = runtime.block_on(runtime.spawn(async move {
        let (mut items, mut sum, start) = (std::pin::pin!(items), 0, Instant::now());
        for _ in 0..count {
            sum += items.next().await.unwrap_or_default();
        }
        (sum, start.elapsed())
    }))?;
    check(sum, count)?;
    Ok(nanos_each(time, count))
}

fn to_listener(count: u64) -> Cost {
    let ((done, finished), mut sum) = (sync_channel(1), 0);
    let listener = async move |item: u64| {
        sum += item;
        if sum == ITEMS {
            let _ = done.send(sum);
        }
        Outcome::Done
    };
    let mut app = Supervisor::new("bench");
    app.child("scheduler", scheduler(count, streamed).deliver_to(listener));
    let start = Instant::now();
    let system = app.start().blocking()?;
    check(finished.recv()?, ITEMS)?;
    let time = start.elapsed();
    system.shutdown().blocking()?;
    Ok(nanos_each(time, ITEMS))
}

fn on_demand(count: u64) -> Cost {
    let mut app = Supervisor::new("bench");
    let (_, items) = app.child("scheduler", scheduler(count, streamed).deliver_to_stream());
    let system = app.start().blocking()?;
    let cost = drain(items, ITEMS / 100);
    system.shutdown().blocking()?;
    cost
}
