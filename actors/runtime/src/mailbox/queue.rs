//! The bounded queue under a mailbox.
//!
//! Senders append under a lock. The receiver swaps the whole buffer for its own empty one, so it
//! pays for the lock once per batch. An item counts against the capacity until it is popped from
//! that batch.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::{mem, vec};

use crate::sync::{AtomicU64, Mutex, MutexGuard, Ordering, Wakeup};

/// What the receiver has taken and not popped.
pub(crate) type Batch<T> = vec::IntoIter<T>;

#[repr(C)]
pub(crate) struct Queue<T> {
    state: Mutex<State<T>>,
    /// Keeps the receiver's counter off the cache lines that senders fight over, together with the
    /// rarely written fields at the end of the state.
    _gap: [u8; 16],
    /// How many items the receiver has popped.
    popped: AtomicU64,
    /// What `popped` will be when the receiver has finished its batch.
    taken: AtomicU64,
    /// What `popped` was when the receiver last offered its room to waiting senders.
    offered: AtomicU64,
}

#[repr(C)]
struct State<T> {
    items: Vec<T>,
    accepted: u64,
    /// `accepted` may rise to this without another look at `popped`.
    limit: u64,
    receiver: Option<Wakeup>,
    closed: bool,
    capacity: u64,
    /// Places set aside for senders that were woken and have not come back yet.
    granted: u64,
    waiting: BTreeMap<u64, Wakeup>,
    tickets: u64,
}

/// A sender's place in line. One that is no longer in `waiting` has been granted room.
pub(crate) struct Ticket(u64);

