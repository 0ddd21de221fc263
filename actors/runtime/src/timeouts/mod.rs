//! Timeouts for calls and sends, on any executor, without a timer or a clock reading each.
//!
//! A waiting future files its waker and its limit. A sweep, due within a 64th of that limit, turns
//! the limit into a deadline. Nearly every wait is over before then. So a timeout is never early,
//! and late by at most a 64th plus [`SWEEP_GAP`].

mod scope;
mod waits;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout_at;

pub use self::scope::calls_until;
pub(crate) use self::scope::limit as limit_in_scope;
use self::waits::Waits;
use crate::clock;
use crate::wake::Wakeup;

const SHARDS: usize = 16;
/// Deadlines this close together share one sweep.
const SWEEP_GAP: Duration = Duration::from_millis(5);
/// The real clock's sweeping thread ends after this long without a wait.
const LINGER: Duration = Duration::from_secs(2);
const NOT_ASKED: u64 = u64::MAX;

static REAL: Sweeper = Sweeper::new(false);
/// Rises with each sweep of the real clock.
static TICKS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Replaces [`REAL`] on a thread whose time is virtual.
    pub(crate) static VIRTUAL: Cell<Option<&'static Sweeper>> = const { Cell::new(None) };
    static SHARD: usize = {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS
    };
}

pub(crate) struct Sweeper {
    shards: [Shard; SHARDS],
    /// The shortest time, in microseconds, within which a sweep has been asked for.
    asked: AtomicU64,
    wake_all: AtomicBool,
    changed: Notify,
    has_thread: Mutex<bool>,
    is_virtual: bool,
}

#[repr(align(128))]
struct Shard(Mutex<Waits>);

/// One wait's limit. It costs nothing until it is first polled.
pub(crate) struct Timeout {
    pub limit: Option<Duration>,
    filed: Option<Filed>,
}

struct Filed {
    shard: &'static Shard,
    key: usize,
}

impl Timeout {
    #[inline]
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, filed: None }
    }

    #[inline]
    pub fn poll(&mut self, waker: &Waker) -> Poll<()> {
        match &self.filed {
            Some(filed) => filed.poll(waker),
            None => {
                self.filed = Some(Filed::new(scope::limit(self.limit), waker));
                Poll::Pending
            }
        }
    }
}

impl Filed {
    #[inline]
    fn new(limit: Option<Duration>, waker: &Waker) -> Self {
        let sweeper = VIRTUAL.get().unwrap_or(&REAL);
        let shard = &sweeper.shards[SHARD.with(|shard| *shard)];
        let key = shard.0.lock().insert(Wakeup::new(waker), limit);
        if let Some(limit) = limit {
            sweeper.ask(limit.min(Duration::from_secs(32)).as_micros() as u64 / 64);
        }
        Self { shard, key }
    }

    fn poll(&self, waker: &Waker) -> Poll<()> {
        self.shard.0.lock().poll(self.key, waker)
    }
}

impl Drop for Filed {
    // Kept out of line, so that a send which never waited has a trivial destructor.
    #[inline(never)]
    fn drop(&mut self) {
        // Bound to a name, so that the waker is dropped after the lock is released.
        let _waker = self.shard.0.lock().remove(self.key);
    }
}

/// Has every waiting caller in the process look at its call again, at the next sweep. Every
/// [`Tick`] passes at once.
pub(crate) fn wake_all() {
    TICKS.fetch_add(1, Ordering::Release);
    let sweeper = VIRTUAL.get().unwrap_or(&REAL);
    sweeper.wake_all.store(true, Ordering::SeqCst);
    sweeper.ask(SWEEP_GAP.as_micros() as u64);
}

/// A way to notice that a few milliseconds have passed, for the price of one load.
#[derive(Clone, Copy)]
pub(crate) struct Tick(u64);

impl Tick {
    /// One that passes only if a sweep happens anyway.
    #[inline]
    pub fn unasked() -> Self {
        Self(TICKS.load(Ordering::Acquire))
    }

