//! Producers that sit out a backoff, behind one timer.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Instant;

use callboard_runtime::{DeadlineId, Deadlines};
use tokio::time::Sleep;

use crate::Seat;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    /// After an empty poll. It is cut short while other producers give items.
    Empty,
    Failed,
    /// The scheduler is waiting for its answer.
    Awaited,
}

pub(super) struct Rests {
    deadlines: [Deadlines<Seat>; 3],
    empties: usize,
    /// Made on first use, so that a scheduler of streams needs no tokio runtime.
    timer: Option<Pin<Box<Sleep>>>,
    set_for: Option<Instant>,
    bell: Waker,
}

pub(super) type RestId = (Rest, DeadlineId);

impl Rests {
    pub fn new(bell: Waker) -> Self {
        Self { deadlines: Default::default(), empties: 0, timer: None, set_for: None, bell }
    }

    pub fn begin(&mut self, rest: Rest, seat: Seat, until: Instant) -> RestId {
        self.empties += usize::from(rest == Rest::Empty);
        if self.set_for.is_none_or(|set_for| until < set_for) {
            self.set_timer(until);
        }
        (rest, self.deadlines[rest as usize].insert(until, seat))
    }

    pub fn cancel(&mut self, (rest, id): RestId) {
        let cancelled = self.deadlines[rest as usize].cancel(id).is_some();
        self.empties -= usize::from(cancelled && rest == Rest::Empty);
    }

    #[inline]
    pub fn has_empty(&self) -> bool {
        self.empties > 0
    }

    /// Ends the rest of the empty producer that is due soonest.
    pub fn cut_short(&mut self) -> Option<Seat> {
        self.pop(Rest::Empty, self.deadlines[Rest::Empty as usize].next()?)
    }

    /// Ends the rests that are over, once the timer has signalled.
    pub fn expire(&mut self, now: Instant) -> Vec<Seat> {
        let mut over = Vec::new();
        for rest in [Rest::Empty, Rest::Failed, Rest::Awaited] {
            over.extend(std::iter::from_fn(|| self.pop(rest, now)));
        }
        self.set_for = None;
        if let Some(next) = self.deadlines.iter().filter_map(Deadlines::next).min() {
            self.set_timer(next);
        }
        over
    }

    fn pop(&mut self, rest: Rest, now: Instant) -> Option<Seat> {
        let seat = self.deadlines[rest as usize].pop(now)?;
        self.empties -= usize::from(rest == Rest::Empty);
        Some(seat)
    }

    fn set_timer(&mut self, at: Instant) {
        self.set_for = Some(at);
        let timer = self.timer.insert(Box::pin(tokio::time::sleep_until(at.into())));
        if timer.as_mut().poll(&mut Context::from_waker(&self.bell)).is_ready() {
            self.bell.wake_by_ref();
        }
    }
}
