//! The control thread's part: starting the tree, and stopping it by its deadline.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::{Shared, SystemOptions};
use crate::cell::Host;
use crate::control::{News, Order, Parent, Stop};
use crate::member::{Member, Status};
use crate::shutdown::GRACE;
use crate::supervisor::Supervising;
use crate::threads::Threads;
use crate::{ExitReason, Failure, Leftover, ShutdownReport, Supervisor, clock};

/// What the supervisors share on the control thread.
pub(crate) struct Control {
    pub threads: Threads,
    /// `Some` once the whole system is stopping.
    left: RefCell<Option<Vec<Leftover>>>,
}

impl Control {
    pub fn note_leftover(&self, leftover: impl FnOnce() -> Option<Leftover>) {
        if let Some(left) = &mut *self.left.borrow_mut() {
            left.extend(leftover());
        }
    }
}

/// The root's parent.
pub(super) struct Keeper {
    pub root: Arc<dyn Member>,
    pub shared: Arc<Shared>,
    pub options: SystemOptions,
    pub inline: Option<Host>,
}

impl Keeper {
    pub async fn keep(
        self,
        tree: Supervisor,
        started: oneshot::Sender<()>,
        stop_asked: oneshot::Receiver<Duration>,
    ) -> ShutdownReport {
        let control = Rc::new(Control {
            threads: Threads::new(self.inline.clone()),
            left: RefCell::new(None),
        });
        let (failure, deadline) = self.run(tree, &control, started, stop_asked).await;
        self.root.vitals().end();
        control.threads.join(deadline).await;
        self.shared.on_unhandled.lock().take();
        ShutdownReport { failure, left: control.left.take().unwrap_or_default() }
    }

    /// Starts the tree, and stops it when asked or when it gives up. Gives the stop's deadline.
    async fn run(
        &self,
        tree: Supervisor,
        control: &Rc<Control>,
        started: oneshot::Sender<()>,
        stop_asked: oneshot::Receiver<Duration>,
    ) -> (Option<Failure>, Instant) {
        let (parent, mut news) = mpsc::unbounded_channel();
        let root = match Supervising::spawn(tree, Parent::System(parent), None, control.clone()) {
            Ok(root) => root,
            Err(failure) => return (Some(failure), clock::now() + GRACE),
        };
        root.do_send(Order::Start(1));
        let gave_up = async {
            let mut started = Some(started);
            loop {
                match news.recv().await? {
                    News::Exited(reason) => {
                        return Some(Failure::of(self.root.vitals().path(), reason));
                    }
                    _ => drop(started.take().map(|started| started.send(()))),
                }
            }
        };
        let usual = self.options.shutdown_within;
        let (mut failure, limit) = tokio::select! {
            biased;
            failure = gave_up => (failure, usual),
            limit = stop_asked => (None, limit.unwrap_or(usual)),
            never = control.threads.watch(&self.root, self.options.stall_after) => match never {},
        };

        control.left.replace(Some(Vec::new()));
        self.root.vitals().set_status(Status::Stopping);
        root.do_send(Order::Stop(2, Stop::End { revive: true }));
        let deadline = clock::later(clock::now(), limit);
        // The kill comes early enough for blocked threads to be given up on by the deadline.
        let grace = GRACE.min(limit / 8);
        let kill = async {
            tokio::time::sleep_until((deadline - grace * 2).into()).await;
            root.do_send(Order::Kill(ExitReason::Killed, grace));
            std::future::pending().await
        };
        let stopped = async {
            while let Some(news) = news.recv().await {
                match news {
                    News::Stopped(_) => break,
                    News::Exited(reason) => {
                        failure = Some(Failure::of(self.root.vitals().path(), reason))
                    }
                    News::Started => {}
                }
            }
        };
        tokio::select! {
            () = stopped => {}
            () = kill => {}
        }
        (failure, deadline)
    }
}
