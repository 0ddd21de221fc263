//! A model check of the mailbox's queue, the reply slot and the bell: loom runs each test under
//! every interleaving of its threads, and reports a lost wake-up as a deadlock.

#[allow(dead_code)]
#[path = "../src/wake/door.rs"]
mod door;
#[allow(dead_code)]
#[path = "../src/mailbox/queue.rs"]
mod queue;
#[allow(dead_code)]
#[path = "../src/mailbox/reply.rs"]
mod reply;

/// Stands in for the runtime's, which a reply only carries.
#[derive(Debug, PartialEq)]
pub struct CallError;

/// The same names as the runtime's `sync` module, backed by loom.
mod sync {
    use std::task::Waker;
    pub use std::task::Waker as Sleeper;

    pub use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
    pub use loom::sync::{Arc, MutexGuard};

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    pub struct Wakeup(Waker);

    impl Wakeup {
        pub fn new(waker: &Waker) -> Self {
            Self(waker.clone())
        }

        pub fn register(slot: &mut Option<Self>, waker: &Waker) {
            *slot = Some(Self::new(waker));
        }

        pub fn wake(self) -> bool {
            self.0.wake();
            false
        }
    }
}

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use door::Door;
use loom::future::block_on;
use loom::thread::{self, JoinHandle};
use queue::{Batch, NoRoom, Queue};
use reply::{Dropped, Reply};

/// Two preemptions keep the whole file to seconds. `LOOM_MAX_PREEMPTIONS` sets another bound.
fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(test);
}

fn filled<T>(capacity: usize, items: impl IntoIterator<Item = T>) -> Arc<Queue<T>> {
    let queue = Arc::new(Queue::new(capacity));
    for item in items {
        assert!(send(&queue, item));
    }
    queue
}

/// Waits for room, and gives whether the item was accepted.
fn send<T>(queue: &Queue<T>, item: T) -> bool {
    let (mut ticket, mut item) = (None, Some(item));
    block_on(poll_fn(|task| {
        match queue.push(&mut ticket, Some(task.waker()), |items, _| items.extend(item.take())) {
            Err(NoRoom::Full) => Poll::Pending,
            outcome => Poll::Ready(outcome.is_ok()),
        }
    }))
}

fn sender(queue: &Arc<Queue<u32>>, items: &'static [u32]) -> JoinHandle<bool> {
    let queue = queue.clone();
    thread::spawn(move || items.iter().all(|item| send(&queue, *item)))
}

/// Receives `most` items, or fewer if the queue is closed.
fn receive<T>(queue: &Queue<T>, most: usize) -> Vec<T> {
    let (mut batch, mut received) = (Batch::default(), Vec::new());
    while received.len() < most
        && (!batch.as_slice().is_empty()
            || block_on(poll_fn(|task| queue.refill(&mut batch, Some(task.waker())))))
    {
        received.extend(queue.pop(&mut batch));
    }
    received
}

#[test]
fn a_waiting_receiver_is_woken_and_order_holds_per_sender() {
    model(|| {
        let queue = filled(8, []);
        let _senders = (sender(&queue, &[1, 2]), sender(&queue, &[9]));
        let mut received = receive(&queue, 3);
        received.retain(|item| *item != 9);
        assert_eq!(received, [1, 2]);
    });
}

#[test]
fn every_waiting_sender_gets_room_and_the_capacity_holds() {
    model(|| {
        let queue = filled(1, [0]);
        let _senders = (sender(&queue, &[1]), sender(&queue, &[2]));
        let mut sum = 0;
        for _ in 0..3 {
            sum += receive(&queue, 1)[0];
            assert!(queue.depth() <= 1);
        }
        assert_eq!(sum, 3);
    });
}

#[test]
fn room_reaches_a_sender_while_the_handler_waits_for_that_sender() {
    model(|| {
        let queue = filled(1, [0]);
        let sender = sender(&queue, &[1]);
        receive(&queue, 1);
        queue.share_room();
        assert!(sender.join().unwrap());
    });
}

#[test]
fn a_sender_that_leaves_passes_its_room_on() {
    model(|| {
        let queue = filled(1, [0]);
        let mut ticket = None;
        assert!(queue.push(&mut ticket, Some(Waker::noop()), |_, _| {}).is_err());
        let _patient = sender(&queue, &[1]);
        let left = queue.clone();
        thread::spawn(move || left.leave(ticket.unwrap()));
        assert_eq!(receive(&queue, 2), [0, 1]);
    });
}

#[test]
fn closing_wakes_everyone_and_exactly_what_was_accepted_is_received() {
    model(|| {
        let queue = filled(1, [0]);
        let (sender, closer) = (sender(&queue, &[1]), queue.clone());
        thread::spawn(move || closer.close());
        let received = receive(&queue, usize::MAX);
        assert_eq!(received, if sender.join().unwrap() { vec![0, 1] } else { vec![0] });
    });
}

#[test]
fn a_call_that_races_the_end_of_the_mailbox_is_refused_or_answered() {
    model(|| {
        let queue = filled(1, []);
        let ended = queue.clone();
        thread::spawn(move || drop(ended.close_and_take()));
        let (reply, answer) = Reply::<u32>::pair();
        if send(&queue, reply) {
            assert_eq!(block_on(poll_fn(|task| answer.poll(task.waker()))), Err(Dropped::Calmly));
        }
    });
}

#[test]
fn an_answer_wakes_the_callers_latest_waker() {
    model(|| {
        let (reply, answer) = Reply::pair();
        thread::spawn(move || reply.send(7));
        let hinted = answer.is_filled();
        let outcome = match answer.poll(Waker::noop()) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                assert!(!hinted, "the hint came before the answer");
                block_on(poll_fn(|task| answer.poll(task.waker())))
            }
        };
        assert_eq!(outcome, Ok(7));
    });
}

/// Rings, and returns once that has woken this thread.
fn ring_and_wait(door: &Arc<Door>) -> JoinHandle<()> {
    let (door, mut rung) = (door.clone(), false);
    thread::spawn(move || {
        block_on(poll_fn(|task| {
            if std::mem::replace(&mut rung, true) {
                return Poll::Ready(());
            }
            door.ring(task.waker().clone());
            Poll::Pending
        }));
    })
}

#[test]
fn rings_are_answered_whether_the_attendant_is_asleep_awake_or_leaving() {
    model(|| {
        let door = Arc::new(Door::default());
        let arrived = std::pin::pin!(door.sleep()).poll(&mut Context::from_waker(Waker::noop()));
        assert!(arrived.is_pending());
        let ringers = [ring_and_wait(&door), ring_and_wait(&door)];
        block_on(door.sleep());
        door.answer(&mut Vec::new());
        door.leave();
        ringers.into_iter().for_each(|ringer| ringer.join().unwrap());
    });
}
