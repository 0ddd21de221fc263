//! Sharing a thread, without reading the clock for every message.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::timeouts::Tick;
use crate::{clock, wake};

/// An actor's turn on its thread. The clock is read between strides of messages, which lengthen
/// while there is time left, and not at all for a lone message.
#[derive(Default)]
pub(super) struct Slice {
    messages: usize,
    since: Option<Instant>,
}

impl Slice {
    const TIME: Duration = Duration::from_micros(500);
    const LONGEST_STRIDE: usize = 1024;
    /// A longer stride also ends at a tick, in case its handlers turn slow.
    const UNWATCHED_STRIDE: usize = 2;
    /// Ends a turn where time does not pass, as in the test kit.
    const MESSAGES: usize = 1 << 16;

    pub fn after_yield() -> Self {
        Self { messages: 0, since: Some(clock::now()) }
    }

    /// How many of the `waiting` messages to handle next, and the tick at which to stop sooner.
    #[inline]
    pub fn stride(&mut self, waiting: usize) -> (usize, Tick) {
        if self.since.is_none() && self.messages + waiting > 1 {
            self.since = Some(clock::now());
        }
        let stride = (self.messages * self.messages).clamp(1, Self::LONGEST_STRIDE).min(waiting);
        (stride, if stride > Self::UNWATCHED_STRIDE { Tick::soon() } else { Tick::unasked() })
    }

    #[inline]
    pub fn is_spent_after(&mut self, messages: usize) -> bool {
        self.messages += messages;
        self.since.is_some_and(|since| {
            clock::now() - since > Self::TIME || self.messages >= Self::MESSAGES
        })
    }
}

/// Puts an actor's poll off until the thread has looked at its timers and sockets, if the last few
/// polls were slow. tokio looks only every 61 polls while actors keep waking each other.
#[inline]
pub(super) fn poll_turn(task: &mut task::Context<'_>) -> Poll<()> {
    match POLLS_LEFT.get().checked_sub(1) {
        Some(left) => {
            POLLS_LEFT.set(left);
            Poll::Ready(())
        }
        None => look_at_the_clock(task),
    }
}

const FEW_POLLS: u8 = 3;

thread_local! {
    static HOLDING: Cell<bool> = const { Cell::new(false) };
    static POLLS_LEFT: Cell<u8> = const { Cell::new(0) };
    static LAST_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[cold]
fn look_at_the_clock(task: &mut task::Context<'_>) -> Poll<()> {
    const QUICK: Duration = Duration::from_micros(100);
    const SLOW: Duration = Duration::from_millis(5);
    let now = Instant::now();
    let time = now - LAST_LOOK.replace(Some(now)).unwrap_or(now);
    POLLS_LEFT.set(if time < QUICK { 15 } else { FEW_POLLS });
    // In the test kit, the order of polls must not depend on real time.
    if time > SLOW && wake::on_actor_thread() {
        HOLDING.set(true);
        let _ = yield_once(&Arc::new(Release).into());
    }
    // All actors are held, or the others would carry on and only this one would wait.
    if HOLDING.get() {
        POLLS_LEFT.set(0);
        return yield_once(task.waker());
    }
    Poll::Ready(())
}

/// Has `waker` woken once the thread has looked at its timers and sockets.
fn yield_once(waker: &Waker) -> Poll<()> {
    pin!(tokio::task::yield_now()).poll(&mut task::Context::from_waker(waker))
}

struct Release;

impl Wake for Release {
    fn wake(self: Arc<Self>) {
        HOLDING.set(false);
        POLLS_LEFT.set(FEW_POLLS);
    }
}
