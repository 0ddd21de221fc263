//! The rows for thousands of lanes with a destination each, and for the batcher in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use callboard::BoxError;
use callboard::delivery::{Batched, Batcher, Json, Single};
use callboard::prelude::*;
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::mpsc;

use crate::actors::setups::two_workers;
use crate::events;
use crate::measure::{Cost, Row, check, nanos_each};

const LANES: u64 = 5000;
const ITEMS: u64 = 1_000_000;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("lanes-hanging", None, || webhooks(200))
            .peer("none hanging", || webhooks(0))
            .unit("ms"),
        Row::new("batcher", None, batcher).peer("tokio recv_many", recv_many),
    ]
}

/// The time from the first push, to a lane that has yet to be resolved, until every lane whose
/// server answers has delivered.
fn webhooks(hanging: u64) -> Cost {
    let folder = events::scratch()?;
    two_workers()?.block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind("127.0.0.1:0".parse()?)?;
        let listener = socket.listen(1024)?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(socket));
            }
        });
        let outbox = Outbox::at(folder.path().join("store")).codec(Single(Json)).resolve_with(
            async move |tag| {
                Ok(Some(Lane::to(
                    Http::post(format!("http://{address}/{tag}"))?.allow_private(true),
                )))
            },
        );
        let mut app = Supervisor::new("bench");
        let outbox = app.child("webhooks", outbox);
        let system = app.start().await?;
        let tag = |n| format!("{}{n}", if n < hanging { "hang" } else { "" });
        let lanes: Vec<_> = (0..LANES).map(|n| outbox.lane(tag(n))).collect();

        let start = Instant::now();
        try_join_all(lanes.iter().map(|lane| lane.push(&["an event"]))).await?;
        try_join_all(lanes[hanging as usize..].iter().map(|lane| lane.flush())).await?;
        let time = start.elapsed();
        check(outbox.status().await?.delivered, LANES - hanging)?;
        system.shutdown().await?;
        Ok(time.as_secs_f64() * 1000.0)
    })
}

async fn answer(mut socket: TcpStream) -> std::io::Result<()> {
    let mut request = Vec::with_capacity(1024);
    while socket.read_buf(&mut request).await? > 0 {
        if request.ends_with(b"]") && !request.starts_with(b"POST /hang") {
            socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").await?;
            request.clear();
        }
    }
    Ok(())
}

fn batcher() -> Cost {
    let (runtime, sum) = (two_workers()?, Arc::new(AtomicU64::new(0)));
    let total = sum.clone();
    let listener = async move |batch: Batched<u64>| {
        total.fetch_add(batch.iter().sum(), Ordering::Relaxed);
        Outcome::Done
    };
    let mut app = Supervisor::new("bench");
    let batcher = app.child("batcher", Batcher::new().deliver_to(Batching::up_to(1000), listener));
    let (system, start) = (app.start().blocking()?, Instant::now());
    runtime.block_on(runtime.spawn(async move {
        for _ in 0..ITEMS {
            batcher.push(1).await?;
        }
        Ok::<_, BoxError>(batcher.flush().await?)
    }))??;
    let time = start.elapsed();
    system.shutdown().blocking()?;
    check(sum.load(Ordering::Relaxed), ITEMS).map(|()| nanos_each(time, ITEMS))
}

fn recv_many() -> Cost {
    let (runtime, (sender, mut receiver), start) =
        (two_workers()?, mpsc::channel(4096), Instant::now());
    runtime.spawn(async move {
        for _ in 0..ITEMS {
            let _ = sender.send(1).await;
        }
    });
    let sum = runtime.block_on(runtime.spawn(async move {
        let (mut batch, mut sum) = (Vec::new(), 0);
        while receiver.recv_many(&mut batch, 1000).await > 0 {
            sum += batch.drain(..).sum::<u64>();
        }
        sum
    }))?;
    check(sum, ITEMS).map(|()| nanos_each(start.elapsed(), ITEMS))
}
