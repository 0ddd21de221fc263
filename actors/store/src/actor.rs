//! The actor that owns the file, and groups writes into commits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{
    Actor, Child, Context, Handle, Health, IntoChild, Placement, Reply, Report, Restarts,
};

use crate::database::Database;
use crate::write::KeyRange;
use crate::{Identity, Row, ScanLimit, StoreError, StoreHandle, WriteBatch};

/// Writes are committed at this size even if more are waiting.
const COMMIT_BYTES: usize = 16 << 20;
/// After a crash, opening reads the whole file, which takes long on slow flash.
const START_WITHIN: Duration = Duration::from_secs(60 * 60);

/// A store to add to a supervisor, before whatever uses it. Adding it gives a [`StoreHandle`].
#[derive(Clone, Debug)]
#[must_use = "a store does nothing until it is added to a supervisor"]
pub struct Store {
    path: Arc<Path>,
}

impl Store {
    /// The store in the file at `path`. The file is made if it is missing, but its folder is not.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into().into() }
    }
}

impl IntoChild<Self> for Store {
    type Handle = StoreHandle;

    fn into_child(self) -> Child<StoreHandle> {
        let Self { path } = self;
        let open = move || {
            let database = Some(Database::open(&path)?);
            Ok::<_, StoreError>(Keeper {
                path: path.clone(),
                database,
                group: Vec::new(),
                group_bytes: 0,
                commits: 0,
            })
        };
        Child::new(open)
            .placement(Placement::Own)
            .restarts(Restarts::forever())
            .start_within(START_WITHIN)
            .map_handle(StoreHandle::new)
    }
}

type Answer<T> = Reply<Result<T, StoreError>>;

pub(crate) enum Request {
    Write(WriteBatch, Answer<()>),
    Scan(Arc<str>, KeyRange, ScanLimit, Answer<Vec<Row>>),
    Identify(Answer<Identity>),
}

struct Keeper {
    path: Arc<Path>,
    /// `None` after a failure, until the file opens again.
    database: Option<Database>,
    /// The writes that will share the next commit.
    group: Vec<(WriteBatch, Answer<()>)>,
    group_bytes: usize,
    commits: u64,
}

impl Keeper {
    /// Uses the file. redb refuses everything after one I/O error, so a failure reopens it.
    fn with_database<T>(
        &mut self,
        cx: &Context<Self>,
        work: impl FnOnce(&Database) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let database = self.database.take().map_or_else(|| Database::open(&self.path), Ok);
        let result = database.and_then(|database| {
            let output = work(&database)?;
            self.database = Some(database);
            Ok(output)
        });
        match &result {
            Ok(_) => cx.set_health(Health::Good),
            Err(error) => {
                tracing::error!(actor = %cx.path(), %error, "the store failed");
                cx.set_health(Health::Failing(error.to_string()));
                // At once, so that no other process takes the file in the meantime.
                self.database = Database::open(&self.path).ok();
            }
        }
        result
    }

    fn commit(&mut self, cx: &Context<Self>) {
        if self.group.is_empty() {
            return;
        }
        let group = std::mem::take(&mut self.group);
        self.group_bytes = 0;
        let result = self
            .with_database(cx, |database| database.commit(group.iter().map(|(batch, _)| batch)));
        self.commits += u64::from(result.is_ok());
        for (_, reply) in group {
            reply.send(result.clone());
        }
    }
}

impl Actor for Keeper {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) {
        match request {
            Request::Write(batch, reply) => {
                self.group_bytes += batch.bytes;
                self.group.push((batch, reply));
                if self.group_bytes >= COMMIT_BYTES {
                    self.commit(cx);
                }
            }
            Request::Scan(table, range, limit, reply) => {
                // A read sees every write that was sent before it.
                self.commit(cx);
                reply.send(self.with_database(cx, |database| database.scan(&table, &range, limit)));
            }
            Request::Identify(reply) => {
                reply.send(self.with_database(cx, |database| Ok(database.identity)))
            }
        }
    }

    async fn batch_limit(&mut self, cx: &mut Context<Self>) {
        self.commit(cx);
    }

    async fn emptied(&mut self, cx: &mut Context<Self>) {
        self.commit(cx);
    }

    async fn stopped(&mut self, cx: &mut Context<Self>) {
        self.commit(cx);
        if let Some(Err(error)) = self.database.take().map(Database::close) {
            cx.fail(error);
        }
    }

    fn report(&self) -> Report {
        Report::default()
            .field("file", self.path.display().to_string())
            .field("commits", self.commits)
    }
}
