//! The rows that drain a backlog from PostgreSQL, highest priority first, or add to it.
//!
//! Each contender fills a database once, and each round works on a copy of it.

use std::cell::{LazyCell, OnceCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use apalis::prelude::{TaskBuilder, TaskSink, WorkerBuilder, WorkerBuilderExt, WorkerContext};
use apalis_postgres::{Config, PgPool, PostgresStorage};
use callboard::BoxError;
use callboard::prelude::*;
use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio_postgres::{Client, NoTls};

use super::server::Server;
use super::{Event, events};
use crate::actors::setups::two_workers;
use crate::measure::{Cost, Row, check, nanos_each};

const BACKLOG: u64 = 100_000;

#[derive(Clone, Copy)]
struct Load {
    /// How many entries are taken or written together.
    each: usize,
    consumers: usize,
    /// How many in all.
    count: u64,
}

type Shared = Rc<LazyCell<Server>>;

pub fn rows() -> Vec<Row> {
    let server: Shared = Rc::new(LazyCell::new(Server::start));
    let [ours, apalis, sql] = [("ours", fill as Fill), ("apalis", fill_apalis), ("raw", fill_sql)]
        .map(|(name, fill)| {
            Rc::new(Backlog { server: server.clone(), name, fill, filled: OnceCell::new() })
        });
    let on = |backlog: &Rc<Backlog>, work: fn(&str, Load) -> Cost, load| {
        let backlog = backlog.clone();
        move || work(&backlog.copy()?, load)
    };
    let beside_sql = |name, target, load| {
        Row::new(name, target, on(&ours, drain, load))
            .peer("raw SQL", on(&sql, drain_sql, load))
            .slow()
    };
    let all = Load { each: 100, consumers: 8, count: BACKLOG };
    // Its cost is mostly for each fetch, so it gets larger ones. It keeps finished rows, so the rest of
    // the backlog would go at the same rate.
    let part = Load { each: 1000, consumers: 1, count: 5000 };
    let writes = Load { each: 100, consumers: 1, count: 20_000 };
    vec![
        Row::new("space-postgres", Some(2.0), on(&ours, drain, all))
            .peer("apalis", on(&apalis, drain_apalis, part))
            .slow(),
        beside_sql("space-postgres-limit", Some(0.5), Load { count: BACKLOG / 2, ..all }),
        beside_sql("space-postgres-one", None, Load { each: 1, consumers: 1, count: 1000 }),
        beside_sql("space-postgres-many", None, Load { each: 1, consumers: 100, count: 10_000 }),
        Row::new("space-postgres-write", None, on(&ours, write, writes))
            .peer("raw SQL", on(&sql, write_sql, writes))
            .slow(),
    ]
}

type Fill = fn(&str) -> Result<(), BoxError>;

struct Backlog {
    server: Shared,
    name: &'static str,
    fill: Fill,
    filled: OnceCell<Result<(), String>>,
}

impl Backlog {
    /// The URL of a fresh copy.
    fn copy(&self) -> Result<String, BoxError> {
        let Self { server, name, fill, filled } = self;
        let url =
            |database: &str| format!("{}{database}", server.url().trim_end_matches("postgres"));
        let fill = || {
            server.sql(&format!("CREATE DATABASE {name}"));
            fill(&url(name))?;
            run_sql(&url(name), "VACUUM ANALYZE")
        };
        filled.get_or_init(|| fill().map_err(|error: BoxError| error.to_string())).clone()?;
        server.sql("DROP DATABASE IF EXISTS copy WITH (FORCE)");
        server.sql(&format!("CREATE DATABASE copy TEMPLATE {name} STRATEGY file_copy"));
        Ok(url("copy"))
    }
}

async fn connect(url: &str) -> Result<Client, BoxError> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

fn run_sql(url: &str, sql: &str) -> Result<(), BoxError> {
    two_workers()?.block_on(async { Ok(connect(url).await?.batch_execute(sql).await?) })
}

fn fill(url: &str) -> Result<(), BoxError> {
    write_events(url, &events(0..BACKLOG), 10_000).map(drop)
}

fn write(url: &str, load: Load) -> Cost {
    write_events(url, &events(BACKLOG..BACKLOG + load.count), load.each)
}

fn write_events(url: &str, events: &[Event], each: usize) -> Cost {
    let mut app = Supervisor::new("bench");
    let space = app.child("space", Engine::at(url));
    let system = app.start().blocking()?;
    // The first use of a template has its index built.
    space.read(Event::any().highest_first("priority")).blocking()?;
    let (before, start) = (space.status().blocking()?.available, Instant::now());
    for some in events.chunks(each) {
        space.write_all(some.iter().cloned()).blocking()?;
    }
    let (time, count) = (start.elapsed(), events.len() as u64);
    check(space.status().blocking()?.available, before + count)?;
    system.shutdown().blocking()?;
    Ok(nanos_each(time, count))
}

fn drain(url: &str, load: Load) -> Cost {
    let (mut app, (done, mut progress)) = (Supervisor::new("bench"), watch::channel(0));
    let space = app.child("space", Engine::at(url));
    let container = Container::new(&space, Event::any().highest_first("priority").limit(load.each))
        .consumers(load.consumers, load.consumers)
        .auto_start(false)
        .on_success(move |run| {
            done.send_if_modified(|done| {
                *done += run.ids().len() as u64;
                *done >= load.count
            });
        });
    let container =
        app.child("container", container.deliver_to(async |_: Job<Vec<Event>>| Outcome::Done));
    let system = app.start().blocking()?;
    let start = Instant::now();
    container.start().blocking()?;
    progress.changed().blocking()?;
    container.stop().blocking()?;
    let (time, done) = (start.elapsed(), *progress.borrow());
    check(space.status().blocking()?.available, BACKLOG - done)?;
    system.shutdown().blocking()?;
    Ok(nanos_each(time, done))
}

fn fill_apalis(url: &str) -> Result<(), BoxError> {
    two_workers()?.block_on(async {
        let pool = PgPool::connect(url).await?;
        PostgresStorage::setup(&pool).await?;
        let task =
            |event: Event| TaskBuilder::new(event.clone()).priority(event.priority as _).build();
        let mut tasks = futures_util::stream::iter(events(0..BACKLOG).into_iter().map(task));
        PostgresStorage::new(&pool).with_config(Config::default()).push_all(&mut tasks).await?;
        pool.close().await;
        Ok(())
    })
}

fn drain_apalis(url: &str, load: Load) -> Cost {
    two_workers()?.block_on(async {
        let (pool, done) = (PgPool::connect(url).await?, watch::Sender::new(0));
        let in_hand = load.each * load.consumers;
        let backend =
            PostgresStorage::new(&pool).with_config(Config::default().batch_size(in_hand));
        let work = move |_: Event, worker: WorkerContext| {
            done.send_modify(|done| *done += 1);
            let stopped = if *done.borrow() == load.count { worker.stop() } else { Ok(()) };
            async { stopped }
        };
        let worker = WorkerBuilder::new("bench").backend(backend).concurrency(in_hand).build(work);
        let start = Instant::now();
        tokio::time::timeout(Duration::from_secs(60), worker.run()).await??;
        let time = start.elapsed();
        let done = "SELECT count(*) FROM apalis.jobs WHERE status = 'Done'";
        let done = connect(url).await?.query_one(done, &[]).await?.get::<_, i64>(0) as u64;
        check(done.min(load.count), load.count).map(|()| nanos_each(time, done))
    })
}

fn fill_sql(url: &str) -> Result<(), BoxError> {
    let table =
        "CREATE TABLE jobs (id bigint PRIMARY KEY, priority bigint, leased boolean, body bytea);
        CREATE INDEX ON jobs (priority DESC, id) WHERE NOT leased";
    run_sql(url, table)?;
    insert(url, &events(0..BACKLOG), 10_000).map(drop)
}

fn write_sql(url: &str, load: Load) -> Cost {
    insert(url, &events(BACKLOG..BACKLOG + load.count), load.each)
}

fn insert(url: &str, events: &[Event], each: usize) -> Cost {
    two_workers()?.block_on(async {
        let insert = "INSERT INTO jobs SELECT id, priority, false, body
            FROM unnest($1::bigint[], $2::bigint[], $3::bytea[]) AS given (id, priority, body)";
        let client = connect(url).await?;
        let (insert, start, mut count) = (client.prepare(insert).await?, Instant::now(), 0);
        for some in events.chunks(each) {
            let keys = some.iter().map(|event| (event.id as i64, i64::from(event.priority)));
            let (ids, priorities): (Vec<_>, Vec<_>) = keys.unzip();
            let bodies = some.iter().map(rmp_serde::to_vec_named).collect::<Result<Vec<_>, _>>()?;
            count += client.execute(&insert, &[&ids, &priorities, &bodies]).await?;
        }
        check(count, events.len() as u64).map(|()| nanos_each(start.elapsed(), count))
    })
}

/// The least that a queue with leases can do: a statement to claim, and one to delete.
fn drain_sql(url: &str, load: Load) -> Cost {
    let (connections, claim) = (load.consumers.min(8), format!(
        "UPDATE jobs SET leased = true WHERE ctid = ANY (ARRAY (
            SELECT ctid FROM jobs WHERE NOT leased ORDER BY priority DESC, id LIMIT {} FOR UPDATE SKIP LOCKED
        )) RETURNING id, body",
        load.each
    ));
    let done = std::cell::Cell::new(0);
    let consume = async |client: &Client| {
        let claim = client.prepare(&claim).await?;
        let delete = client.prepare("DELETE FROM jobs WHERE id = ANY ($1)").await?;
        while done.get() < load.count {
            let rows = client.query(&claim, &[]).await?;
            if rows.is_empty() {
                break;
            }
            rows.iter().try_for_each(|row| rmp_serde::from_slice::<Event>(row.get(1)).map(drop))?;
            let ids = Vec::<i64>::from_iter(rows.iter().map(|row| row.get::<_, i64>(0)));
            let deleted = client.execute(&delete, &[&ids]).await?;
            done.update(|done| done + deleted);
        }
        Ok::<_, BoxError>(())
    };
    let time: Duration = two_workers()?.block_on(async {
        let clients = try_join_all((0..connections).map(|_| connect(url))).await?;
        let start = Instant::now();
        try_join_all(clients.iter().map(consume)).await.map(|_| start.elapsed())
    })?;
    check(done.get().min(load.count), load.count).map(|()| nanos_each(time, done.get()))
}
