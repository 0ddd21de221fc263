//! Tests that run a whole tree on one thread under a virtual clock.
//!
//! Inside [`run`], [`Supervisor::start`](crate::Supervisor::start) puts every actor on the test's
//! thread, whatever its placement. Whenever all of them are waiting, time jumps to the next timer,
//! tokio's own timers included. A day of retries takes milliseconds.
//!
//! ```
//! # use callboard_runtime::{Supervisor, service, testkit};
//! # use std::time::Duration;
//! struct Oven;
//!
//! # #[service(crate = callboard_runtime)] /*
//! #[service]
//! # */
//! impl Oven {
//!     pub async fn bake(&self) {
//!         tokio::time::sleep(Duration::from_secs(20)).await;
//!     }
//! }
//!
//! testkit::run(async |kit| {
//!     let mut app = Supervisor::new("bakery");
//!     let oven = app.child("oven", || Oven);
//!     let _system = app.start().await.unwrap();
//!     oven.bake().await.unwrap();
//!     assert_eq!(kit.elapsed(), Duration::from_secs(20));
//! });
//! ```
//!
//! Waiting for a socket or another thread also counts as waiting, so timeouts then fire at once.
//! Use a [`Probe`] or a closure in their place. `blocking` cannot be used, as there is one thread.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::cell::Host;
use crate::mailbox::Inbox;
use crate::timeouts::{self, Sweeper};
use crate::{ActorHandle, Clock, declare, system, wake};

/// The virtual wall clock starts at 2030-01-01T00:00:00Z.
const START: Duration = Duration::from_secs(1_893_456_000);
/// How long a probe waits, in virtual time, before it takes the test to be hung.
const PATIENCE: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// Runs `test`, and any system that it starts, on this thread under a virtual clock.
pub fn run<T>(test: impl AsyncFnOnce(Kit) -> T) -> T {
    /// Sweepers are reused and never freed, so that a wait needs no reference count.
    static SPARE_SWEEPERS: Mutex<Vec<&'static Sweeper>> = Mutex::new(Vec::new());

    struct Reset;

    impl Drop for Reset {
        fn drop(&mut self) {
            system::INLINE.take();
            SPARE_SWEEPERS.lock().extend(timeouts::VIRTUAL.take());
        }
    }

    let _reset = Reset;
    let runner = actix_rt::System::with_tokio_rt(|| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
        runtime.expect("the test kit could not make its runtime")
    });
    runner.block_on(async {
        let clock = Clock::new_virtual(SystemTime::UNIX_EPOCH + START);
        let sweeper = SPARE_SWEEPERS.lock().pop();
        let sweeper = sweeper.unwrap_or_else(|| Box::leak(Box::new(Sweeper::new(true))));
        system::INLINE.set(Some((Host::on(&actix_rt::Arbiter::current(), false), clock.clone())));
        timeouts::VIRTUAL.set(Some(sweeper));
        actix_rt::spawn(async move { sweeper.run(None).await });
        test(Kit { started: clock.now(), clock }).await
    })
}

/// The controls of the virtual clock.
#[derive(Clone, Debug)]
pub struct Kit {
    clock: Clock,
    started: Instant,
}

impl Kit {
    /// The clock that the actors read.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Virtual time since the test began.
    pub fn elapsed(&self) -> Duration {
        self.clock.now() - self.started
    }

    /// Lets `time` pass, running all that is due up to and including its end.
    pub async fn advance(&self, time: Duration) {
        self.clock.sleep(time).await;
        self.settle().await;
    }

    /// Lets every actor run until it has to wait for time to pass. No time passes.
    pub async fn settle(&self) {
        // A yield comes back only after the tasks that were ready have run, or a fair share of
        // them. Several rounds in which the tree did nothing mean that nothing is left to run.
        let mut quiet_rounds = 0;
        while quiet_rounds < 8 {
            let before = wake::polls();
            tokio::task::yield_now().await;
            quiet_rounds = if wake::polls() == before { quiet_rounds + 1 } else { 0 };
        }
    }

    /// Steps the wall clock to `wall`. The monotonic clock does not notice.
    pub fn set_wall(&self, wall: SystemTime) {
        self.clock.set_wall(wall);
    }
}

/// A handle of any type with no actor behind it. The test receives its messages and answers them.
pub struct Probe<H: ActorHandle> {
    handle: H,
    inbox: Inbox<H::Message>,
}

impl<H: ActorHandle> Default for Probe<H> {
    fn default() -> Self {
        Self::new()
    }
}

impl<H: ActorHandle> Probe<H> {
    /// A probe with a mailbox of the default capacity. Dropping it closes the mailbox.
    pub fn new() -> Self {
        let (handle, declared) = declare();
        Self { handle, inbox: declared.0 }
    }

    /// The handle to give to the code under test.
    pub fn handle(&self) -> H {
        self.handle.clone()
    }

    /// Waits for the next message.
    ///
    /// # Panics
    ///
    /// If the mailbox is closed, or nothing comes in a year of virtual time.
    pub async fn next(&mut self) -> H::Message {
        let arrived = poll_fn(|task| self.inbox.poll_batch(Some(task.waker())));
        let _ = tokio::time::timeout(PATIENCE, arrived).await;
        self.try_next().expect("the probe received no message")
    }

    /// The next message, if one is waiting.
    pub fn try_next(&mut self) -> Option<H::Message> {
        if self.inbox.poll_batch(None) != Poll::Ready(true) {
            return None;
        }
        let (mailbox, batch) = self.inbox.parts();
        let envelope = mailbox.queue.pop(batch);
        mailbox.queue.share_room();
        envelope.map(|envelope| envelope.message)
    }
}
