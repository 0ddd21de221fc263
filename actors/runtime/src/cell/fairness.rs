//! Sharing a thread, without reading the clock for every message.

use std::cell::Cell;
use std::mem;
use std::pin::pin;
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use crate::clock;
use crate::timeouts::Tick;
use crate::wake::Bell;

/// An actor's turn on its thread. The clock is read between strides of messages, which lengthen
/// while there is time left. It is not read for a lone message, nor for a few that should be quick.
#[derive(Default)]
pub(super) struct Slice {
    messages: u32,
    /// Its handlers were quick when last timed, and no tick has passed in one since.
    quick: bool,
    since: Option<Instant>,
}

impl Slice {
    const TIME: Duration = Duration::from_micros(500);
    const FEW: usize = 32;
    /// The time that a quick handler takes at most.
    const QUICK: Duration = Duration::from_micros(4);
    const LONGEST_STRIDE: usize = 1024;
    /// A longer stride also ends at a tick, in case its handlers turn slow.
    const UNWATCHED_STRIDE: usize = 2;
    /// Ends a turn where time does not pass, as in the test kit.
    const MESSAGES: u32 = 1 << 16;

    /// Ends the turn, since the mailbox is empty.
    #[inline]
    pub fn rest(&mut self) {
        (self.messages, self.since) = (0, None);
    }

    /// Begins a turn after a yield.
    pub fn resume(&mut self) {
        (self.messages, self.since) = (0, Some(clock::now()));
    }

    /// How many of the `waiting` messages to handle next, and the tick at which to stop sooner.
    #[inline]
    pub fn stride(&mut self, waiting: usize) -> (usize, Tick) {
        let (messages, untimed) = (self.messages as usize, if self.quick { Self::FEW } else { 1 });
        let stride = if self.since.is_none() && messages + waiting <= untimed {
            waiting
        } else {
            self.since.get_or_insert_with(clock::now);
            (messages * messages).clamp(1, Self::LONGEST_STRIDE).min(waiting)
        };
        (stride, if stride > Self::UNWATCHED_STRIDE { Tick::soon() } else { Tick::unasked() })
    }

    /// Notes a stride, which was given `tick`.
    #[inline]
    pub fn is_spent_after(&mut self, messages: usize, tick: Tick) -> bool {
        self.messages += messages as u32;
        let Some(since) = self.since else {
            return tick.has_passed() && mem::take(&mut self.quick);
        };
        let time = clock::now() - since;
        self.quick = time < Self::QUICK * self.messages;
        time > Self::TIME || self.messages >= Self::MESSAGES
    }
}

/// How many cells are polled before the thread's other ready tasks.
pub(super) const ROUND: usize = 64;

thread_local! {
    /// How many more cells may be polled before the clock is read.
    static POLLS_LEFT: Cell<u8> = const { Cell::new(0) };
    /// When the clock was last read, and when the cells last made way. Unset in virtual time.
    static TIMES: Cell<Option<(Instant, Instant)>> = const { Cell::new(None) };
}

pub(super) fn begin(real_time: bool) {
    POLLS_LEFT.set(0);
    TIMES.set(real_time.then(|| (Instant::now(), Instant::now())));
}

#[inline]
pub(super) fn may_poll_another() -> bool {
    POLLS_LEFT.get().checked_sub(1).map(|left| POLLS_LEFT.set(left)).is_some()
}

/// Yields if the thread has not looked at its timers and sockets for a while. tokio looks only
/// every 61 rounds while a task keeps waking itself.
#[inline]
pub(super) fn make_way(bell: &Bell, task: &mut task::Context<'_>) -> Poll<()> {
    if may_poll_another() { Poll::Ready(()) } else { look_at_the_clock(bell, task) }
}

#[cold]
fn look_at_the_clock(bell: &Bell, task: &mut task::Context<'_>) -> Poll<()> {
    const QUICK: Duration = Duration::from_micros(100);
    const LONGEST: Duration = Duration::from_millis(1);
    POLLS_LEFT.set(3);
    let Some((looked, made_way)) = TIMES.get() else { return Poll::Ready(()) };
    let now = Instant::now();
    if now < looked + QUICK {
        POLLS_LEFT.set(31);
    }
    bell.answer();
    let is_due = now > made_way + LONGEST;
    TIMES.set(Some((now, if is_due { now } else { made_way })));
    if is_due { pin!(tokio::task::yield_now()).poll(task) } else { Poll::Ready(()) }
}
