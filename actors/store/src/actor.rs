//! The actor that owns the file, and groups writes into commits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{
    Actor, Child, Context, Handle, Health, IntoChild, Placement, Reply, Report, Restarts,
};

use crate::disk::{Disk, Medium};
use crate::write::{KeyRange, TableChanges};
use crate::{Identity, Row, ScanLimit, StorageBackend, StoreError, StoreHandle, WriteBatch};
use crate::{MIN_QUOTA, Usage};

/// Writes are committed at this size even if more are waiting.
const COMMIT_BYTES: usize = 16 << 20;
/// After a crash, opening reads the whole file, which takes long on slow flash.
const START_WITHIN: Duration = Duration::from_secs(60 * 60);

/// A store to add to a supervisor, before whatever uses it. Adding it gives a [`StoreHandle`].
#[derive(Clone, Debug)]
#[must_use = "a store does nothing until it is added to a supervisor"]
pub struct Store {
    path: Arc<Path>,
    backend: Option<Arc<dyn StorageBackend>>,
    quota: u64,
    sync_every: Option<Duration>,
}

impl Store {
    /// The store in the file at `path`. The file is made if it is missing, but its folder is not.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into().into(), backend: None, quota: 1 << 30, sync_every: None }
    }

    /// A store on something other than a file, such as a simulated disk that loses power. Errors
    /// call it `name`. Nothing keeps a second store off the same backend.
    pub fn on_backend(name: &str, backend: Arc<dyn StorageBackend>) -> Self {
        Self { backend: Some(backend), ..Self::at(name) }
    }

    /// The most disk space that the store may take, in real blocks. The default is 1 GiB, and the
    /// least is [`MIN_QUOTA`]. A write that does not fit fails with [`StoreError::Full`].
    pub fn quota(mut self, bytes: u64) -> Self {
        self.quota = bytes;
        self
    }

    /// Answers writes before they are synced, and syncs at most `window` later. **A power cut can
    /// then lose the writes of the last `window`**, though a crash of the process loses none. By
    /// default every write is synced before it is answered.
    pub fn sync_every(mut self, window: Duration) -> Self {
        self.sync_every = Some(window);
        self
    }
}

impl IntoChild<Self> for Store {
    type Handle = StoreHandle;

    fn into_child(self) -> Child<StoreHandle> {
        let Self { path, backend, quota, sync_every } = self;
        // Kept by the factory, so that no other process takes the file during a restart.
        let mut kept = backend.map(|backend| Medium::backend(path.clone(), backend));
        let open = move || {
            let medium = kept.take().map_or_else(|| Medium::file(&path), Ok)?;
            kept = Some(medium.clone());
            let disk = Some(Disk::open(&medium)?);
            Ok::<_, StoreError>(Keeper { medium, disk, group: Group::default(), commits: 0, quota })
        };
        let child = Child::new(open)
            .placement(Placement::Own)
            .restarts(Restarts::forever())
            .start_within(START_WITHIN)
            .map_handle(StoreHandle::new);
        if quota < MIN_QUOTA {
            child.refuse(format!(
                "the store's quota must be at least {MIN_QUOTA} bytes (8 MiB), got {quota}"
            ))
        } else if sync_every.is_some_and(|window| window.is_zero()) {
            child.refuse(
                "sync_every must be longer than zero, got 0s; leave it out to sync every write",
            )
        } else {
            child
        }
    }
}

type Answer<T> = Reply<Result<T, StoreError>>;

pub(crate) enum Request {
    Write(WriteBatch, Answer<()>),
    Scan(Arc<str>, KeyRange, ScanLimit, Answer<Vec<Row>>),
    Identify(Answer<Identity>),
    Usage(Answer<Usage>),
}

struct Keeper {
    medium: Medium,
    /// `None` after a failure, until the next request opens it again.
    disk: Option<Disk>,
    group: Group,
    commits: u64,
    quota: u64,
}

/// The writes that will share the next commit.
#[derive(Default)]
struct Group {
    changes: Vec<TableChanges>,
    bytes: usize,
    replies: Vec<Answer<()>>,
}

impl Keeper {
    fn with_disk<T>(
        &mut self,
        cx: &Context<Self>,
        work: impl FnOnce(&mut Disk) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let disk = self.disk.take().map_or_else(|| Disk::open(&self.medium), Ok);
        let result = disk.and_then(|mut disk| {
            let output = work(&mut disk)?;
            self.disk = Some(disk);
            Ok(output)
        });
        match &result {
            Ok(_) => cx.set_health(Health::Good),
            Err(error) => {
                tracing::error!(actor = %cx.path(), %error, "the store failed");
                cx.set_health(Health::Failing(error.to_string()));
            }
        }
        result
    }

    fn commit(&mut self, cx: &Context<Self>) {
        if self.group.replies.is_empty() {
            return;
        }
        let Group { changes, bytes, replies } = std::mem::take(&mut self.group);
        let result = self.with_disk(cx, |disk| disk.commit(changes, bytes));
        self.commits += u64::from(result.is_ok());
        replies.into_iter().for_each(|reply| reply.send(result.clone()));
    }
}

impl Actor for Keeper {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, cx: &mut Context<Self>) {
        match request {
            Request::Write(batch, reply) => {
                self.group.changes.extend(batch.tables);
                self.group.bytes += batch.bytes;
                self.group.replies.push(reply);
                if self.group.bytes >= COMMIT_BYTES {
                    self.commit(cx);
                }
            }
            Request::Scan(table, range, limit, reply) => {
                // A read sees every write that was sent before it.
                self.commit(cx);
                reply.send(self.with_disk(cx, |disk| disk.scan(&table, &range, limit)));
            }
            Request::Usage(reply) => {
                let (quota, capacity) = (self.quota, crate::quota::capacity(self.quota));
                let disk = self.medium.len().map_err(self.medium.failed("read"));
                reply.send(disk.map(|disk| Usage {
                    quota,
                    disk,
                    capacity,
                    damaged: 0,
                    recovery: None,
                }));
            }
            Request::Identify(reply) => reply.send(self.with_disk(cx, |disk| Ok(disk.identity))),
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
        if let Some(Err(error)) = self.disk.take().map(Disk::close) {
            cx.fail(error);
        }
    }

    fn report(&self) -> Report {
        Report::default()
            .field("file", self.medium.path.display().to_string())
            .field("commits", self.commits)
    }
}
