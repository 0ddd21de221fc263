//! Sharing a thread, without reading the clock for every message.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::clock;
use crate::timeouts::Tick;
use crate::wake::Bell;

/// An actor's turn on its thread. The clock is read between strides of messages, which lengthen
/// while there is time left. It is not read for a first message, nor a first few that should be quick.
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
        let (stride, unwatched) = if self.since.is_none() && messages == 0 && waiting <= untimed {
            (waiting, 1)
        } else {
            self.since.get_or_insert_with(clock::now);
            let stride = (messages * messages).clamp(1, Self::LONGEST_STRIDE);
            (stride.min(waiting), Self::UNWATCHED_STRIDE)
        };
        (stride, if stride > unwatched { Tick::soon() } else { Tick::unasked() })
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

/// When a thread's cells make way for its other tasks, timers and sockets. tokio looks at the last
/// two only every 61 rounds while a task keeps waking itself.
pub(super) struct Rounds {
    /// How many more cells may be polled before the clock is read.
    polls_left: u8,
    /// When the clock was last read, and when the cells last made way. Unset in virtual time.
    times: Option<(Instant, Instant)>,
    way: Option<Arc<Way>>,
}

/// Woken once tokio has looked at the timers and sockets.
struct Way {
    is_made: AtomicBool,
    host: Waker,
}

impl Wake for Way {
    fn wake(self: Arc<Self>) {
        self.is_made.store(true, Ordering::Relaxed);
        self.host.wake_by_ref();
    }
}

impl Rounds {
    /// How many cells are polled before the thread's other ready tasks.
    pub const POLLS: usize = 64;
    const QUICK: Duration = Duration::from_micros(100);
    const LONGEST: Duration = Duration::from_millis(1);

    pub fn new(real_time: bool) -> Self {
        Self {
            polls_left: 0,
            times: real_time.then(|| (Instant::now(), Instant::now())),
            way: None,
        }
    }

    /// While this holds the host must do nothing, since any other wake-up would cut its yield short.
    #[inline]
    pub fn is_making_way(&mut self) -> bool {
        self.way.take_if(|way| way.is_made.load(Ordering::Relaxed));
        self.way.is_some()
    }

    /// Notes a poll, and yields if it is time to.
    #[inline]
    pub fn make_way(&mut self, bell: &Bell, task: &task::Context<'_>) -> Poll<()> {
        let Some(left) = self.polls_left.checked_sub(1) else {
            return self.look_at_the_clock(bell, task.waker());
        };
        self.polls_left = left;
        Poll::Ready(())
    }

    #[cold]
    fn look_at_the_clock(&mut self, bell: &Bell, host: &Waker) -> Poll<()> {
        let Some((looked, made_way)) = &mut self.times else { return Poll::Ready(()) };
        let now = Instant::now();
        self.polls_left = if now < mem::replace(looked, now) + Self::QUICK { 31 } else { 3 };
        bell.answer();
        if now < *made_way + Self::LONGEST {
            return Poll::Ready(());
        }
        *made_way = now;
        let way = Arc::new(Way { is_made: AtomicBool::new(false), host: host.clone() });
        let waker = self.way.insert(way).clone().into();
        pin!(tokio::task::yield_now()).poll(&mut task::Context::from_waker(&waker))
    }
}
