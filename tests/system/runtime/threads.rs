//! Placement, fairness, and threads that block.

use std::collections::HashSet;
use std::sync::mpsc;
use std::thread::{self, ThreadId};

use callboard::{CallErrorKind, ExitReason, SystemOptions};

use super::support::*;

fn thread_of(worker: &WorkerHandle) -> ThreadId {
    worker.with(|_, _| thread::current().id()).blocking()
}

#[test]
fn a_subtree_shares_a_thread_unless_a_child_asks_for_its_own() {
    let journal = Journal::default();
    let mut inner = Supervisor::subtree();
    let [c, d] = ["c", "d"].map(|name| inner.child(name, journal.worker(name)));
    let mut app = Supervisor::new("app");
    let [a, b] = ["a", "b"].map(|name| app.child(name, journal.worker(name)));
    let own = app.child("own", journal.worker("own").placement(Placement::Own));
    app.child("inner", Child::new(inner).placement(Placement::Own));
    let _system = app.start().blocking().unwrap();
    assert_eq!(thread_of(&a), thread_of(&b));
    assert_eq!(thread_of(&c), thread_of(&d));
    let threads = [thread_of(&a), thread_of(&c), thread_of(&own), thread::current().id()];
    assert_eq!(HashSet::from(threads).len(), 4);
    own.fail().blocking().unwrap();
    assert_eq!(thread_of(&own), threads[2], "a restart stays on its thread");
}

#[test]
fn spread_children_use_one_thread_per_core() {
    let cores = thread::available_parallelism().unwrap().get();
    let mut app = Supervisor::new("app");
    let spread = || Journal::default().worker("w").placement(Placement::Spread);
    let workers: Vec<_> = (0..cores * 2).map(|n| app.child(n.to_string(), spread())).collect();
    let _system = app.start().blocking().unwrap();
    assert_eq!(workers.iter().map(thread_of).collect::<HashSet<_>>().len(), cores);
}

#[test]
fn an_actor_on_its_own_thread_can_make_blocking_calls() {
    let (system, shared, journal) = solo(|child| child).blocking();
    let own = system.spawner().spawn("own", journal.worker("own").placement(Placement::Own));
    let sum = move |_: &mut _, _: &mut _| (0..500).map(|_| shared.add(1).blocking().unwrap()).max();
    assert_eq!(own.unwrap().with(sum).blocking(), Some(500));
}

#[test]
fn a_handler_that_holds_a_shared_thread_is_counted_by_name() {
    let journal = Journal::default();
    let mut app = Supervisor::new("app");
    let hog = app.child("hog", journal.worker("hog"));
    let own = app.child("own", journal.worker("own").placement(Placement::Own));
    let options = SystemOptions::default().stall_after(ms(10));
    let system = app.start_with(options).blocking().unwrap();
    let _blocked = (own.block_thread().blocking(), hog.block_thread().blocking());
    eventually("the stall is counted", || snapshot(&system, "app/hog").stalls > 0);
    assert_eq!(snapshot(&system, "app/own").stalls, 0);
}

/// Never lets its mailbox run empty, whatever the speed of other senders.
struct Busy(mpsc::Sender<()>);

#[service]
impl Busy {
    pub fn spin(&mut self, cx: &mut Context<Self>) {
        let _ = cx.handle().tell().spin().try_now();
    }

    #[hook]
    fn started(&mut self, cx: &mut Context<Self>) {
        cx.every(ms(50), async |busy, _| busy.0.send(()).unwrap_or_default());
    }
}

#[test]
fn a_flood_starves_neither_the_timer_nor_the_neighbours_nor_the_stop() {
    let (tick, ticks) = mpsc::channel();
    let mut app = Supervisor::new("app");
    let neighbour = app.child("neighbour", Journal::default().worker("neighbour"));
    let busy = app.child("busy", move || Busy(tick.clone()));
    let system = app.start().blocking().unwrap();
    let flood = thread::spawn(move || while busy.tell().spin().no_timeout().blocking().is_ok() {});
    for _ in 0..3 {
        ticks.recv_timeout(secs(30)).unwrap();
        neighbour.nap(ms(1)).blocking().unwrap();
    }
    system.shutdown().blocking().unwrap();
    flood.join().unwrap();
}

