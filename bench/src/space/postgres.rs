//! The rows that drain a backlog from PostgreSQL, highest priority first.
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
    /// How many entries are taken together.
    each: usize,
    consumers: usize,
    /// How many are drained.
    count: u64,
}

type Shared = Rc<LazyCell<Server>>;

pub fn rows() -> Vec<Row> {
    let server: Shared = Rc::new(LazyCell::new(Server::start));
    let [ours, apalis, sql] = [("ours", fill as Fill), ("apalis", fill_apalis), ("raw", fill_sql)]
        .map(|(name, fill)| {
            Rc::new(Backlog { server: server.clone(), name, fill, filled: OnceCell::new() })
        });
    let row = |name, target, load: Load| {
        let (ours, apalis, sql) = (ours.clone(), apalis.clone(), sql.clone());
        // The rest of its backlog would take it minutes, at the same rate.
        let part = Load { count: load.count.min(10_000), ..load };
        Row::new(name, target, move || drain(&ours.copy()?, load))
            .peer("apalis", move || drain_apalis(&apalis.copy()?, part))
            .reference("raw SQL", move || drain_sql(&sql.copy()?, load))
            .slow()
    };
    vec![
        row("space-postgres", Some(2.0), Load { each: 100, consumers: 4, count: BACKLOG }),
        row("space-postgres-one", None, Load { each: 1, consumers: 1, count: 1000 }),
        row("space-postgres-many", None, Load { each: 1, consumers: 100, count: 20_000 }),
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
            two_workers()?.block_on(async {
                Ok(connect(&url(name)).await?.batch_execute("VACUUM ANALYZE").await?)
            })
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

fn fill(url: &str) -> Result<(), BoxError> {
    let mut app = Supervisor::new("bench");
    let space = app.child("space", Engine::at(url));
    let system = app.start().blocking()?;
    // The first use of a template has its index built.
    space.read(Event::any().highest_first("priority")).blocking()?;
    for some in events(0..BACKLOG).chunks(10_000) {
        space.write_all(some.iter().cloned()).blocking()?;
    }
    Ok(system.shutdown().blocking().map(drop)?)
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
    two_workers()?.block_on(async {
        let (client, events) = (connect(url).await?, events(0..BACKLOG));
        let table = "CREATE TABLE jobs (id bigint PRIMARY KEY, priority bigint, leased boolean, body bytea);
            CREATE INDEX ON jobs (priority DESC, id) WHERE NOT leased";
        client.batch_execute(table).await?;
        let priorities = Vec::from_iter(events.iter().map(|event| i64::from(event.priority)));
        let bodies = events.iter().map(rmp_serde::to_vec_named).collect::<Result<Vec<_>, _>>()?;
        let insert = "INSERT INTO jobs SELECT id, priority, false, body
            FROM unnest($1::bigint[], $2::bytea[]) WITH ORDINALITY AS given (priority, body, id)";
        Ok(client.execute(insert, &[&priorities, &bodies]).await.map(drop)?)
    })
}

/// The least that a queue with leases can do: a statement to claim, and one to delete.
fn drain_sql(url: &str, load: Load) -> Cost {
    let (connections, claim) = (load.consumers.min(4), format!(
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
