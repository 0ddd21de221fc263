//! A running tree, as the application holds it.

mod keeper;
mod options;

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

pub(crate) use self::keeper::Control;
use self::keeper::Keeper;
pub use self::options::SystemOptions;
use crate::cell::Host;
use crate::mailbox::UnhandledHook;
use crate::member::Member;
use crate::threads::no_thread;
use crate::{
    Blocking, Clock, ExitReason, Failure, Inspect, ShutdownError, ShutdownReport, Spawner,
    Supervisor, wake,
};

thread_local! {
    /// Set by the test kit, to have systems run on this thread, under this clock.
    pub(crate) static INLINE: RefCell<Option<(Host, Clock)>> = const { RefCell::new(None) };
}

/// What all members of one system share.
pub(crate) struct Shared {
    pub clock: Clock,
    pub root: Weak<dyn Member>,
    /// Emptied when the system ends, since the hook may hold handles that lead back here.
    pub on_unhandled: Mutex<Option<UnhandledHook>>,
}

/// A running tree of actors.
///
/// Dropping it shuts the tree down and blocks until that is over. Prefer
/// [`shutdown`](Self::shutdown), which does not block and says what was left.
#[must_use = "dropping the system shuts it down"]
pub struct System {
    root: Arc<dyn Member>,
    spawner: Spawner,
    /// Dropping it also stops the tree, by the usual deadline.
    stop: Option<oneshot::Sender<Duration>>,
    report: watch::Receiver<Option<ShutdownReport>>,
    thread: Option<JoinHandle<()>>,
}

impl System {
    pub(crate) async fn start(
        tree: Supervisor,
        mut options: SystemOptions,
    ) -> Result<Self, Failure> {
        let (inline, clock) = INLINE.with_borrow(Clone::clone).unzip();
        let on_unhandled = Mutex::new(options.on_unhandled.take());
        let clock = clock.unwrap_or_default();
        let shared = Arc::new(Shared { clock, root: tree.as_member(), on_unhandled });
        let root = match tree.place_as_root(&shared) {
            Ok(root) => root,
            Err(refusal) => {
                // In this order, so that the hook hears of messages that were sent ahead.
                drop(tree);
                shared.on_unhandled.lock().take();
                return Err(refusal);
            }
        };
        let spawner = tree.spawner();
        let (started, has_started) = oneshot::channel();
        let (stop, stop_asked) = oneshot::channel();
        let (ended, report) = watch::channel(None);
        let keeper = Keeper { root: root.clone(), shared, options, inline: inline.clone() };
        let keep = move || async move {
            drop(ended.send(Some(keeper.keep(tree, started, stop_asked).await)))
        };
        let thread = if inline.is_some() {
            actix_rt::spawn(keep());
            None
        } else {
            let run = move || actix_rt::System::new().block_on(keep());
            let thread = thread::Builder::new().name("callboard-control".into()).spawn(run);
            Some(thread.map_err(|error| no_thread(&*root, &error))?)
        };
        let started = has_started.await;
        let mut system = Self { root, spawner, stop: Some(stop), report, thread };
        if started.is_ok() {
            return Ok(system);
        }
        let failure = system.end().await.failure;
        Err(failure.unwrap_or_else(|| system.lost_control()))
    }

    /// A window on the tree: snapshots, lookup by path, monitors and reports.
    pub fn inspect(&self) -> Inspect {
        Inspect::new(self.root.clone())
    }

    /// Adds dynamic children to the root.
    pub fn spawner(&self) -> &Spawner {
        &self.spawner
    }

    /// The clock that this system's actors read.
    pub fn clock(&self) -> Clock {
        self.root.vitals().system().map(|shared| shared.clock.clone()).unwrap_or_default()
    }

    /// Waits until the root has given up and the tree has stopped, and says why. While all is well
    /// it never returns, so race it against the application's other reasons to exit.
    pub async fn failure(&self) -> Failure {
        self.ended().await.failure.unwrap_or_else(|| self.lost_control())
    }

    /// Stops the children in reverse start order, draining each one's mailbox in its turn.
    ///
    /// It returns by the system's deadline even if a handler blocks its thread for good. It is an
    /// error if a message was lost, an actor failed or was cut off, or the root had given up.
    pub async fn shutdown(mut self) -> Result<ShutdownReport, ShutdownError> {
        self.end().await.into_result()
    }

    /// Like [`shutdown`](Self::shutdown), with this deadline instead of the system's.
    pub async fn shutdown_within(
        mut self,
        limit: Duration,
    ) -> Result<ShutdownReport, ShutdownError> {
        self.stop.take().map(|stop| stop.send(limit));
        self.shutdown().await
    }

    async fn end(&mut self) -> ShutdownReport {
        self.stop = None;
        // Taken first, so that dropping this future does not block.
        let thread = self.thread.take();
        let report = self.ended().await;
        thread.map(JoinHandle::join);
        report
    }

    async fn ended(&self) -> ShutdownReport {
        let report =
            self.report.clone().wait_for(Option::is_some).await.map(|report| report.clone());
        let lost = || ShutdownReport { failure: Some(self.lost_control()), left: Vec::new() };
        report.ok().flatten().unwrap_or_else(lost)
    }

    fn lost_control(&self) -> Failure {
        Failure::of(self.root.vitals().path(), ExitReason::failed("the control thread ended early"))
    }
}

impl Drop for System {
    fn drop(&mut self) {
        // An actor that waited here would be waiting for its own stop.
        if self.thread.is_some()
            && !wake::on_actor_thread()
            && let Err(error) = self.end().blocking().into_result()
        {
            tracing::error!(%error, "a system was dropped, and did not stop cleanly");
        }
    }
}

impl fmt::Debug for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("System").field(&self.root.vitals().path()).finish()
    }
}
