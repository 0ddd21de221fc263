//! Waiting for an answer on a thread that is not Callboard's.
//!
//! A task that has its thread to itself spins briefly, since it would otherwise sleep. Tasks that
//! take turns have better things to do, and on a tokio worker their answers come through a bell.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::AbortHandle;

use super::attendant::attend;
use super::bell::{Bell, Lease, Pool};
use super::spin::{Odds, Spin};

/// A caller spins inside somebody else's executor, so it gives up sooner than an actor thread.
const SPIN_LIMIT: Duration = Duration::from_micros(20);
/// How many calls in a row must come from a different task than the last before a bell is used.
const CROWD: u8 = 8;

/// Apart from the actor threads', whose attendants a handler can block.
static WORKER_BELLS: Pool = Pool::new();
/// Tells the waker of a tokio task from that of anything nested inside one.
static TOKIO_WAKERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LAST_CALLER: Cell<*const ()> = const { Cell::new(ptr::null()) };
    static TURNS_TAKEN: Cell<u8> = const { Cell::new(0) };
    static ODDS: Cell<Odds> = const { Cell::new(Odds::EVEN) };
    static RELAY: OnceCell<Option<Relay>> = const { OnceCell::new() };
}

/// Notes a call by `caller`, and spins for its answer if that is `imminent` and worth it.
#[inline]
pub(crate) fn await_answer(caller: &Waker, imminent: bool, ready: impl Fn() -> bool) {
    if LAST_CALLER.replace(caller.data()) != caller.data() {
        return TURNS_TAKEN.set(TURNS_TAKEN.get().saturating_add(1));
    }
    TURNS_TAKEN.set(0);
    let mut odds = ODDS.get();
    if imminent && odds.worth_trying() {
        let mut spin = Spin::new(SPIN_LIMIT);
        loop {
            match spin.step(&ready) {
                Poll::Ready(Ok(())) => break odds.won(),
                Poll::Ready(Err(_)) => break odds.lost(),
                Poll::Pending => {}
            }
        }
    }
    ODDS.set(odds);
}

/// The bell through which to wake `waker`, if it is one of many tasks on a tokio worker.
pub(super) fn bell_for(waker: &Waker) -> Option<&'static Bell> {
    if TURNS_TAKEN.get() < CROWD {
        return None;
    }
    let bell = RELAY.try_with(|relay| Some(relay.get_or_init(Relay::start).as_ref()?.lease.bell));
    // The attendant is a task of the same runtime, so it can run whenever this one could.
    bell.ok()?.filter(|_| kind_of(waker) == TOKIO_WAKERS.load(Ordering::Relaxed))
}

fn kind_of(waker: &Waker) -> usize {
    ptr::from_ref(waker.vtable()).addr()
}

/// A worker thread's bell, and its attendant, which ends with the thread.
struct Relay {
    lease: Arc<Lease>,
    attendant: AbortHandle,
}

impl Relay {
    fn start() -> Option<Self> {
        tokio::task::try_id()?;
        let runtime = Handle::try_current().ok()?;
        // Any other kind runs its tasks only while somebody is blocking on it.
        if runtime.runtime_flavor() != RuntimeFlavor::MultiThread {
            return None;
        }
        let lease = Arc::new(WORKER_BELLS.lease());
        let held = lease.clone();
        let attendant = runtime.spawn(async move {
            let kind = poll_fn(|task| Poll::Ready(kind_of(task.waker()))).await;
            TOKIO_WAKERS.store(kind, Ordering::Relaxed);
            attend(held.bell).await;
        });
        Some(Self { lease, attendant: attendant.abort_handle() })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.attendant.abort();
    }
}
