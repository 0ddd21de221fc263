//! The rows that write, take in order and complete entries, while many more wait.

use std::time::Instant;

use callboard::BoxError;
use callboard::prelude::*;
use rusqlite::Connection;

use super::{Event, events};
use crate::actors::setups::two_workers;
use crate::events;
use crate::measure::{Cost, Row, check, nanos_each, tenfold};

#[derive(Clone, Copy)]
struct Load {
    waiting: u64,
    each: u64,
    rounds: u64,
    in_container: bool,
}

const USUAL: Load = Load { waiting: 100_000, each: 100, rounds: 500, in_container: false };

pub fn rows() -> Vec<Row> {
    let row = |name, target, load| {
        Row::new(name, target, move || ours(load)).peer("sqlite", move || sqlite(load)).slow()
    };
    vec![
        row("space-local", Some(2.0), USUAL),
        row("space-container", None, Load { in_container: true, ..USUAL }),
        row("space-single", None, Load { each: 1, rounds: 1000, ..USUAL }),
        row("space-large", None, Load { waiting: 600_000, ..USUAL }),
        tenfold("space-10x", 60_000, |waiting| ours(Load { waiting: waiting as u64, ..USUAL })),
    ]
}

impl Load {
    /// Those that wait, and those that are written while it is timed.
    fn events(self) -> (Vec<Event>, Vec<Event>) {
        (events(0..self.waiting), events(self.waiting..self.waiting + self.each * self.rounds))
    }
}

fn ours(load: Load) -> Cost {
    let (folder, runtime, (waiting, new)) = (events::scratch()?, two_workers()?, load.events());
    let (mut app, count) = (Supervisor::new("bench"), new.len() as u64);
    let space = app.child("space", Space::at(folder.path().join("space")));
    let next = Event::any().highest_first("priority").limit(load.each as usize);
    let ((done, mut progress), mut taken) = (tokio::sync::watch::channel(0), 0);
    let listener = async move |job: Job<Vec<Event>>| {
        taken += job.len() as u64;
        done.send_replace(taken);
        Outcome::Done
    };
    let container = app.child(
        "container",
        Container::new(&space, next.clone()).auto_start(false).deliver_to(listener),
    );
    let system = app.start().blocking()?;
    let time = runtime.block_on(runtime.spawn(async move {
        let (mut waiting, mut new, mut completed) = (waiting.into_iter(), new.into_iter(), 0);
        while waiting.len() > 0 {
            space.write_all(waiting.by_ref().take(10_000)).await?;
        }
        // Builds the index, as SQLite has done by now.
        space.read(next.clone()).await?;
        let start = Instant::now();
        for _ in 0..load.rounds {
            space.write_all(new.by_ref().take(load.each as usize)).await?;
            if !load.in_container {
                completed += space
                    .take(next.clone())
                    .await?
                    .ok_or("nothing was taken")?
                    .complete()
                    .await?
                    .len() as u64;
            }
        }
        if load.in_container {
            container.start().await?;
            completed = progress.wait_for(|taken| *taken >= count).await.map(|_| count)?;
            container.stop().await?;
        }
        check(completed, count)?;
        Ok::<_, BoxError>(start.elapsed())
    }))??;
    system.shutdown().blocking()?;
    Ok(nanos_each(time, count))
}

/// As in a space, a take stores its attempt, and the entries are decoded.
fn sqlite(load: Load) -> Cost {
    let (folder, (waiting, new)) = (events::scratch()?, load.events());
    let mut db = Connection::open(folder.path().join("space"))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -524288;
         CREATE TABLE entries (id INTEGER PRIMARY KEY, priority INTEGER, attempts INTEGER, leased INTEGER, body BLOB);
         CREATE INDEX next ON entries (priority DESC, id) WHERE leased = 0",
    )?;
    let write = |db: &mut Connection, events: &[Event]| {
        let commit = db.transaction()?;
        for event in events {
            let row = (event.id as i64, event.priority, rmp_serde::to_vec_named(event)?);
            commit.prepare_cached("INSERT INTO entries VALUES (?, ?, 0, 0, ?)")?.execute(row)?;
        }
        Ok::<_, BoxError>(commit.commit()?)
    };
    write(&mut db, &waiting)?;
    let (start, mut completed) = (Instant::now(), 0);
    for events in new.chunks(load.each as usize) {
        write(&mut db, events)?;
        let taken = db
            .prepare_cached(
                "UPDATE entries SET leased = 1, attempts = attempts + 1 WHERE id IN
                 (SELECT id FROM entries WHERE leased = 0 ORDER BY priority DESC, id LIMIT ?) RETURNING body",
            )?
            .query_and_then([load.each as i64], |row| Ok(rmp_serde::from_slice(row.get_ref(0)?.as_blob()?)?))?
            .collect::<Result<Vec<Event>, BoxError>>()?;
        let commit = db.transaction()?;
        for event in &taken {
            completed += commit
                .prepare_cached("DELETE FROM entries WHERE id = ?")?
                .execute([event.id as i64])? as u64;
        }
        commit.commit()?;
    }
    check(completed, new.len() as u64).map(|()| nanos_each(start.elapsed(), completed))
}
