//! Calls that run on their caller's thread.

use std::sync::mpsc;
use std::thread::{self, ThreadId};

use callboard::{CallErrorKind, ExitReason, Metadata};

use super::support::*;

#[derive(Default)]
struct Ledger(Vec<(u32, u32)>);

#[service(direct)]
impl Ledger {
    pub fn thread(&self) -> ThreadId {
        thread::current().id()
    }

    pub async fn thread_of_async(&self) -> ThreadId {
        thread::current().id()
    }

    pub fn thread_with_context(&self, _: &mut Context<Self>) -> ThreadId {
        thread::current().id()
    }

    pub fn note(&mut self, sender: u32, n: u32) {
        self.0.push((sender, n));
    }

    pub fn notes(&self) -> Vec<(u32, u32)> {
        self.0.clone()
    }

    pub fn run(&self, code: Box<dyn FnOnce() + Send>) {
        code();
    }
}

fn start(ledger: Child<LedgerHandle>) -> (System, LedgerHandle) {
    let mut app = Supervisor::new("app");
    let ledger = app.child("ledger", ledger);
    (app.start().blocking().unwrap(), ledger)
}

fn until_idle(ledger: &LedgerHandle) {
    let here = thread::current().id();
    eventually("the actor is idle", || ledger.thread().blocking() == Ok(here));
}

#[test]
fn only_a_plain_call_with_nothing_attached_runs_on_its_callers_thread() {
    let (_system, ledger) = start(Child::new(Ledger::default));
    let home = ledger.thread_of_async().blocking().unwrap();
    assert_ne!(home, thread::current().id());
    let others = [
        ledger.thread_with_context(),
        ledger.thread().timeout(secs(60)),
        ledger.thread().with(Metadata::default().with_caller("test")),
    ];
    for call in others {
        until_idle(&ledger);
        assert_eq!(call.blocking(), Ok(home));
    }
    until_idle(&ledger);
    let deadline = std::time::Instant::now() + secs(60);
    assert_eq!(callboard::calls_until(deadline, ledger.thread()).blocking(), Ok(home));
}

#[test]
fn a_traits_implementation_can_be_direct_also_in_a_bundle() {
    #[service]
    trait Place {
        fn thread(&self) -> ThreadId;
    }

    struct Here;

    #[service(direct)]
    impl Place for Here {
        fn thread(&self) -> ThreadId {
            thread::current().id()
        }
    }

    let (mut app, mut bundle) = (Supervisor::new("app"), Bundle::new());
    let place = bundle.add("place", Service::new(|| Here));
    app.child("bundle", bundle);
    let _system = app.start().blocking().unwrap();
    eventually("it runs here", || place.thread().blocking() == Ok(thread::current().id()));
}

#[test]
fn a_watched_queue_sees_every_call() {
    run(async |_| {
        let (events, seen) = mpsc::channel();
        let mut app = Supervisor::new("app");
        let watcher = move |event| _ = events.send(event);
        let ledger = app.child("ledger", Child::watched(Ledger::default, watcher));
        let _system = app.start().await.unwrap();
        for n in 0..3 {
            ledger.note(0, n).await.unwrap();
        }
        let batches = seen.try_iter().filter(|event| *event == callboard::QueueEvent::BatchStarted);
        assert_eq!(batches.count(), 3);
    });
}

#[test]
fn order_holds_per_sender_among_calls_and_one_way_messages_and_all_are_counted() {
    const EACH: u32 = 20_000;
    let (system, ledger) = start(Child::new(Ledger::default).capacity(4));
    thread::scope(|scope| {
        for sender in 0..3 {
            let (ledger, mut rng) = (&ledger, fastrand::Rng::with_seed(sender.into()));
            scope.spawn(move || {
                for n in 0..EACH {
                    match rng.u8(..20) {
                        0 => ledger.tell().note(sender, n).blocking().unwrap(),
                        _ => ledger.note(sender, n).blocking().unwrap(),
                    }
                }
            });
        }
    });
    let notes = ledger.notes().blocking().unwrap();
    for sender in 0..3 {
        assert!(notes.iter().filter(|note| note.0 == sender).map(|note| note.1).eq(0..EACH));
    }
    assert_eq!(snapshot(&system, "app/ledger").handled, u64::from(3 * EACH + 1));
}

#[test]
fn a_panic_on_the_callers_thread_is_the_actors_failure() {
    let (system, ledger) = start(Child::new(Ledger::default));
    ledger.note(0, 0).blocking().unwrap();
    until_idle(&ledger);
    let crash = ledger.run(Box::new(|| panic!("crash"))).blocking();
    assert_eq!(crash.unwrap_err().kind, CallErrorKind::Panicked);
    assert_eq!(ledger.notes().blocking(), Ok(vec![]), "no call sees the state that panicked");
    let snapshot = snapshot(&system, "app/ledger");
    assert_eq!((snapshot.restarts, snapshot.unhandled), (1, 1));
    assert!(matches!(snapshot.last_failure, Some(ExitReason::Panicked(_))));
    until_idle(&ledger);
}

#[test]
fn a_stop_waits_for_a_callers_handler_and_then_refuses_calls() {
    let (system, ledger) = start(Child::new(Ledger::default));
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let hold = move || {
        began.send(()).unwrap();
        let _ = released.recv();
    };
    thread::scope(|scope| {
        let caller = scope.spawn(|| {
            until_idle(&ledger);
            ledger.run(Box::new(hold)).blocking()
        });
        has_begun.recv().unwrap();
        let behind = ledger.notes().send().blocking().unwrap();
        let impatient = ledger.notes().timeout(ms(20)).blocking();
        assert_eq!(impatient.unwrap_err().kind, CallErrorKind::TimedOut);
        let inspect = system.inspect();
        let stopping = scope.spawn(|| system.shutdown().blocking());
        let status = || inspect.snapshot_of("app/ledger").unwrap().status;
        eventually("its stop has begun", || status() == callboard::Status::Stopping);
        assert!(!stopping.is_finished());
        drop(release);
        assert_eq!((caller.join().unwrap(), behind.blocking()), (Ok(()), Ok(vec![])));
        stopping.join().unwrap().unwrap();
    });
    assert!(ledger.thread().blocking().unwrap_err().never_ran());
}

#[test]
fn a_closed_mailbox_takes_no_direct_call() {
    run(async |kit| {
        let mut app = Supervisor::new("app");
        let ledger = app.child("ledger", Ledger::default);
        let _system = app.start().await.unwrap();
        kit.settle().await;
        ledger.close();
        assert!(ledger.thread().await.unwrap_err().never_ran());
    });
}

#[test]
fn a_loop_of_direct_calls_lets_other_tasks_run() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        let ledger = app.child("ledger", Ledger::default);
        let _system = app.start().await.unwrap();
        let other = tokio::spawn(async {});
        for _ in 0..1000 {
            ledger.thread().await.unwrap();
        }
        assert!(other.is_finished());
    });
}
