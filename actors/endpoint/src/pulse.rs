//! Noticing that the other end of a WebSocket has gone, or does not read.

use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

pub(crate) const USUAL_PERIOD: Duration = Duration::from_secs(10);
/// How many whole periods a peer may be silent, or leave its messages unread.
pub(crate) const PERIODS: u32 = 3;

pub(crate) struct Pulse {
    ticks: Interval,
    silent: u32,
    stalled: u32,
}

pub(crate) enum Finding {
    /// It has been quiet. A ping will show whether it is there.
    Quiet,
    Lost(&'static str),
}

impl Pulse {
    pub fn new(period: Duration) -> Self {
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { ticks, silent: 0, stalled: 0 }
    }

    pub fn heard(&mut self) {
        self.silent = 0;
    }

    pub fn wrote(&mut self) {
        self.stalled = 0;
    }

    /// Silence counts against the peer only while this end is `listening`, and failing to write
    /// only while it is `writing`.
    pub fn poll(
        &mut self,
        task: &mut Context<'_>,
        listening: bool,
        writing: bool,
    ) -> Poll<Finding> {
        while self.ticks.poll_tick(task).is_ready() {
            self.silent = if listening { self.silent + 1 } else { 0 };
            self.stalled = if writing { self.stalled + 1 } else { 0 };
            if self.stalled > PERIODS {
                return Poll::Ready(Finding::Lost("it does not read"));
            } else if self.silent > PERIODS {
                return Poll::Ready(Finding::Lost("it has gone silent"));
            } else if self.silent > 1 || !listening {
                // The ping also tells a peer whose own pings are not being read that this end lives.
                return Poll::Ready(Finding::Quiet);
            }
        }
        Poll::Pending
    }
}
