//! A service's counters and sampled times.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callboard_runtime::{Health, Report, Snapshot};
use parking_lot::Mutex;

use crate::Entry;

const SAMPLES_KEPT: usize = 256;

#[derive(Default)]
pub(crate) struct Stats {
    calls: AtomicU64,
    vetoed: AtomicU64,
    expired: AtomicU64,
    /// Each sample's time in the mailbox, and in its handler.
    samples: Mutex<VecDeque<(Duration, Duration)>>,
}

impl Stats {
    /// Gives how many calls came before this one.
    pub fn count_call(&self) -> u64 {
        self.calls.fetch_add(1, Relaxed)
    }

    pub fn count_veto(&self) {
        self.vetoed.fetch_add(1, Relaxed);
    }

    pub fn count_expiry(&self) {
        self.expired.fetch_add(1, Relaxed);
    }

    pub fn add_sample(&self, queued: Duration, handling: Duration) {
        let mut samples = self.samples.lock();
        if samples.len() == SAMPLES_KEPT {
            samples.pop_front();
        }
        samples.push_back((queued, handling));
    }
}

/// The spread of the latest 256 sampled times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// How many samples there are.
    pub samples: usize,
    /// Half took no longer than this.
    pub median: Duration,
    /// 99 in 100 took no longer than this.
    pub p99: Duration,
    /// The longest.
    pub longest: Duration,
}

impl Timing {
    fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100);
            times.get(rank.saturating_sub(1)).copied().unwrap_or_default()
        };
        Self { samples: times.len(), median: at(50), p99: at(99), longest: at(100) }
    }

    fn report(self) -> Report {
        let report = Report::default().field("samples", self.samples).field("median", self.median);
        report.field("p99", self.p99).field("longest", self.longest)
    }
}

/// One service at one moment. For a pool, the figures are those of all its workers together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServiceStatus {
    /// Its name.
    pub name: Arc<str>,
    /// Whether it can be called by name.
    pub exposed: bool,
    /// Failing if it has not checked in within its lifetime, and otherwise what it says of itself.
    pub health: Health,
    /// How many actors it has.
    pub workers: usize,
    /// Calls and one-way messages sent to it through the bundle.
    pub calls: u64,
    /// Those that an interceptor vetoed.
    pub vetoed: u64,
    /// Those whose deadline passed before their turn.
    pub expired: u64,
    /// Messages waiting.
    pub depth: u64,
    /// Messages that it accepted and did not handle to the end.
    pub unhandled: u64,
    /// How often it has been restarted.
    pub restarts: u64,
    /// How long sampled calls waited for their turn.
    pub queued: Timing,
    /// How long their handlers took.
    pub handling: Timing,
}

impl ServiceStatus {
    pub(crate) fn of(entry: &Entry, health: Health) -> Self {
        let (common, stats) = (&entry.common, &entry.common.stats);
        let actors: Vec<_> = common.actors.iter().map(|actor| actor.snapshot()).collect();
        let sum = |figure: fn(&Snapshot) -> u64| actors.iter().map(figure).sum();
        let (queued, handling) = stats.samples.lock().iter().copied().unzip();
        Self {
            name: common.name.clone(),
            exposed: entry.is_exposed(),
            health,
            workers: actors.len(),
            calls: stats.calls.load(Relaxed),
            vetoed: stats.vetoed.load(Relaxed),
            expired: stats.expired.load(Relaxed),
            depth: sum(|actor| actor.depth),
            unhandled: sum(|actor| actor.unhandled),
            restarts: sum(|actor| actor.restarts),
            queued: Timing::of(queued),
            handling: Timing::of(handling),
        }
    }

    /// The same figures, as [`Inspect`](callboard_runtime::Inspect) gives them.
    pub fn report(&self) -> Report {
        let (health, why) = match &self.health {
            Health::Good => ("good", None),
            Health::Degraded(why) => ("degraded", Some(&**why)),
            Health::Failing(why) => ("failing", Some(&**why)),
        };
        let report = Report::default().field("health", health);
        why.into_iter()
            .fold(report, |report, why| report.field("why", why))
            .field("workers", self.workers)
            .field("calls", self.calls)
            .field("vetoed", self.vetoed)
            .field("expired", self.expired)
            .field("depth", self.depth)
            .field("unhandled", self.unhandled)
            .field("restarts", self.restarts)
            .field("queued", self.queued.report())
            .field("handling", self.handling.report())
    }
}