pub(crate) struct Accepted {
    /// How many items were accepted before this one.
    pub position: u64,
    /// Nothing is queued ahead and the receiver's thread is awake.
    pub imminent: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum NoRoom {
    Full,
    Closed,
}

impl<T> Queue<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            state: Mutex::new(State {
                items: Vec::new(),
                accepted: 0,
                limit: 0,
                receiver: None,
                closed: false,
                capacity: capacity as u64,
                granted: 0,
                waiting: BTreeMap::new(),
                tickets: 0,
            }),
            _gap: [0; 16],
            popped: AtomicU64::new(0),
            taken: AtomicU64::new(0),
            offered: AtomicU64::new(0),
        }
    }

    /// Lets `fill` append as many items as it is told there is room for, which is at least one.
    ///
    /// A sender that finds the queue full and gives a `waker` joins the line under `ticket`.
    #[inline(always)]
    pub fn push(
        &self,
        ticket: &mut Option<Ticket>,
        waker: Option<&Waker>,
        fill: impl FnOnce(&mut Vec<T>, usize),
    ) -> Result<Accepted, NoRoom> {
        let mut state = self.state.lock();
        if ticket.is_some() || state.accepted >= state.limit {
            self.find_room(&mut state, ticket, waker)?;
        }
        Ok(Self::accept(state, fill))
    }

    /// Like [`push`](Self::push), but only if room is known of without a look at the receiver.
    #[inline(always)]
    pub fn push_at_once(&self, fill: impl FnOnce(&mut Vec<T>, usize)) -> Option<Accepted> {
        let state = self.state.lock();
        if state.accepted < state.limit { Some(Self::accept(state, fill)) } else { None }
    }

    #[inline(always)]
    fn accept(
        mut state: MutexGuard<'_, State<T>>,
        fill: impl FnOnce(&mut Vec<T>, usize),
    ) -> Accepted {
        let (position, ahead) = (state.accepted, state.items.len());
        let room = usize::try_from(state.limit - position).unwrap_or(usize::MAX);
        fill(&mut state.items, room);
        state.accepted += (state.items.len() - ahead) as u64;
        let receiver = state.receiver.take();
        drop(state);
        let awake = receiver.is_none_or(Wakeup::wake);
        Accepted { position, imminent: awake && ahead == 0 }
    }

    /// Raises `limit` above `accepted`, or says why not.
    #[cold]
    fn find_room(
        &self,
        state: &mut State<T>,
        ticket: &mut Option<Ticket>,
        waker: Option<&Waker>,
    ) -> Result<(), NoRoom> {
        if state.closed {
            *ticket = None;
            return Err(NoRoom::Closed);
        }
        let place = match *ticket {
            Some(Ticket(place)) if state.waiting.contains_key(&place) => place,
            Some(_) => {
                *ticket = None;
                state.granted -= 1;
                state.limit = state.limit.max(state.accepted) + 1;
                return Ok(());
            }
            None if state.waiting.is_empty() && self.free(state) > 0 => {
                state.limit = state.accepted + self.free(state);
                return Ok(());
            }
            None => {
                state.tickets += 1;
                state.tickets
            }
        };
        if let Some(waker) = waker {
            state.waiting.insert(place, Wakeup::new(waker));
            *ticket = Some(Ticket(place));
        }
        Err(NoRoom::Full)
    }

    fn free(&self, state: &State<T>) -> u64 {
        state.capacity.saturating_sub(state.accepted - self.popped() + state.granted)
    }

    /// Sets free places aside for the longest-waiting senders, and wakes them.
    #[inline(never)]
    fn grant(&self, mut state: MutexGuard<'_, State<T>>) {
        let free = usize::try_from(self.free(&state)).unwrap_or(usize::MAX);
        let first_in_line = std::iter::from_fn(|| Some(state.waiting.pop_first()?.1));
        let woken: Vec<_> = first_in_line.take(free).collect();
        state.granted += woken.len() as u64;
        drop(state);
        wake_all(woken);
    }

    /// Leaves the line, passing on any room that was set aside for `ticket`.
    pub fn leave(&self, Ticket(place): Ticket) {
        let mut state = self.state.lock();
        if !state.closed && state.waiting.remove(&place).is_none() {
            state.granted -= 1;
        }
        self.grant(state);
    }

    /// Gives waiting senders the room freed so far, without waiting for the batch to end.
    ///
    /// Only the receiver calls this. It takes the lock even if nobody seems to be waiting, since a
    /// sender that has not seen the last pop may be about to.
    #[inline]
    pub fn share_room(&self) {
        if self.offered.load(Ordering::Relaxed) != self.popped() {
            self.offered.store(self.popped(), Ordering::Relaxed);
            self.grant(self.state.lock());
        }
    }

    /// Moves all that is queued into the empty `batch`. `Ready(false)` means closed and drained.
    #[inline(never)]
    pub fn refill(&self, batch: &mut Batch<T>, waker: Option<&Waker>) -> Poll<bool> {
        debug_assert!(batch.as_slice().is_empty());
        self.offered.store(self.popped(), Ordering::Relaxed);
        let mut state = self.state.lock();
        let outcome = if !state.items.is_empty() {
            self.taken.store(state.accepted, Ordering::Relaxed);
            // The standard library collects in place, which keeps the spent batch's buffer.
            let buffer = mem::take(batch).take(0).collect();
            *batch = mem::replace(&mut state.items, buffer).into_iter();
            Poll::Ready(true)
        } else if state.closed {
            Poll::Ready(false)
        } else {
            if let Some(waker) = waker {
                Wakeup::register(&mut state.receiver, waker);
            }
            Poll::Pending
        };
        if !state.waiting.is_empty() {
            self.grant(state);
        }
        outcome
    }

    /// Has the receiver woken at the next push, or when the queue is closed.
    pub fn wake_at_change(&self, waker: &Waker) {
        Wakeup::register(&mut self.state.lock().receiver, waker);
    }

    pub fn wake_receiver(&self) {
        let receiver = self.state.lock().receiver.take();
        wake_all(receiver);
    }

    /// Takes the next item of the receiver's `batch`, which frees its place.
    #[inline]
    pub fn pop(&self, batch: &mut Batch<T>) -> Option<T> {
        let item = batch.next()?;
        // Not an increment, which would make each pop wait for the last one's store.
        self.popped
            .store(self.taken.load(Ordering::Relaxed) - batch.len() as u64, Ordering::Relaxed);
        Some(item)
    }

    /// Refuses all further items and turns away the senders in line. What is queued stays.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.limit = 0;
        let (waiting, receiver) = (mem::take(&mut state.waiting), state.receiver.take());
        drop(state);
        wake_all(waiting.into_values().chain(receiver));
    }

    /// Closes the queue and removes the items that the receiver has not taken.
    pub fn close_and_take(&self) -> Vec<T> {
        self.close();
        mem::take(&mut self.state.lock().items)
    }

    pub fn set_capacity(&self, capacity: usize) {
        let mut state = self.state.lock();
        state.capacity = capacity as u64;
        state.limit = 0;
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Whether it takes items, and none is queued or waiting for room.
    #[inline]
    pub fn is_open_and_empty(&self) -> bool {
        let state = self.state.lock();
        !state.closed && state.items.is_empty() && state.granted == 0
    }

    /// Items accepted and not popped.
    pub fn depth(&self) -> u64 {
        let state = self.state.lock();
        state.accepted - self.popped()
    }

    #[inline]
    pub fn popped(&self) -> u64 {
        self.popped.load(Ordering::Relaxed)
    }
}

#[inline]
fn wake_all(wakeups: impl IntoIterator<Item = Wakeup>) {
    for wakeup in wakeups {
        wakeup.wake();
    }
}
