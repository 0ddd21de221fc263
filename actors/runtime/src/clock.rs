//! The time, as actors see it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// Stands in for "never" where adding a longer wait to an instant could overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// A monotonic reading for waits and a wall reading for dates. Both are virtual in the test kit.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// A virtual wall reading, and the instant at which it held.
    anchor: Option<Arc<Mutex<(SystemTime, Instant)>>>,
}

impl Clock {
    /// The monotonic time, which no change to the wall clock moves.
    pub fn now(&self) -> Instant {
        now()
    }

    /// The date and time, which can step either way.
    pub fn wall(&self) -> SystemTime {
        self.anchor.as_ref().map_or_else(SystemTime::now, |anchor| {
            let (wall, at) = *anchor.lock();
            wall + now().saturating_duration_since(at)
        })
    }

    /// The instant `wait` from now. Unlike `now() + wait`, this cannot overflow.
    pub fn after(&self, wait: Duration) -> Instant {
        later(now(), wait)
    }

    /// Waits for `wait`. Like all tokio timers, it must be used on a tokio or actor thread.
    pub fn sleep(&self, wait: Duration) -> impl Future<Output = ()> + Send + use<> {
        self.sleep_until(self.after(wait))
    }

    /// Waits until `deadline`.
    pub fn sleep_until(&self, deadline: Instant) -> impl Future<Output = ()> + Send + use<> {
        tokio::time::sleep_until(deadline.into())
    }
}

#[cfg(feature = "testkit")]
impl Clock {
    pub(crate) fn new_virtual(wall: SystemTime) -> Self {
        Self { anchor: Some(Arc::new(Mutex::new((wall, now())))) }
    }

    pub(crate) fn set_wall(&self, wall: SystemTime) {
        if let Some(anchor) = &self.anchor {
            *anchor.lock() = (wall, now());
        }
    }
}

/// Reads tokio's clock, which the test kit pauses and drives.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

pub(crate) fn later(start: Instant, wait: Duration) -> Instant {
    start + wait.min(LONGEST_WAIT)
}
