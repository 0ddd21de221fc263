//! How producers say that they are worth asking again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::Instant;

use callboard_runtime::Clock;
use parking_lot::Mutex;

use crate::Seat;

/// Who signalled, and when. No seat is the backoff timer.
pub(super) type Signal = (Option<Seat>, Instant);

#[derive(Default)]
pub(super) struct Signals {
    /// Spares the lock while there are none.
    any: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A bell is here at most once.
    rung: Vec<(Arc<Bell>, Instant)>,
    consumer: Option<Waker>,
}

struct Bell {
    seat: Option<Seat>,
    queued: AtomicBool,
    signals: std::sync::Weak<Signals>,
}

impl Signals {
    pub fn waker(self: &Arc<Self>, seat: Option<Seat>) -> Waker {
        Arc::new(Bell { seat, queued: AtomicBool::new(false), signals: Arc::downgrade(self) })
            .into()
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Ordering::Acquire)
    }

    pub fn take(&self) -> impl Iterator<Item = Signal> + use<> {
        let mut state = self.state.lock();
        self.any.store(false, Ordering::Relaxed);
        std::mem::take(&mut state.rung).into_iter().map(|(bell, at)| {
            // A swap, so that the next poll sees the work of any signal that found it queued.
            bell.queued.swap(false, Ordering::AcqRel);
            (bell.seat, at)
        })
    }

    /// Has `consumer` woken at the next signal, or at once if there is one.
    pub fn wait(&self, consumer: &Waker) {
        let mut state = self.state.lock();
        if state.rung.is_empty() {
            state.consumer = Some(consumer.clone());
        } else {
            drop(state);
            consumer.wake_by_ref();
        }
    }

    pub fn wake_consumer(&self) {
        let consumer = self.state.lock().consumer.take();
        consumer.into_iter().for_each(Waker::wake);
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.queued.swap(true, Ordering::AcqRel)
            && let Some(signals) = self.signals.upgrade()
        {
            let at = Clock::default().now();
            let mut state = signals.state.lock();
            state.rung.push((self.clone(), at));
            signals.any.store(true, Ordering::Release);
            let consumer = state.consumer.take();
            drop(state);
            consumer.into_iter().for_each(Waker::wake);
        }
    }
}
