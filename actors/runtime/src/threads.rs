//! The threads that actors run on, and the watch kept on shared ones.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use actix_rt::Arbiter;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::cell::Host;
use crate::member::Member;
use crate::{ExitReason, Failure};

/// Which thread an actor runs on. A supervisor's placement is inherited by its subtree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// Its supervisor's thread. A call within one thread is the quickest kind.
    #[default]
    Shared,
    /// The next of the system's threads in turn, of which there is one per core.
    Spread,
    /// A new thread, for an actor that blocks or computes at length.
    Own,
}

/// An actor thread. It is told to stop when the last actor or supervisor placed on it is gone.
pub(crate) struct Thread {
    pub host: Host,
    /// `None` in the test kit, where all actors are on the test's thread.
    own: Option<Arbiter>,
    /// The turn that the watch saw last, and whether it has been reported.
    seen: Cell<(u64, bool)>,
    alive: Alive,
}

/// Held until a thread has ended, or is known to be blocked. Shutdown waits for all of these.
#[derive(Clone, Default)]
struct Alive(Arc<Mutex<Option<mpsc::Sender<()>>>>);

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some(arbiter) = &self.own {
            arbiter.stop();
        }
    }
}

/// A system's actor threads, which are started when first needed.
pub(crate) struct Threads {
    /// The test kit's, which takes every actor.
    inline: Option<Host>,
    pool: RefCell<Vec<Rc<Thread>>>,
    pool_size: OnceCell<usize>,
    spread: Cell<usize>,
    alive: RefCell<Option<mpsc::Sender<()>>>,
    all_ended: RefCell<Option<mpsc::Receiver<()>>>,
}

impl Threads {
    pub fn new(inline: Option<Host>) -> Self {
        let (alive, all_ended) = mpsc::channel(1);
        Self {
            inline,
            pool: RefCell::default(),
            pool_size: OnceCell::new(),
            spread: Cell::new(0),
            alive: RefCell::new(Some(alive)),
            all_ended: RefCell::new(Some(all_ended)),
        }
    }

    /// The thread for a child of a supervisor on `parent`, where `None` is the first shared thread.
    pub fn place(
        &self,
        placement: Placement,
        parent: Option<&Rc<Thread>>,
        child: &dyn Member,
    ) -> Result<Rc<Thread>, Failure> {
        let thread = match placement {
            Placement::Shared => parent.map_or_else(|| self.pooled(0), |parent| Ok(parent.clone())),
            Placement::Spread => {
                let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
                self.spread.set((self.spread.get() + 1) % self.pool_size.get_or_init(cores));
                self.pooled(self.spread.get())
            }
            Placement::Own => self.start(child.vitals().path().to_string()),
        };
        thread.map_err(|error| no_thread(child, &error))
    }

    fn pooled(&self, index: usize) -> io::Result<Rc<Thread>> {
        let mut pool = self.pool.borrow_mut();
        while pool.len() <= index {
            let thread = self.start(format!("callboard-{}", pool.len()))?;
            pool.push(thread);
        }
        Ok(pool[index].clone())
    }

    fn start(&self, name: String) -> io::Result<Rc<Thread>> {
        thread_local! {
            static ALIVE: Cell<Option<Alive>> = const { Cell::new(None) };
        }
        let seen = Cell::new((0, false));
        if let Some(host) = &self.inline {
            return Ok(Rc::new(Thread {
                host: host.clone(),
                own: None,
                seen,
                alive: Alive::default(),
            }));
        }
        let alive = Alive(Arc::new(Mutex::new(self.alive.borrow().clone())));
        let held = alive.clone();
        let runtime = move || {
            ALIVE.set(Some(held));
            tokio::runtime::Builder::new_current_thread().enable_all().build()
        };
        let arbiter =
            Arbiter::builder().name(move |_, _| name.clone()).runtime(runtime).try_build()?;
        Ok(Rc::new(Thread {
            host: Host::on(&arbiter.handle(), true),
            own: Some(arbiter),
            seen,
            alive,
        }))
    }

    /// Waits, up to `deadline`, for the threads to end. A blocked one is left to end by itself.
    pub async fn join(&self, deadline: Instant) {
        self.pool.take();
        self.alive.take();
        if let Some(mut all_ended) = self.all_ended.take() {
            let _ = tokio::time::timeout_at(deadline.into(), all_ended.recv()).await;
        }
    }

    /// Reports each actor that has held a shared thread for a whole `period`, once per stall.
    pub async fn watch(&self, root: &Arc<dyn Member>, period: Duration) -> ! {
        if self.inline.is_some() {
            std::future::pending::<()>().await;
        }
        loop {
            tokio::time::sleep(period).await;
            let stalled: Vec<_> =
                self.pool.borrow().iter().filter_map(|t| t.newly_stalled()).collect();
            for member in stalled.into_iter().filter_map(|actor| find(root, actor)) {
                member.vitals().state.lock().rare_mut().stalls += 1;
                tracing::warn!(
                    actor = %member.vitals().path(),
                    "a handler has held a shared thread for over {period:?}; \
                     an actor that blocks needs `Placement::Own`"
                );
            }
        }
    }
}

impl Thread {
    /// Keeps shutdown from waiting for this thread, which is blocked.
    pub fn give_up(&self) {
        self.alive.0.lock().take();
    }

    fn newly_stalled(&self) -> Option<usize> {
        let activity = &self.host.bell.activity;
        let actor = activity.actor.load(Ordering::Relaxed);
        let turn = activity.turns.load(Ordering::Relaxed);
        let (seen, reported) = self.seen.get();
        let stalled = actor != 0 && turn == seen;
        self.seen.set((turn, stalled));
        (stalled && !reported).then_some(actor)
    }
}

pub(crate) fn no_thread(member: &dyn Member, error: &io::Error) -> Failure {
    let reason = ExitReason::failed(format!("cannot start a thread: {error}"));
    Failure::of(member.vitals().path(), reason)
}

/// The member whose vitals are at `address`.
fn find(member: &Arc<dyn Member>, address: usize) -> Option<Arc<dyn Member>> {
    if std::ptr::from_ref(member.vitals()).addr() == address {
        return Some(member.clone());
    }
    member.children().iter().find_map(|child| find(child, address))
}
