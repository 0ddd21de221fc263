//! The task that answers a bell, and stays up for the next ring while that pays.

use std::future::poll_fn;
use std::mem;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::Bell;
use super::spin::{self, Odds, Spin};

/// About what it costs to wake a parked thread. A longer spin has taken more from the other threads
/// than it saved.
const WAKE_UP: Duration = Duration::from_micros(15);
/// Several wake-ups, so that a pair of parked threads can find their way into spinning.
const SPIN_LIMIT: Duration = Duration::from_micros(80);
/// How many rounds the attendant stays up for while the thread is busy with its own work.
const BUSY_ROUNDS: u32 = 16;
/// A receiver that takes each message as it comes keeps pulling the mailbox out of its senders'
/// caches. So when a ring brought several messages, the next is left for this long per extra one.
const LET_FILL: Duration = Duration::from_nanos(400);
const LET_FILL_MOST: Duration = Duration::from_micros(25);

/// Serves `bell` until this future is dropped.
pub(super) async fn attend(bell: &'static Bell) {
    struct Leave(&'static Bell);

    impl Drop for Leave {
        fn drop(&mut self) {
            self.0.door.leave();
        }
    }

    let _leave = Leave(bell);
    let (mut spare, mut odds, mut hot) = (Vec::new(), Odds::EVEN, false);
    let messages = || bell.activity.messages.load(Ordering::Relaxed);
    bell.door.sleep().await;
    loop {
        let before = messages();
        bell.door.answer(&mut spare);
        next_round().await;
        let brought = (messages() - before).min(1000) as u32;
        let may_spin = hot && odds.worth_trying();
        match stay_up(bell, may_spin).await {
            Ended::RungWhileBusy => {}
            Ended::RungWhileSpinning(spin) => {
                if spin.has_lasted(WAKE_UP) {
                    odds.lost()
                } else {
                    odds.won()
                }
                spin::for_a_while((LET_FILL * brought.saturating_sub(1)).min(LET_FILL_MOST));
            }
            Ended::StillBusy => {
                bell.door.sleep().await;
                hot = false;
            }
            Ended::IdleSince(since) => {
                if may_spin {
                    odds.lost();
                }
                bell.door.sleep().await;
                // Spin next time only if spinning would have caught this ring.
                hot = since.elapsed() < SPIN_LIMIT;
            }
        }
    }
}

enum Ended {
    RungWhileBusy,
    RungWhileSpinning(Spin),
    StillBusy,
    IdleSince(Instant),
}

/// Watches for the next ring while the thread is busy, and then, if it `may_spin`, a little longer.
async fn stay_up(bell: &Bell, may_spin: bool) -> Ended {
    let turns = || bell.activity.turns.load(Ordering::Relaxed);
    let (mut busy_rounds, mut spin) = (0, Spin::new(SPIN_LIMIT));
    loop {
        let before = turns();
        next_round().await;
        if turns() != before {
            busy_rounds += 1;
            if bell.door.is_rung() {
                return Ended::RungWhileBusy;
            } else if busy_rounds == BUSY_ROUNDS {
                return Ended::StillBusy;
            }
        } else if !may_spin {
            return Ended::IdleSince(Instant::now());
        } else {
            match spin.step(|| bell.door.is_rung()) {
                Poll::Ready(Ok(())) => return Ended::RungWhileSpinning(spin),
                Poll::Ready(Err(since)) => return Ended::IdleSince(since),
                Poll::Pending => {}
            }
        }
    }
}

/// Lets every other ready task of this thread run once.
async fn next_round() {
    let mut waited = false;
    poll_fn(|task| {
        if mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
