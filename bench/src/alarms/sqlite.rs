//! A table of alarms with an index on their due time, in WAL mode with full syncs.

use std::time::Instant;

use rusqlite::Connection;

use super::Tally;
use crate::events;
use crate::measure::{Cost, nanos_each};

/// Its ids are row numbers, which costs less than the holder's ids of any text.
pub fn set_and_fire(offsets: &[u64], set_per_commit: usize, fired_per_commit: u32) -> Cost {
    let folder = events::scratch()?;
    let mut connection = Connection::open(folder.path().join("alarms"))?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE alarms (id INTEGER PRIMARY KEY, due INTEGER NOT NULL, payload INTEGER NOT NULL);
         CREATE INDEX by_due ON alarms (due)",
    )?;
    let (start, mut fired) = (Instant::now(), Tally::default());
    for commit in offsets.chunks(set_per_commit) {
        let transaction = connection.transaction()?;
        let mut insert =
            transaction.prepare_cached("INSERT INTO alarms (due, payload) VALUES (?1, ?1)")?;
        commit.iter().try_for_each(|offset| insert.execute([*offset as i64]).map(drop))?;
        drop(insert);
        transaction.commit()?;
    }
    loop {
        let transaction = connection.transaction()?;
        let due: Vec<(i64, i64)> = transaction
            .prepare_cached("SELECT id, payload FROM alarms ORDER BY due LIMIT ?")?
            .query_map([fired_per_commit], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        if due.is_empty() {
            break;
        }
        let mut delete = transaction.prepare_cached("DELETE FROM alarms WHERE id = ?")?;
        for (id, payload) in due {
            fired.add(payload as u64);
            delete.execute([id])?;
        }
        drop(delete);
        transaction.commit()?;
    }
    let time = start.elapsed();
    fired.has_all_in_order(offsets)?;
    Ok(nanos_each(time, fired.count))
}