#[test]
fn shutdown_leaves_a_blocked_thread_behind_and_answers_every_caller() {
    for placement in [Placement::Shared, Placement::Own] {
        let journal = Journal::default();
        let mut app = Supervisor::new("app");
        app.child("free", journal.worker("free").placement(Placement::Own));
        let stuck = journal.worker("stuck").placement(placement).capacity(2).stop_within(ms(20));
        let stuck = app.child("stuck", stuck);
        let system = app.start().blocking().unwrap();

        // These two reach the thread in one batch, so the second is out of reach once it blocks.
        let gate = stuck.block_thread().blocking();
        let (release, released) = mpsc::channel::<()>();
        let (blocked, is_blocked) = mpsc::channel();
        let in_hand = stuck.script(Box::new(move |_, _| {
            blocked.send(()).unwrap();
            let _ = released.recv();
        }));
        let in_hand = in_hand.no_timeout().send().blocking().unwrap();
        let in_batch = stuck.note(1).no_timeout().send().blocking().unwrap();
        drop(gate);
        is_blocked.recv().unwrap();
        let queued = stuck.note(2).no_timeout().send().blocking().unwrap();

        let callers = [in_hand, in_batch, queued].map(|call| thread::spawn(|| call.blocking()));
        let sender = stuck.clone();
        let in_line = thread::spawn(move || sender.note(3).no_timeout().blocking());
        let report = system.shutdown().blocking().unwrap_err().0;
        assert_eq!(
            report.to_string(),
            "app/stuck: was left behind on a blocked thread, 3 messages were not handled"
        );
        assert_eq!(
            callers.map(|caller| caller.join().unwrap().unwrap_err().kind),
            [CallErrorKind::Unanswered, CallErrorKind::Unanswered, CallErrorKind::Discarded]
        );
        assert!(in_line.join().unwrap().unwrap_err().never_ran());
        assert_eq!(journal.take(&["stopped"]), ["free stopped"]);

        drop(release);
        let mut seen = Vec::new();
        eventually("the actor is dropped", || {
            seen.extend(journal.take(&["note", "dropped"]));
            !seen.is_empty()
        });
        assert_eq!(seen, ["stuck dropped"], "what was reported as lost does not run after all");
    }
}

#[test]
fn the_systems_deadline_holds_against_a_blocked_thread_with_endless_patience() {
    let (system, worker, _) = solo(|child| child.stop_within(secs(1_000_000))).blocking();
    let _blocked = worker.block_thread().blocking();
    let report = system.shutdown_within(ms(100)).blocking().unwrap_err().0;
    assert!(matches!(report.left[0].failure, Some(ExitReason::Stuck)));
}

#[test]
fn a_factory_that_blocks_for_good_fails_the_start() {
    let (_release, released) = mpsc::channel::<()>();
    let mut app = Supervisor::new("app");
    let child = Child::new(move || released.recv().map(|()| Busy(mpsc::channel().0)));
    app.child("w", child.start_within(ms(20)).stop_within(ms(20)));
    assert_eq!(app.start().blocking().unwrap_err().to_string(), "app/w: did not start within 20ms");
}

#[test]
fn handlers_that_turn_slow_after_many_quick_ones_do_not_keep_the_thread() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    /// Its slow handler works until its neighbour has had a turn.
    struct Toiler(Arc<AtomicBool>, ReliefHandle, u32);

    #[service]
    impl Toiler {
        pub fn quick(&self) {}

        pub fn slow(&mut self) -> u32 {
            let _ = self.1.tell().arrive().try_now();
            if !self.0.load(Ordering::SeqCst) {
                self.2 += 1;
                std::thread::sleep(ms(50));
            }
            self.2
        }
    }

    struct Relief(Arc<AtomicBool>);

    #[service]
    impl Relief {
        pub fn arrive(&self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }

    let (mut app, relieved) = (Supervisor::new("app"), Arc::new(AtomicBool::new(false)));
    let flag = relieved.clone();
    let relief = app.child("relief", move || Relief(flag.clone()));
    let toiler = app.child("toiler", move || Toiler(relieved.clone(), relief.clone(), 0));
    let _system = app.start().blocking().unwrap();
    let work =
        (0..260).map(|n| if n < 130 { ToilerMessage::quick() } else { ToilerMessage::slow() });
    toiler.tell_all(work).blocking().unwrap();
    assert!(toiler.slow().blocking().unwrap() < 60);
}
