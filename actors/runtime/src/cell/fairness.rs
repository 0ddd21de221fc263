//! Sharing a thread, without reading the clock for every message.

use std::cell::Cell;
use std::pin::pin;
use std::task::{self, Poll};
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

thread_local! {
    static POLLS_LEFT: Cell<u8> = const { Cell::new(0) };
    static LAST_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[cold]
fn look_at_the_clock(task: &mut task::Context<'_>) -> Poll<()> {
    const QUICK: Duration = Duration::from_micros(100);
    const SLOW: Duration = Duration::from_millis(5);
    let now = Instant::now();
    let time = now - LAST_LOOK.replace(Some(now)).unwrap_or(now);
    POLLS_LEFT.set(if time < QUICK { 31 } else { 3 });
    // In the test kit, the order of polls must not depend on real time.
    if time > SLOW && wake::on_actor_thread() {
        return pin!(tokio::task::yield_now()).poll(task);
    }
    Poll::Ready(())
}
