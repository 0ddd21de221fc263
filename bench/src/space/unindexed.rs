//! The row whose template no index can serve, so that every entry is tested.

use std::time::Instant;

use callboard::BoxError;
use callboard::prelude::*;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{Event, events};
use crate::measure::{Cost, Row, check, nanos_each};

const WAITING: u64 = 100_000;
const READS: u64 = 20;
const PATTERN: &str = "%777@%.org";

#[derive(Entry, Serialize, Deserialize)]
struct Mail {
    #[entry(id)]
    id: u64,
    #[entry(index)]
    sender: String,
    body: String,
}

pub fn row() -> Row {
    Row::new("space-unindexed", None, ours).peer("sqlite", sqlite).slow()
}

fn mail() -> impl Iterator<Item = Mail> {
    events(0..WAITING).into_iter().map(|Event { id, priority, body }| Mail {
        id,
        sender: format!("customer.{id}@mail{priority}.example.org"),
        body,
    })
}

/// The time for each entry that `read` has to test.
fn timed(mut read: impl FnMut() -> Result<Vec<Mail>, BoxError>) -> Cost {
    read()?;
    let start = Instant::now();
    (0..READS).try_for_each(|_| check(read()?.len() as u64, WAITING / 1000))?;
    Ok(nanos_each(start.elapsed(), READS * WAITING))
}

fn ours() -> Cost {
    let (folder, mut app) = (crate::events::scratch()?, Supervisor::new("bench"));
    let space = app.child("space", Space::at(folder.path().join("space")));
    let (system, mut mail) = (app.start().blocking()?, mail().peekable());
    while mail.peek().is_some() {
        space.write_all(mail.by_ref().take(10_000)).blocking()?;
    }
    let wanted = Mail::any().like("sender", PATTERN).limit(1000);
    let cost = timed(|| Ok(space.read(wanted.clone()).blocking()?.unwrap_or_default()));
    system.shutdown().blocking()?;
    cost
}

fn sqlite() -> Cost {
    let folder = crate::events::scratch()?;
    let mut db = Connection::open(folder.path().join("space"))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA cache_size = -524288; PRAGMA case_sensitive_like = ON;
         CREATE TABLE entries (id INTEGER PRIMARY KEY, sender TEXT, body BLOB)",
    )?;
    let commit = db.transaction()?;
    for mail in mail() {
        let row = (mail.id as i64, &mail.sender, rmp_serde::to_vec_named(&mail)?);
        commit.prepare_cached("INSERT INTO entries VALUES (?, ?, ?)")?.execute(row)?;
    }
    commit.commit()?;
    let mut find =
        db.prepare("SELECT body FROM entries WHERE sender LIKE ? ORDER BY id LIMIT 1000")?;
    timed(|| {
        find.query_and_then([PATTERN], |row| {
            Ok(rmp_serde::from_slice(row.get_ref(0)?.as_blob()?)?)
        })?
        .collect()
    })
}
