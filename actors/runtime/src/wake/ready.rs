//! Which of this thread's cells are to be polled.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use super::{Bell, Sleeper, note_work};

/// A cell's number on its thread. Numbers are reused, and a stale one only causes an idle poll.
pub(crate) type Seat = usize;

struct Ready {
    /// Holds each seat at most once.
    line: VecDeque<Seat>,
    in_line: Vec<bool>,
    /// The task that polls the cells, while it has nothing to do.
    host: Option<Waker>,
}

thread_local! {
    static READY: RefCell<Ready> =
        const { RefCell::new(Ready { line: VecDeque::new(), in_line: Vec::new(), host: None }) };
}

/// Has a cell of this thread polled.
#[inline(always)]
pub(crate) fn schedule(seat: Seat) {
    let host = READY.try_with(|ready| {
        let ready = &mut *ready.borrow_mut();
        if !mem::replace(ready.in_line.get_mut(seat)?, true) {
            ready.line.push_back(seat);
        }
        ready.host.take()
    });
    if let Ok(Some(host)) = host {
        host.wake();
    }
}

/// The next cell to poll. If there is none, `host` is woken when there is.
#[inline(always)]
pub(crate) fn next_ready(host: &Waker) -> Option<Seat> {
    READY.with_borrow_mut(|ready| {
        let Some(seat) = ready.line.pop_front() else {
            ready.host = Some(host.clone());
            return None;
        };
        ready.in_line[seat] = false;
        note_work();
        Some(seat)
    })
}

/// The waker that a cell gives to timers, sockets and its queue of orders.
pub(crate) struct CellWaker {
    bell: &'static Bell,
    seat: Seat,
    /// Keeps repeated wake-ups from piling up at the door of a blocked thread.
    woken: AtomicBool,
}

impl CellWaker {
    /// Schedules a new cell on the thread that has `bell`, which must be this one.
    pub fn new(bell: &'static Bell, seat: Seat) -> Arc<Self> {
        READY.with_borrow_mut(|ready| {
            ready.in_line.resize(ready.in_line.len().max(seat + 1), false)
        });
        schedule(seat);
        Arc::new(Self { bell, seat, woken: AtomicBool::new(true) })
    }

    /// Whether it has been used since this was last asked. Mailboxes and replies do not use it.
    #[inline(always)]
    pub fn was_used(&self) -> bool {
        self.woken.load(Ordering::Relaxed) && self.woken.swap(false, Ordering::AcqRel)
    }
}

impl Wake for CellWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, Ordering::AcqRel) {
            self.bell.wake(Sleeper::Cell(self.seat));
        }
    }
}
