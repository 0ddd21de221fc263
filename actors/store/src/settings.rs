//! Describing a store, and starting its actor.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{Child, IntoChild, Placement, Restarts};
use parking_lot::Mutex;

use crate::actor::Keeper;
use crate::engine::{Engine, Home};
use crate::medium::Medium;
use crate::quota::Budget;
use crate::{MIN_QUOTA, StorageBackend, StoreError, StoreHandle};

/// Opening reads the whole file, which takes long on slow flash.
const START_WITHIN: Duration = Duration::from_secs(60 * 60);

/// A store to add to a supervisor, before whatever uses it. Adding it gives a [`StoreHandle`].
#[derive(Clone, Debug)]
#[must_use = "a store does nothing until it is added to a supervisor"]
pub struct Store {
    path: Arc<Path>,
    backend: Option<Arc<dyn StorageBackend>>,
    reserve: Option<Arc<dyn StorageBackend>>,
    quota: u64,
    sync_every: Option<Duration>,
}

impl Store {
    /// The store in the file at `path`. The file is made if it is missing, but its folder is not.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into().into(),
            backend: None,
            reserve: None,
            quota: 1 << 30,
            sync_every: None,
        }
    }

    /// A store on something other than a file, such as a simulated disk that loses power. Errors
    /// call it `name`. Nothing keeps a second store off the same backend.
    pub fn on_backend(name: &str, backend: Arc<dyn StorageBackend>) -> Self {
        Self { backend: Some(backend), ..Self::at(name) }
    }

    /// Keeps the reserve, which is given up when the disk is full, on `backend`. By default a file
    /// has its reserve in a second file beside it, and a store on a backend has none.
    pub fn reserve_on(mut self, backend: Arc<dyn StorageBackend>) -> Self {
        self.reserve = Some(backend);
        self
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

    fn problem(&self) -> Option<String> {
        let quota = self.quota;
        if quota < MIN_QUOTA {
            Some(format!(
                "the store's quota must be at least {MIN_QUOTA} bytes (8 MiB), got {quota}"
            ))
        } else if self.sync_every.is_some_and(|window| window.is_zero()) {
            Some(
                "sync_every must be longer than zero, got 0s; leave it out to sync every write"
                    .into(),
            )
        } else {
            None
        }
    }

    fn home(&self) -> Result<Arc<Mutex<Home>>, StoreError> {
        let medium = match &self.backend {
            Some(backend) => Medium::backend(self.path.clone(), backend.clone()),
            None => {
                Medium::file(&self.path).map_err(|fault| fault.into_error("open", &self.path))?
            }
        };
        Ok(Arc::new(Mutex::new(Home { medium, acknowledged: 0 })))
    }
}

impl IntoChild<Self> for Store {
    type Handle = StoreHandle;

    fn into_child(self) -> Child<StoreHandle> {
        let (problem, mut kept) = (self.problem(), None);
        let open = move || {
            let home = kept.take().map_or_else(|| self.home(), Ok)?;
            kept = Some(home.clone());
            let engine = Engine::start(home, self.reserve.clone(), Budget { quota: self.quota })?;
            Ok::<_, StoreError>(Keeper::new(engine, self.sync_every))
        };
        let child = Child::new(open)
            .placement(Placement::Own)
            .restarts(Restarts::forever())
            .start_within(START_WITHIN)
            .map_handle(StoreHandle::new);
        problem.into_iter().fold(child, Child::refuse)
    }
}
