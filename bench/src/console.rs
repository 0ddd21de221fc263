//! The rows for what an open console costs a system that keeps one core busy.
//!
//! The cost is the whole process's CPU time, so a spare core cannot hide the console's threads.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use callboard::BoxError;
use callboard::prelude::*;
use futures_util::future::try_join_all;

use crate::events;
use crate::measure::{Cost, Row, check, cpu_time, nanos_each};

const BUSY: usize = 16;
const BURST: u64 = 256;
/// The page's own period.
const PERIOD: Duration = Duration::from_secs(1);
/// What two browser tabs ask for: one on the overview, and one on the outboxes.
const ROUTES: [&str; 8] = [
    "overview",
    "tree",
    "components?kind=outbox&limit=12",
    "overview",
    "components?kind=outbox&limit=4",
    "report?actor=bench/hooks/outbox",
    "list?actor=bench/hooks/outbox&list=lanes&limit=10",
    "list?actor=bench/hooks/outbox&list=dead+letters&limit=10",
];

#[derive(Clone, Copy)]
struct Size {
    actors: usize,
    lanes: usize,
    /// Long enough for several surveys of the tree.
    periods: u32,
}

pub fn rows() -> Vec<Row> {
    let row = |name, target, size| {
        Row::new(name, target, move || run(size, true))
            .peer("no console", move || run(size, false))
            .slow()
    };
    vec![
        row("console", Some(0.95), Size { actors: 1000, lanes: 100, periods: 2 }),
        row("console-crowd", None, Size { actors: 100_000, lanes: 5000, periods: 10 }),
    ]
}

#[derive(Default)]
struct Tally(u64);

#[service]
impl Tally {
    pub fn add(&mut self, n: u64) -> u64 {
        self.0 += n;
        self.0
    }
}

struct Dealer;

#[service]
impl Dealer {
    /// Keeps `tallies` busy for `time`, and gives how many messages they have handled.
    pub async fn deal(&self, tallies: Vec<TallyHandle>, time: Duration) -> Result<u64, BoxError> {
        let (start, mut each) = (Instant::now(), 0);
        while start.elapsed() < time {
            for tally in &tallies {
                for _ in 0..BURST {
                    tally.tell().add(1).await?;
                }
            }
            each += BURST;
        }
        for tally in &tallies {
            check(tally.add(0).await?, each)?;
        }
        Ok(each * tallies.len() as u64)
    }
}

fn run(size: Size, has_console: bool) -> Cost {
    let (mut app, folder) = (Supervisor::new("bench"), events::scratch()?);
    let console = has_console.then(|| app.child("console", Console::new().port(0)));
    let outbox = Outbox::at(folder.path().join("store"));
    let outbox = app.child("hooks", outbox.catch_all(Lane::to(async |_: Batch| Outcome::Done)));
    let busy = Vec::from_iter((0..BUSY).map(|n| app.child(format!("busy-{n}"), Tally::default)));
    let (idle, dealer) = (app.child("idle", Supervisor::subtree()), app.child("dealer", || Dealer));
    let system = app.start().blocking()?;

    let idle = (0..size.actors).map(|n| idle.spawn(&n.to_string(), Tally::default));
    let idle = idle.collect::<Result<Vec<_>, _>>()?;
    idle.iter().try_for_each(|tally| tally.add(0).blocking().map(drop))?;
    outbox.pause().blocking()?;
    let lanes = Vec::from_iter((0..size.lanes).map(|n| outbox.lane(n.to_string())));
    try_join_all(lanes.iter().map(|lane| lane.push(&1))).blocking()?;
    let address = console.and_then(|console| console.address());
    address.map(|address| await_survey(address, size)).transpose()?;

    let cpu_start = cpu_time();
    let handled = thread::scope(|scope| {
        let reader = address.map(|address| scope.spawn(move || read(address, size.periods)));
        let handled = dealer.deal(busy, PERIOD * size.periods).blocking()??;
        reader.map(|reader| reader.join().expect("the reader does not panic")).transpose()?;
        Ok::<_, BoxError>(handled)
    })?;
    let cpu = cpu_time() - cpu_start;
    system.shutdown().blocking()?;
    Ok(nanos_each(cpu, handled))
}

/// Waits until the console has seen the whole tree and knows the outbox.
fn await_survey(address: SocketAddr, size: Size) -> Result<(), BoxError> {
    loop {
        let overview: serde_json::Value = serde_json::from_str(&get(address, "overview")?)?;
        let actors = overview["system"]["actors"].as_u64().unwrap_or(0);
        if actors > size.actors as u64 && overview["components"]["outbox"] == 1 {
            return Ok(());
        }
        thread::sleep(PERIOD / 20);
    }
}

fn read(address: SocketAddr, periods: u32) -> Result<(), BoxError> {
    let start = Instant::now();
    (0..periods).try_for_each(|period| {
        thread::sleep((PERIOD * period).saturating_sub(start.elapsed()));
        ROUTES.iter().try_for_each(|route| get(address, route).map(drop))
    })
}

fn get(address: SocketAddr, route: &str) -> Result<String, BoxError> {
    let (mut socket, mut response) = (TcpStream::connect(address)?, String::new());
    socket.write_all(format!("GET /api/{route} HTTP/1.0\r\n\r\n").as_bytes())?;
    socket.read_to_string(&mut response)?;
    match response.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.into()),
        _ => Err(format!("{route} gave {response:?}").into()),
    }
}
