//! Upkeep that no request waits for: building indexes, and clearing away old rows.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use callboard_runtime::Clock;
use callboard_space::SpaceError;
use deadpool_postgres::ClientWrapper;
use tokio::sync::Notify;
use tokio_postgres::Error;

use super::database::{Database, Line};
use super::litter::Litter;
use super::schema::Schema;
use super::sql::{Index, LEASED};
use super::survey::Figures;

/// Each write keeps up to this many indexes of its type up to date. Further shapes go without.
const MOST_INDEXES: i64 = 32;
const MOST_REMEMBERED: usize = 4096;
const CHORE_WITHIN: Duration = Duration::from_secs(6 * 60 * 60);
const TIDY_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Chores {
    known: RefCell<HashSet<Index>>,
    wanted: RefCell<VecDeque<Index>>,
    litter: RefCell<Litter>,
    needs_vacuum: Cell<bool>,
    bell: Notify,
    /// Why the last chore failed.
    pub trouble: RefCell<Option<String>>,
}

impl Chores {
    pub fn want(&self, index: Index) {
        let mut known = self.known.borrow_mut();
        if known.len() < MOST_REMEMBERED && !known.contains(&index) {
            known.insert(index.clone());
            self.wanted.borrow_mut().push_back(index);
            self.bell.notify_one();
        }
    }

    pub fn note_find(&self) {
        self.litter.borrow_mut().wade();
    }

    pub fn note(&self, figures: &Figures) {
        if self.litter.borrow_mut().is_worth_clearing(figures) {
            self.needs_vacuum.set(true);
            self.bell.notify_one();
        }
    }

    pub async fn run(&self, database: &Database) -> ! {
        let (clock, s) = (Clock::default(), &database.address.schema);
        let mut tidy_at = clock.now();
        loop {
            let chore = |sql: String| async move {
                let run = async |client: &ClientWrapper| client.batch_execute(&sql).await;
                database
                    .run(Line::Chores, CHORE_WITHIN, run)
                    .await
                    .map(|()| true)
                    .map_err(SpaceError::from)
            };
            let index = self.wanted.borrow_mut().pop_front();
            let done = if self.needs_vacuum.take() {
                self.wanted.borrow_mut().extend(index);
                chore(format!(
                    "VACUUM (SKIP_LOCKED) {s}.entries, {s}.leases, {s}.turns, {s}.contenders"
                ))
                .await
            } else if clock.now() >= tidy_at {
                self.wanted.borrow_mut().extend(index);
                tidy_at = clock.after(TIDY_EVERY);
                chore(format!("SELECT {s}.tidy()")).await
            } else if let Some(index) = index {
                let build = async |client: &_| build_alone(client, s, &index).await;
                let built =
                    database.run(Line::Chores, CHORE_WITHIN, build).await.map_err(SpaceError::from);
                self.wanted.borrow_mut().extend((built != Ok(true)).then_some(index));
                built
            } else {
                let _ = tokio::time::timeout_at(tidy_at.into(), self.bell.notified()).await;
                continue;
            };
            self.trouble
                .replace(done.as_ref().err().map(|error| format!("its upkeep failed: {error}")));
            match done {
                Ok(true) => {}
                Ok(false) => clock.sleep(RETRY_AFTER / 25).await,
                Err(_) => clock.sleep(RETRY_AFTER).await,
            }
        }
    }
}

/// Gives `false` if another node is building one. Two at once would deadlock.
async fn build_alone(client: &ClientWrapper, s: &Schema, index: &Index) -> Result<bool, Error> {
    let lock = format!("('{s}.kinds'::regclass::oid::integer, 0)");
    if !client
        .query_one(&format!("SELECT pg_try_advisory_lock{lock}"), &[])
        .await?
        .get::<_, bool>(0)
    {
        return Ok(false);
    }
    // The build waits for every open transaction, and holds none of them up.
    client.batch_execute("SET lock_timeout = 0").await?;
    let built = build(client, s, index).await;
    client.batch_execute(&format!("SELECT pg_advisory_unlock{lock}")).await?;
    built.map(|()| true)
}

async fn build(
    client: &ClientWrapper,
    s: &Schema,
    Index { kind, columns }: &Index,
) -> Result<(), Error> {
    let prefix = format!("template_{kind}_");
    let name = format!("{prefix}{:08x}", crc32fast::hash(columns.as_bytes()));
    let sql = format!(
        "SELECT count(*), bool_or(indisvalid) FILTER (WHERE relname = $2)
        FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = '{s}.entries'::regclass AND starts_with(relname, $1)"
    );
    let found = client.query_one(&sql, &[&prefix, &name]).await?;
    match (found.get::<_, i64>(0), found.get(1)) {
        (_, Some(true)) => return Ok(()),
        // Its builder was cut off.
        (_, Some(false)) => {
            client.batch_execute(&format!("DROP INDEX CONCURRENTLY {s}.{name}")).await?
        }
        (MOST_INDEXES.., None) => {
            tracing::warn!(
                kind,
                columns,
                "a type has {MOST_INDEXES} indexes, so a template has to scan"
            );
            return Ok(());
        }
        (_, None) => {}
    }
    let entries = format!("{s}.entries ({columns}) WHERE kind = {kind} AND state <> {LEASED}");
    client.batch_execute(&format!("CREATE INDEX CONCURRENTLY {name} ON {entries}")).await
}
