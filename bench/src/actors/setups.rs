//! Where the caller and the actor run.

use std::thread;

use callboard::{Actor, Blocking, BoxError, Supervisor, service};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::contenders::{Counter, Peer};
use super::work::Work;
use crate::measure::Cost;

#[derive(Clone, Copy)]
pub enum Setup {
    /// Both on one thread.
    OneThread,
    /// The caller on a single-threaded tokio runtime, and the actor on another thread.
    TwoThreads,
    /// The same, with both threads held to one core.
    OneCore,
    /// The caller blocking a plain thread, and the actor on another.
    PlainThread,
    /// The caller in a task on a two-worker tokio runtime, and the actor wherever its library puts it.
    Tokio,
}

/// A caller that shares its thread with the actor that it calls.
struct Neighbour<C>(C);

#[service]
impl<C: Counter> Neighbour<C> {
    pub async fn run(&self, work: Work) -> Cost {
        work.run(self.0.clone(), true).await
    }
}

impl Setup {
    pub fn run_ours<A: Actor<Handle: Counter> + Default>(self, work: Work) -> Cost {
        self.on_its_cores(|| {
            let mut app = Supervisor::new("bench");
            let sum = app.child("sum", A::default);
            let neighbour = app.child("neighbour", {
                let sum = sum.clone();
                move || Neighbour(sum.clone())
            });
            let system = app.start().blocking()?;
            let cost = match self {
                Self::OneThread => neighbour.run(work).blocking()?,
                _ => self.call_from_outside(sum, work),
            };
            system.shutdown().blocking()?;
            cost
        })
    }

    pub fn run_peer<P: Peer>(self, work: Work) -> Cost {
        self.on_its_cores(|| match self {
            Self::OneThread => {
                on_this_thread::<P, _>(async move { work.run(P::start().await?, true).await })
            }
            Self::Tokio if !P::NEEDS_ARBITER => {
                let runtime = two_workers()?;
                runtime.block_on(
                    runtime.spawn(async move { work.run(P::start().await?, false).await }),
                )?
            }
            _ => thread::scope(|scope| {
                let (started, has_started) = oneshot::channel();
                let (_running, stopped) = oneshot::channel::<()>();
                scope.spawn(|| {
                    on_this_thread::<P, _>(async {
                        let _ = started.send(P::start().await);
                        Ok(stopped.await)
                    })
                });
                self.call_from_outside(has_started.blocking_recv()??, work)
            }),
        })
    }

    fn call_from_outside(self, counter: impl Counter, work: Work) -> Cost {
        if matches!(self, Self::PlainThread) {
            return work.run(counter, false).blocking();
        }
        let runtime = if matches!(self, Self::Tokio) { two_workers()? } else { one_thread()? };
        runtime.block_on(runtime.spawn(work.run(counter, false)))?
    }

    /// Threads inherit their cores from the one that starts them.
    fn on_its_cores(self, run: impl FnOnce() -> Cost + Send) -> Cost {
        let held = || {
            if matches!(self, Self::OneCore) {
                let (allowed, mut one) = (sched_getaffinity(None)?, CpuSet::new());
                one.set((0..CpuSet::MAX_CPU).find(|core| allowed.is_set(*core)).unwrap_or(0));
                sched_setaffinity(None, &one)?;
            }
            run()
        };
        thread::scope(|scope| scope.spawn(held).join()).map_err(|_| "the run panicked")?
    }
}

fn on_this_thread<P: Peer, T>(
    work: impl Future<Output = Result<T, BoxError>> + Send + 'static,
) -> Result<T, BoxError>
where
    T: Send + 'static,
{
    // As a task, since waking the future given to `block_on` is slower.
    if P::NEEDS_ARBITER {
        return actix::System::new().block_on(async { actix::spawn(work).await })?;
    }
    let runtime = one_thread()?;
    runtime.block_on(runtime.spawn(work))?
}

pub fn one_thread() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

pub fn two_workers() -> std::io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(2).enable_all().build()
}
