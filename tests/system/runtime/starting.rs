//! Factories, ordered start, and what a failed start undoes.

use std::io;

use callboard::{CallErrorKind, declare};

use super::support::*;

/// `app` with `a`, a subtree of `b` and `c`, and `d`.
fn tree(journal: &Journal) -> (Supervisor, [WorkerHandle; 4]) {
    let mut inner = Supervisor::subtree();
    let [b, c] = ["b", "c"].map(|name| inner.child(name, journal.worker(name)));
    let mut app = Supervisor::new("app");
    let a = app.child("a", journal.worker("a"));
    app.child("inner", inner);
    let d = app.child("d", journal.worker("d"));
    (app, [a, b, c, d])
}

#[test]
fn children_start_one_after_another_and_stop_in_reverse() {
    run(async |kit| {
        let journal = Journal::default();
        journal.arm("a started", Fault::Slow(secs(2)));
        journal.arm("b factory", Fault::Slow(secs(1)));
        journal.arm("d stopping", Fault::Slow(secs(2)));
        journal.arm("c stopping", Fault::Slow(secs(1)));
        let system = tree(&journal).0.start().await.unwrap();
        assert_eq!(kit.elapsed(), secs(3));
        assert_eq!(journal.lives(), ["a started", "b started", "c started", "d started"]);
        system.shutdown().await.unwrap();
        assert_eq!(journal.lives(), ["d stopped", "c stopped", "b stopped", "a stopped"]);
    });
}

#[test]
fn a_failed_start_names_the_child_and_unwinds_in_reverse() {
    for (fault, reason) in [
        (Fault::Fail, "c factory failed"),
        (Fault::Panic, "panicked: c factory broke"),
        (Fault::Hang, "did not start within 60s"),
    ] {
        run(async |_| {
            let journal = Journal::default();
            journal.arm("c factory", fault);
            let (app, workers) = tree(&journal);
            let queued = workers[3].note(1).no_timeout().send().await.unwrap();
            let error = app.start().await.unwrap_err();
            assert_eq!(error.to_string(), format!("app/inner/c: {reason}"));
            assert_eq!(journal.lives(), ["a started", "b started", "b stopped", "a stopped"]);
            assert_eq!(queued.await.unwrap_err().kind, CallErrorKind::Discarded);
            assert!(workers.iter().all(ActorHandle::is_closed));
        });
    }
}

#[test]
fn a_subtree_can_have_a_start_limit_of_its_own() {
    run(async |_| {
        let journal = Journal::default();
        journal.arm("a started", Fault::Hang);
        let mut inner = Supervisor::subtree();
        inner.child("a", journal.worker("a"));
        let mut app = Supervisor::new("app");
        app.child("inner", Child::new(inner).start_within(secs(1)));
        let error = app.start().await.unwrap_err();
        assert_eq!(error.to_string(), "app/inner: did not start within 1s");
    });
}

#[test]
fn dropping_the_start_stops_what_had_started() {
    run(async |_| {
        let journal = Journal::default();
        journal.arm("b factory", Fault::Hang);
        let (app, [a, ..]) = tree(&journal);
        tokio::time::timeout(secs(1), app.start()).await.unwrap_err();
        a.monitor().ended().await;
        assert_eq!(journal.lives(), ["a started", "a stopped"]);
    });
}

struct Constant(u32);

#[service]
impl Constant {
    pub fn get(&self) -> u32 {
        self.0
    }
}

#[test]
fn a_factory_may_be_plain_fallible_async_or_both() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        let handles = [
            app.child("plain", || Constant(0)),
            app.child("fallible", || "1".parse().map(Constant)),
            app.child("async", || async { Constant(2) }),
            app.child("both", async || io::Result::Ok(Constant(3))),
        ];
        let _system = app.start().await.unwrap();
        let values = callboard::call_all(handles.iter().map(ConstantHandle::get)).await;
        assert_eq!(values, [Ok(0), Ok(1), Ok(2), Ok(3)]);
    });
}

#[test]
fn the_factorys_own_error_reaches_the_application() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        app.child("file", || Err::<Constant, _>(io::Error::from(io::ErrorKind::NotFound)));
        let failure = app.start().await.unwrap_err().0;
        assert_eq!(failure.cause::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
    });
}

#[test]
fn a_declared_handle_queues_until_its_actor_starts() {
    run(async |_| {
        let journal = Journal::default();
        let (late, declared) = declare::<WorkerHandle>();
        let mut app = Supervisor::new("app");
        let peer = late.clone();
        app.child("early", move || {
            peer.tell().note(2).try_now().unwrap();
            Constant(0)
        });
        late.tell().note(1).await.unwrap();
        app.child("late", Child::declared(declared, journal.factory("late")));
        let _system = app.start().await.unwrap();
        late.note(3).await.unwrap();
        assert_eq!(journal.notes(), [1, 2, 3]);
        assert_eq!(&*late.path(), "app/late");
    });
}

#[test]
fn a_declared_handle_that_gets_no_actor_answers_its_callers() {
    run(async |_| {
        let (worker, declared) = declare::<WorkerHandle>();
        let queued = worker.add(1).send().await.unwrap();
        drop(declared);
        assert!(queued.await.unwrap_err().never_ran());
        assert!(worker.monitor().ended().await.is_none());
    });
}

#[test]
fn an_empty_tree_starts_and_stops() {
    run(async |_| {
        let system = Supervisor::new("app").start().await.unwrap();
        assert_eq!(system.shutdown().await.unwrap().to_string(), "nothing was left");
    });
}
