//! A lane's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use callboard_priority::Priority;
use callboard_runtime::Backoff;
use parking_lot::Mutex;

use crate::batching::{OwnRule, own_rule};
use crate::destination::AnyDestination;
use crate::{Batching, Cut, Destination};

const MOST_IN_FLIGHT: usize = 64;

/// Where the items of one tag go, and how. A destination alone converts into one.
///
/// Each lane has its own order, backoff and room, so one that is stuck holds up no other.
#[derive(Clone)]
#[must_use]
pub struct Lane {
    pub(crate) destination: AnyDestination,
    pub(crate) batching: Option<Batching>,
    pub(crate) own_rule: Option<OwnRule<[u8]>>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) slow_backoff: Backoff,
    pub(crate) longest_retry_after: Duration,
    pub(crate) priority: Priority,
    pub(crate) quota: Option<u64>,
    pub(crate) may_be_trimmed: bool,
    pub(crate) rate: Option<(u32, Duration)>,
    pub(crate) in_flight: usize,
    pub(crate) attempts: Option<u32>,
    pub(crate) give_up_after: Option<Duration>,
    pub(crate) disable_after: Option<Duration>,
}

impl Lane {
    /// A lane that delivers to `destination`, in order, trying for as long as it takes.
    pub fn to(destination: impl Destination) -> Self {
        Self {
            destination: Arc::new(Mutex::new(destination)),
            batching: None,
            own_rule: None,
            backoff: None,
            slow_backoff: Backoff::new(Duration::from_secs(1), Duration::from_secs(60)),
            longest_retry_after: Duration::from_secs(60 * 60),
            priority: Priority::default(),
            quota: None,
            may_be_trimmed: true,
            rate: None,
            in_flight: 1,
            attempts: None,
            give_up_after: None,
            disable_after: None,
        }
    }

    /// When its batches close. The default is the outbox's.
    pub fn batch(mut self, batching: Batching) -> Self {
        self.batching = Some(batching);
        self
    }

    /// Also closes batches by a rule of your own, which sees each encoded item. Every batch starts
    /// with a fresh clone of `rule`, so it can keep state. A panic in it fails the pushes in hand.
    pub fn cut_with(
        mut self,
        rule: impl FnMut(&[u8]) -> Cut + Clone + Send + Sync + 'static,
    ) -> Self {
        self.own_rule = Some(own_rule(rule));
        self
    }

    /// The waits between failed attempts. The default is the outbox's.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = Some(backoff);
        self
    }

    /// The waits after a [`Pause`](crate::Verdict::Pause), as for a 401 or a bad certificate. The
    /// default doubles from 1 s to 60 s.
    pub fn slow_backoff(mut self, backoff: Backoff) -> Self {
        self.slow_backoff = backoff;
        self
    }

    /// The longest wait that a destination may ask for. The default is an hour.
    pub fn longest_retry_after(mut self, limit: Duration) -> Self {
        self.longest_retry_after = limit;
        self
    }

    /// Its shares or rank. They decide which lane goes next when the outbox's
    /// [attempts in flight](crate::Outbox::in_flight) are used up. Lower ranks are trimmed first.
    pub fn priority(mut self, priority: impl Into<Priority>) -> Self {
        self.priority = priority.into();
        self
    }

    /// Makes its pushes wait once its backlog and dead letters take `bytes`, as stored. The last
    /// push admitted can pass that. By default it may grow until it would crowd out smaller lanes.
    pub fn quota(mut self, bytes: u64) -> Self {
        self.quota = Some(bytes);
        self
    }

    /// Keeps the outbox's [`Trim`](crate::Trim) from dropping anything of this lane's. Its pushes
    /// wait once there is nothing else to drop.
    pub fn never_trim(mut self) -> Self {
        self.may_be_trimmed = false;
        self
    }

    /// Starts at most `attempts` in each `period`, evenly spaced.
    pub fn rate(mut self, attempts: u32, period: Duration) -> Self {
        self.rate = Some((attempts, period));
        self
    }

    /// Lets up to `batches`, at most 64, be in flight at once. Above 1, **order is not kept**.
    pub fn in_flight(mut self, batches: usize) -> Self {
        self.in_flight = batches;
        self
    }

    /// Makes a batch a dead letter once this many attempts have failed. The count is stored.
    pub fn attempts(mut self, limit: u32) -> Self {
        self.attempts = Some(limit);
        self
    }

    /// Makes a batch a dead letter when an attempt fails and all its items are older than `age`.
    pub fn give_up_after(mut self, age: Duration) -> Self {
        self.give_up_after = Some(age);
        self
    }

    /// Switches the lane off when no attempt has succeeded for this long. It then keeps its backlog
    /// and refuses pushes, also after a restart, until it is [resumed](crate::LaneHandle::resume).
    pub fn disable_after(mut self, failing_for: Duration) -> Self {
        self.disable_after = Some(failing_for);
        self
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.batching.iter().try_for_each(Batching::check)?;
        self.backoff.iter().chain([&self.slow_backoff]).try_for_each(Backoff::check_pauses)?;
        self.priority.check()?;
        let in_flight = self.in_flight;
        Err(match self.rate {
            Some((attempts, period)) if attempts == 0 || period.is_zero() => {
                format!(
                    "a rate needs an attempt and a period longer than 0s, got {attempts} in {period:?}"
                )
            }
            _ if !(1..=MOST_IN_FLIGHT).contains(&in_flight) => {
                format!(
                    "a lane's batches in flight must be from 1 to {MOST_IN_FLIGHT}, got {in_flight}"
                )
            }
            _ if self.quota == Some(0) => "a lane's quota must be at least 1 byte, got 0".into(),
            _ if self.attempts == Some(0) => {
                "the limit on attempts must be at least 1, got 0".into()
            }
            _ => return Ok(()),
        })
    }
}

impl<D: Destination> From<D> for Lane {
    fn from(destination: D) -> Self {
        Self::to(destination)
    }
}

impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lane").field("priority", &self.priority).finish_non_exhaustive()
    }
}

/// What becomes of the backlog of a lane that is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// It is held, and goes on when the lane is set or resolved again.
    Keep,
    /// It becomes dead letters.
    DeadLetters,
    /// It is dropped, and counted as trimmed.
    Discard,
}
