//! Declaring a console.

use std::ops::RangeInclusive;
use std::time::Duration;

use callboard_endpoint::{Endpoint, EndpointHandle};
use callboard_runtime::{Child, IntoChild, Placement, Restarts, Supervisor};

use crate::http::{self, Pulse};
use crate::observer::{Observer, Settings};

const PORT: u16 = 7400;
/// Requests past this many are refused at once.
const MOST_WAITING: usize = 256;
const TIMES: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(3600);

/// Serves the console, the metrics and the probes of the tree that it is added to. Add it first,
/// so that it sees the others start and stop.
///
/// Its subtree is `observer`, `pulse` and `endpoint`. A bad setting is refused at start.
#[must_use = "a console does nothing until it is added to a supervisor"]
pub struct Console {
    endpoint: Endpoint,
    settings: Settings,
}

impl Default for Console {
    fn default() -> Self {
        Self::new()
    }
}

/// A console on this endpoint's address, behind its TLS, credentials and limits. Whoever it lets in
/// can read dead letters and purge them.
impl From<Endpoint> for Console {
    fn from(endpoint: Endpoint) -> Self {
        let (every, stuck_after) = (Duration::from_secs(1), Duration::from_secs(10));
        Self { endpoint, settings: Settings { every, stuck_after } }
    }
}

impl Console {
    /// A console on `127.0.0.1:7400`.
    pub fn new() -> Self {
        Endpoint::new().port(PORT).workers(1).into()
    }

    /// Listens on this port of `127.0.0.1`. With 0, the system chooses one.
    pub fn port(self, port: u16) -> Self {
        Self { endpoint: self.endpoint.port(port), ..self }
    }

    /// How often the figures are taken. The default is 1 s, at which a chart covers 3 minutes.
    pub fn every(mut self, period: Duration) -> Self {
        self.settings.every = period;
        self
    }

    /// How long an actor may make no progress before it is shown as stuck, and the shared thread
    /// before the liveness probe fails. The default is 10 s.
    pub fn stuck_after(mut self, limit: Duration) -> Self {
        self.settings.stuck_after = limit;
        self
    }
}

impl IntoChild<Console> for Console {
    type Handle = EndpointHandle;

    fn into_child(self) -> Child<EndpointHandle> {
        let Self { endpoint, settings } = self;
        // A fault in the console must not take the application down with it.
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        // On its own thread it still answers when the shared one is blocked, and holds nobody up.
        let observer = Child::new(move || Observer::new(settings)).placement(Placement::Own);
        let observer = tree.child("observer", observer.capacity(MOST_WAITING));
        let pulse = tree.child("pulse", Child::new(|| Pulse).capacity(MOST_WAITING));
        let endpoint = http::add_pages(endpoint, observer, pulse, settings.stuck_after);
        let endpoint = tree.child("endpoint", endpoint);

        let times = [("every", settings.every), ("stuck_after", settings.stuck_after)];
        let bad = times.into_iter().filter(|(_, time)| !TIMES.contains(time));
        bad.map(|(name, time)| format!("`{name}` must be 10ms to an hour, got {time:?}"))
            .fold(Child::new(tree), Child::refuse)
            .map_handle(|_| endpoint)
    }
}
