//! The rows whose events arrive at a fixed rate, whether or not the queue keeps up.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard::BoxError;
use callboard::prelude::*;
use rustix::fs::{major, minor, sync};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::peers::{PlainFile, Queue, Sqlite, behind_a_thread};
use super::{LIMIT, Sink, ours};
use crate::arrivals::Arrivals;
use crate::events::{self, Events};
use crate::measure::{Cost, Row, check};
use crate::ship::collector::{ANSWER, collect};

const ARRIVALS: usize = Arrivals::USUAL.count;
const GAP: Duration = Arrivals::USUAL.gap;
/// Enough for a checkpoint, and slow enough that no two events share a commit.
const DRIPS: usize = 220;
const DRIP_GAP: Duration = Duration::from_millis(7);

pub fn rows() -> Vec<Row> {
    let drips = || events::json(DRIPS);
    vec![
        to_disk("latency-push", 50),
        to_disk("latency-push-99", 99),
        to_collector("latency-http", 50),
        to_collector("latency-http-99", 99),
        Row::new("queue-trickle", None, move || ours::run(&drips(), 1000, bytes_written))
            .peer("sqlite", move || behind_a_thread::<Sqlite, _>(&drips(), bytes_written))
            .reference("ours, a batch each", move || ours::run(&drips(), 1, bytes_written))
            .unit("B")
            .slow(),
    ]
}

fn to_disk(name: &'static str, percentile: usize) -> Row {
    async fn wait(events: Events, sink: impl Sink, percentile: usize) -> Cost {
        let (origin, stored) = arrive(events, sink, GAP).await?;
        Arrivals::USUAL.lateness(origin, stored, percentile)
    }
    fn peer<Q: Queue>(percentile: usize) -> Cost {
        behind_a_thread::<Q, _>(&events::json(ARRIVALS), |all, sink| wait(all, sink, percentile))
    }
    let ours =
        move || ours::run(&events::json(ARRIVALS), 1000, |all, sink| wait(all, sink, percentile));
    Row::new(name, None, ours)
        .peer("sqlite", move || peer::<Sqlite>(percentile))
        .reference(LIMIT, move || peer::<PlainFile>(percentile))
        .unit("µs")
        .slow()
}

/// Each event is stored, and then posted by itself.
fn to_collector(name: &'static str, percentile: usize) -> Row {
    async fn wait(events: Events, sink: impl Sink, at: TcpListener, percentile: usize) -> Cost {
        let (bytes, mut heard) = (events::total_bytes(&events) as usize + ARRIVALS, Vec::new());
        let collector = spawn_blocking(move || {
            let received = collect(&at, bytes, |_, _| {
                heard.push(Instant::now());
                true
            })?;
            check(received, bytes as u64).map(|()| heard)
        });
        let (origin, _) = arrive(events, sink, GAP).await?;
        Arrivals::USUAL.lateness(origin, collector.await??, percentile)
    }
    fn peer<Q: Queue>(percentile: usize) -> Cost {
        let (listener, address) = listen()?;
        behind_a_thread::<Q, _>(&events::json(ARRIVALS), async move |events, sink| {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            wait(events, ThenPost(sink, Arc::new(socket.into())), listener, percentile).await
        })
    }
    let ours = move || {
        let (listener, address) = listen()?;
        let lane = Lane::to(Http::post(format!("http://{address}/"))?);
        ours::run_to(lane, 1, |sink| wait(events::json(ARRIVALS), sink, listener, percentile))
    };
    Row::new(name, None, ours)
        .peer("sqlite", move || peer::<Sqlite>(percentile))
        .reference(LIMIT, move || peer::<PlainFile>(percentile))
        .unit("µs")
        .slow()
}

fn listen() -> Result<(TcpListener, SocketAddr), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

/// The least that an HTTP client can do, on one open connection.
#[derive(Clone)]
struct ThenPost<S>(S, Arc<Mutex<TcpStream>>);

impl<S: Sink> Sink for ThenPost<S> {
    async fn store(&self, event: &[u8]) -> Result<(), BoxError> {
        self.0.store(event).await?;
        let head = format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", event.len() + 1);
        let mut socket = self.1.lock().await;
        socket.write_all(&[head.as_bytes(), event, b"\n"].concat()).await?;
        Ok(socket.read_exact(&mut [0; ANSWER.len()]).await.map(drop)?)
    }
}

/// Pushes each event from a task of its own.
async fn arrive(
    events: Events,
    sink: impl Sink,
    gap: Duration,
) -> Result<(Instant, Vec<Instant>), BoxError> {
    let arrivals = Arrivals { count: events.len(), gap };
    let push = move |n: usize| {
        let (events, sink) = (events.clone(), sink.clone());
        async move { sink.store(&events[n]).await }
    };
    arrivals.run(push).await
}

/// What the whole device is sent for each event. The process's own count is no use, since it goes by
/// the pieces in which a file is cached, and those can be a hundred times what is written.
async fn bytes_written(events: Events, sink: impl Sink) -> Cost {
    let device = std::env::current_exe()?.metadata()?.dev();
    let path = format!("/sys/dev/block/{}:{}/stat", major(device), minor(device));
    let so_far = || -> Cost {
        let figures = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        let sectors = figures.split_whitespace().nth(6).unwrap_or_default();
        Ok(sectors.parse::<f64>()? * 512.0)
    };
    sync();
    let before = so_far()?;
    arrive(events, sink, DRIP_GAP).await?;
    Ok((so_far()? - before) / DRIPS as f64)
}
