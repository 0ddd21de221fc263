//! The scheduler without an actor: a stream that asks whichever producer's turn it is.

mod rests;
mod roster;
mod signals;

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use callboard_runtime::{Backoff, Clock, ExitReason};
use futures_util::Stream;
use tokio::task::coop;

use self::rests::{Rest, RestId, Rests};
use self::signals::Signals;
use crate::producer::{Feed, Pull};
use crate::{Change, ChangeKind, Order, Seat, Turns};

/// How many resting producers each item earns another poll. It bounds the work for one item.
const POLLS_PER_ITEM: usize = 4;
/// After asking this many producers in vain, it lets other tasks run.
const POLLS_PER_YIELD: usize = 1024;

pub(crate) struct Settings {
    pub order: Order,
    pub backoff: Backoff,
    pub patience: Duration,
    pub on_change: Option<Box<dyn FnMut(Change) + Send>>,
}

/// The items of many producers, by priority. Make one with
/// [`Scheduler::into_stream`](crate::Scheduler::into_stream).
///
/// It asks a producer only while it is being polled, and dropping a `next()` loses nothing. It ends
/// when it has no producers left. To stop early without loss, [`close`](Self::close) it and read on
/// to the end.
#[must_use = "it does nothing unless it is polled"]
pub struct PriorityStream<T> {
    turns: Turns<Entry<T>>,
    /// The producers that have not been removed.
    names: HashMap<Arc<str>, Seat>,
    with_shares: usize,
    settings: Settings,
    signals: Arc<Signals>,
    rests: Rests,
    /// The producer whose answer is being waited for, although others may have items.
    awaited: Option<Seat>,
    /// One answer has been waited for in vain since the last item.
    out_of_patience: bool,
}

/// What every item needs. It is small, since with many producers it is seldom in the cache.
struct Entry<T> {
    feed: Pin<Box<dyn Feed<T>>>,
    bell: Waker,
    given: u64,
    /// It is prompt, and its last pull gave an item, so another leaves its state as it is.
    flowing: bool,
    state: Box<State>,
}

struct State {
    /// Whether its last answer was an item, and came within the patience.
    prompt: bool,
    /// Backoffs sat out since its last item.
    rested: u32,
    rest: Option<RestId>,
    /// When the call that is under way began, and when it last signalled.
    call: Option<(Instant, Instant)>,
    failure: Option<String>,
    has_shares: bool,
    leaving: bool,
    name: Arc<str>,
}

impl<T> PriorityStream<T> {
    pub(crate) fn new(settings: Settings) -> Self {
        let signals = Arc::<Signals>::default();
        Self {
            turns: Turns::new(settings.order),
            names: HashMap::new(),
            with_shares: 0,
            settings,
            rests: Rests::new(signals.waker(None)),
            signals,
            awaited: None,
            out_of_patience: false,
        }
    }

