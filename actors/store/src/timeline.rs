//! The time by which stored things grow old.
//!
//! The wall clock cannot serve: a gateway that boots in 1970 and is then set right would find its
//! whole backlog decades old, and trim it. So time here runs with the monotonic clock, and the wall
//! clock only says how long the program was stopped.

use std::time::{Duration, Instant, SystemTime};

use callboard_runtime::Clock;

/// Milliseconds on a timeline, which begins as Unix time.
pub type Stamp = u64;

/// A wall clock that reads before 2020 has not been set.
const EARLIEST_WALL: Stamp = 1_577_836_800_000;
/// The stored lead is corrected once it is out by this many milliseconds.
const DRIFT: u64 = 1000;

/// Unix milliseconds, or 0 for an earlier time.
pub fn stamp(time: SystemTime) -> Stamp {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// The inverse of [`stamp`].
pub fn time(stamp: Stamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(stamp)
}

/// A clock that goes on from where it was last stored, and never steps.
#[derive(Clone, Debug)]
pub struct Timeline {
    clock: Clock,
    start: (Stamp, Instant),
}

impl Timeline {
    /// Goes on from the `latest` stored stamp, if there is one, and the `lead` stored with it.
    pub fn resume(clock: Clock, latest: Option<Stamp>, lead: Option<i64>) -> Self {
        let wall = stamp(clock.wall());
        let by_wall =
            lead.filter(|_| wall >= EARLIEST_WALL).map(|lead| wall.saturating_add_signed(lead));
        let now = latest.map_or(wall, |latest| latest.max(by_wall.unwrap_or(0)));
        Self { start: (now, clock.now()), clock }
    }

    /// The time on it.
    pub fn now(&self) -> Stamp {
        self.start.0 + (self.clock.now() - self.start.1).as_millis() as u64
    }

    /// The monotonic instant at which it reads `stamp`, or some decades from now if that is sooner.
    pub fn instant(&self, stamp: Stamp) -> Instant {
        self.start.1 + Duration::from_millis(stamp.saturating_sub(self.start.0).min(1 << 40))
    }

    /// How long ago `stamp` was.
    pub fn since(&self, stamp: Stamp) -> Duration {
        Duration::from_millis(self.now().saturating_sub(stamp))
    }

    /// How far this is ahead of the wall clock. It is the `stored` lead while that is near enough.
    pub fn lead(&self, stored: Option<i64>) -> Option<i64> {
        let wall = Some(stamp(self.clock.wall())).filter(|wall| *wall >= EARLIEST_WALL)?;
        let lead = self.now().wrapping_sub(wall).cast_signed();
        Some(stored.filter(|stored| stored.abs_diff(lead) < DRIFT).unwrap_or(lead))
    }
}