    pub fn soon() -> Self {
        let tick = Self::unasked();
        if VIRTUAL.get().is_none() {
            REAL.ask(SWEEP_GAP.as_micros() as u64);
        }
        tick
    }

    #[inline]
    pub fn has_passed(self) -> bool {
        TICKS.load(Ordering::Relaxed) != self.0
    }
}

impl Sweeper {
    pub const fn new(is_virtual: bool) -> Self {
        Self {
            shards: [const { Shard(Mutex::new(Waits::new())) }; SHARDS],
            asked: AtomicU64::new(NOT_ASKED),
            wake_all: AtomicBool::new(false),
            changed: Notify::const_new(),
            has_thread: Mutex::new(false),
            is_virtual,
        }
    }

    /// Asks for a sweep within `micros`.
    #[inline]
    fn ask(&self, micros: u64) {
        // Virtual sweeps cost no real time, so they can be exact.
        let micros = if self.is_virtual { 0 } else { micros };
        if micros < self.asked.load(Ordering::SeqCst) {
            self.hasten(micros);
        }
    }

    #[cold]
    fn hasten(&self, micros: u64) {
        self.asked.fetch_min(micros, Ordering::Relaxed);
        self.changed.notify_one();
        if !self.is_virtual {
            start_real_thread();
        }
    }

    /// Sweeps when asked and when a deadline comes. Returns after `linger` with nothing to do.
    pub async fn run(&self, linger: Option<Duration>) {
        let mut next: Option<Instant> = None;
        loop {
            let asked = self.asked.load(Ordering::Relaxed);
            if asked != NOT_ASKED {
                let asked = clock::now() + Duration::from_micros(asked);
                next = Some(next.map_or(asked, |next| next.min(asked)));
            }
            let Some(until) = next.or_else(|| Some(clock::now() + linger?)) else {
                self.changed.notified().await;
                continue;
            };
            if timeout_at(until.into(), self.changed.notified()).await.is_ok() {
                continue;
            }
            if next.is_none() {
                return;
            }
            // Cleared first: a wait that this sweep misses then sees that it has to ask again.
            self.asked.store(NOT_ASKED, Ordering::SeqCst);
            next = self.sweep();
        }
    }

    /// Wakes the waits that are over, and says when to come back.
    fn sweep(&self) -> Option<Instant> {
        TICKS.fetch_add(u64::from(!self.is_virtual), Ordering::Release);
        let (wake_all, mut to_wake) = (self.wake_all.swap(false, Ordering::SeqCst), Vec::new());
        let deadlines = self.shards.iter().filter_map(|Shard(waits)| {
            let mut waits = waits.lock();
            waits.sweep(&mut to_wake);
            if wake_all {
                to_wake.extend(waits.wakers());
            }
            waits.next_deadline()
        });
        let next = deadlines.min();
        to_wake.into_iter().for_each(|wakeup| _ = wakeup.wake());
        let gap = if self.is_virtual { Duration::ZERO } else { SWEEP_GAP };
        next.map(|next| next.max(clock::now() + gap))
    }
}

/// The real clock is swept by a thread that belongs to no system, so that a call times out even
/// before its system starts, or when the system's threads are blocked.
fn start_real_thread() {
    let mut has_thread = REAL.has_thread.lock();
    if *has_thread {
        return;
    }
    let started =
        tokio::runtime::Builder::new_current_thread().enable_time().build().and_then(|runtime| {
            std::thread::Builder::new().name("callboard-timeouts".into()).spawn(move || {
                loop {
                    runtime.block_on(REAL.run(Some(LINGER)));
                    let mut has_thread = REAL.has_thread.lock();
                    if REAL.asked.load(Ordering::Relaxed) == NOT_ASKED {
                        *has_thread = false;
                        return;
                    }
                }
            })
        });
    *has_thread = started.is_ok();
    if let Err(error) = started {
        tracing::error!(%error, "calls cannot time out until a thread can be started");
        REAL.asked.store(NOT_ASKED, Ordering::Relaxed);
    }
}