    #[inline]
    pub(crate) fn poll_item(&mut self, task: &mut Context<'_>) -> Poll<Option<T>> {
        if self.signals.any() {
            self.take_signals();
        }
        for _ in 0..POLLS_PER_YIELD {
            let Some((seat, entry)) = self.turns.whose().filter(|_| self.awaited.is_none()) else {
                if self.turns.is_empty() {
                    return Poll::Ready(None);
                }
                self.signals.wait(task.waker());
                return Poll::Pending;
            };
            let pull = || entry.feed.as_mut().pull(&mut Context::from_waker(&entry.bell));
            match catch_unwind(AssertUnwindSafe(pull)) {
                Ok(Pull::Item(item)) => {
                    entry.given += 1;
                    if !entry.flowing {
                        let state = &mut entry.state;
                        let took = state.call.take().map(|(began, signalled)| signalled - began);
                        state.prompt = took.is_none_or(|took| took <= self.settings.patience);
                        (state.rested, state.failure, entry.flowing) = (0, None, state.prompt);
                    }
                    self.gave(seat);
                    return Poll::Ready(Some(item));
                }
                // With the task's budget spent, tokio's channels say this whatever they hold.
                Ok(Pull::Quiet | Pull::Busy) if !coop::has_budget_remaining() => break,
                Ok(other) => self.gave_nothing(seat, other),
                Err(panic) => {
                    let is_polled = entry.feed.is_polled();
                    self.gave_nothing(
                        seat,
                        Pull::Failed(ExitReason::panicked(panic).to_string().into()),
                    );
                    if !is_polled {
                        self.end(seat);
                    }
                }
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }

    #[inline]
    fn gave(&mut self, seat: Seat) {
        self.out_of_patience = false;
        if self.turns.gave(seat) {
            self.report(seat, ChangeKind::Restored);
        }
        if self.rests.has_empty() {
            for _ in 0..POLLS_PER_ITEM {
                let Some(resting) = self.rests.cut_short() else { break };
                self.wake(resting);
            }
        }
    }

    fn gave_nothing(&mut self, seat: Seat, pull: Pull<T>) {
        let Some(entry) = self.turns.get_mut(seat) else { return };
        entry.flowing = false;
        let rest = match pull {
            Pull::Item(_) => unreachable!("an item is passed on"),
            Pull::Ended => return self.end(seat),
            Pull::Busy => return self.await_answer(seat),
            Pull::Quiet => None,
            Pull::Empty => Some(Rest::Empty),
            Pull::Failed(error) => {
                let (producer, why) = (&*entry.state.name, error.to_string());
                tracing::warn!(producer, why, "a producer failed");
                entry.state.failure = Some(why.clone());
                self.report(seat, ChangeKind::Failed(why));
                Some(Rest::Failed)
            }
        };
        if self.turns.was_empty(seat) {
            self.report(seat, ChangeKind::Penalised);
        }
        let Some(entry) = self.turns.get_mut(seat) else { return };
        (entry.state.call, entry.state.prompt) = (None, false);
        if rest != Some(Rest::Failed) {
            entry.state.failure = None;
        }
        match rest {
            // It has only to give what it holds, and end.
            Some(_) if entry.state.leaving => return,
            Some(rest) => {
                let wait = self.settings.backoff.wait(entry.state.rested.saturating_add(1));
                entry.state.rest = Some(self.rests.begin(rest, seat, Clock::default().after(wait)));
            }
            None => {}
        }
        self.turns.sleep(seat);
    }

    /// Moving on at once would leave a producer that answers in microseconds no more turns than
    /// any other, whatever its shares. So a prompt one keeps its turn for a moment.
    fn await_answer(&mut self, seat: Seat) {
        self.turns.sleep(seat);
        let Some(entry) = self.turns.get_mut(seat) else { return };
        let now = Clock::default().now();
        let (began, _) = *entry.state.call.get_or_insert((now, now));
        let left = self.settings.patience.saturating_sub(now - began);
        if entry.state.prompt && !self.out_of_patience && !left.is_zero() {
            entry.state.rest =
                Some(self.rests.begin(Rest::Awaited, seat, Clock::default().after(left)));
            self.awaited = Some(seat);
        }
    }

    fn take_signals(&mut self) {
        for (seat, at) in self.signals.take() {
            let Some(seat) = seat else {
                self.end_rests();
                continue;
            };
            let Some(entry) = self.turns.get_mut(seat) else { continue };
            if let Some((began, signalled)) = &mut entry.state.call {
                *signalled = at.max(*began);
            }
            // A stream that has failed sits out its backoff, whatever it signals.
            if entry.state.rest.is_none_or(|(rest, _)| rest == Rest::Awaited) {
                self.wake(seat);
            }
        }
    }

    fn end_rests(&mut self) {
        for seat in self.rests.expire(Clock::default().now()) {
            self.out_of_patience |= self.awaited == Some(seat);
            if let Some(entry) = self.turns.get_mut(seat).filter(|entry| entry.state.call.is_none())
            {
                entry.state.rested = entry.state.rested.saturating_add(1);
            }
            self.wake(seat);
        }
    }

    fn wake(&mut self, seat: Seat) {
        self.awaited.take_if(|awaited| *awaited == seat);
        if let Some(rest) = self.turns.get_mut(seat).and_then(|entry| entry.state.rest.take()) {
            self.rests.cancel(rest);
        }
        self.turns.wake(seat);
    }
}

impl<T> Stream for PriorityStream<T> {
    type Item = T;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<T>> {
        self.get_mut().poll_item(task)
    }
}

impl<T> fmt::Debug for PriorityStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PriorityStream").field("producers", &self.turns.len()).finish()
    }
}
