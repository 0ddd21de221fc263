//! Who is restarted when a child exits.

use callboard::{ExitReason, Status};

use super::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Normal,
    Closed,
    Failed,
    Panicked,
    Killed,
}

async fn cause(exit: Exit, worker: &WorkerHandle) {
    let mut monitor = worker.monitor();
    match exit {
        Exit::Normal => worker.quit().await.unwrap(),
        Exit::Closed => worker.close(),
        Exit::Failed => worker.fail().await.unwrap(),
        Exit::Panicked => drop(worker.crash().await.unwrap_err()),
        Exit::Killed => {
            let stop_with_endless_work = worker.with(|_, cx| {
                cx.spawn(std::future::pending(), async |_, (), _| {});
                cx.stop();
            });
            stop_with_endless_work.await;
        }
    }
    let seen = match monitor.next_exit().await.unwrap().reason {
        ExitReason::Normal => Exit::Normal,
        ExitReason::Shutdown => Exit::Closed,
        ExitReason::Failed(_) => Exit::Failed,
        ExitReason::Panicked(_) => Exit::Panicked,
        ExitReason::Killed => Exit::Killed,
        other => panic!("{other}"),
    };
    assert_eq!(seen, exit);
}

fn check_cell(strategy: Strategy, restart: Restart, exit: Exit) {
    let case = format!("{strategy:?}, {restart:?}, {exit:?}");
    let orderly = matches!(exit, Exit::Normal | Exit::Closed);
    let restarted = match restart {
        Restart::Permanent => exit != Exit::Closed,
        Restart::Transient => !orderly,
        Restart::Temporary => false,
    };
    let mut expected = if orderly { vec!["b stopped"] } else { vec![] };
    expected.extend(match strategy {
        _ if !restarted => &[][..],
        Strategy::OneForOne => &["b started"],
        Strategy::RestForOne => &["c stopped", "b started", "c started"],
        Strategy::OneForAll => &["c stopped", "a stopped", "a started", "b started", "c started"],
    });
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(strategy);
        let a = app.child("a", journal.worker("a"));
        let b = app.child("b", journal.worker("b").restart(restart));
        let c = app.child("c", journal.worker("c"));
        let system = app.start().await.unwrap();
        for worker in [&a, &b, &c] {
            worker.add(1).await.unwrap();
        }
        journal.lives();
        cause(exit, &b).await;
        kit.advance(secs(1)).await;
        assert_eq!(journal.lives(), expected, "{case}");
        for (name, worker) in [("a", &a), ("b", &b), ("c", &c)] {
            let fresh = expected.contains(&&*format!("{name} started"));
            let gone = name == "b" && !restarted;
            let total = (!gone).then_some(u32::from(!fresh));
            assert_eq!(worker.add(0).await.ok(), total, "{case}: {name}");
            let seen = snapshot(&system, &format!("app/{name}"));
            assert_eq!(seen.restarts, u64::from(fresh), "{case}: {name}");
            assert_eq!(seen.status, if gone { Status::Stopped } else { Status::Running });
        }
        system.shutdown().await.unwrap();
    });
}

#[test]
fn every_strategy_restart_type_and_exit_reason_follows_the_table() {
    for strategy in [Strategy::OneForOne, Strategy::OneForAll, Strategy::RestForOne] {
        for restart in [Restart::Permanent, Restart::Transient, Restart::Temporary] {
            for exit in [Exit::Normal, Exit::Closed, Exit::Failed, Exit::Panicked, Exit::Killed] {
                check_cell(strategy, restart, exit);
            }
        }
    }
}

#[test]
fn a_group_restart_ends_a_temporary_sibling_and_brings_back_a_transient_one() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
        let a = app.child("a", journal.worker("a"));
        let once = app.child("once", journal.worker("once").restart(Restart::Temporary));
        app.child("again", journal.worker("again").restart(Restart::Transient));
        let _system = app.start().await.unwrap();
        journal.lives();
        a.fail().await.unwrap();
        kit.advance(secs(1)).await;
        let expected = ["again stopped", "once stopped", "a started", "again started"];
        assert_eq!(journal.lives(), expected);
        assert!(once.is_closed());
    });
}

#[test]
fn a_sibling_finishes_the_message_in_hand_and_keeps_the_rest() {
    run(async |_| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
        let a = app.child("a", journal.worker("a"));
        let b = app.child("b", journal.worker("b"));
        let _system = app.start().await.unwrap();
        journal.lives();
        let nap = b.nap(secs(1)).send().await.unwrap();
        let note = b.note(1).send().await.unwrap();
        a.fail().await.unwrap();
        assert_eq!((nap.await, note.await), (Ok(()), Ok(())));
        let seen = journal.take(&["started", "stopped", "note"]);
        assert_eq!(seen, ["b stopped", "a started", "b started", "b note 1"]);
    });
}

#[test]
fn a_hung_sibling_is_cut_off_so_that_the_group_can_restart() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(Strategy::OneForAll);
        let a = app.child("a", journal.worker("a"));
        let b = app.child("b", journal.worker("b").stop_within(secs(2)));
        let _system = app.start().await.unwrap();
        let hung = b.hang().send().await.unwrap();
        a.fail().await.unwrap();
        assert!(!hung.await.unwrap_err().never_ran());
        assert_eq!(b.add(1).await, Ok(1));
        assert_eq!(kit.elapsed(), secs(2));
    });
}

#[test]
fn a_failure_during_a_group_restart_widens_it() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").strategy(Strategy::RestForOne);
        let [a, b, _] = ["a", "b", "c"].map(|name| app.child(name, journal.worker(name)));
        let _system = app.start().await.unwrap();
        journal.lives();
        journal.arm("c stopping", Fault::Slow(secs(1)));
        b.fail().await.unwrap();
        kit.advance(ms(500)).await;
        a.fail().await.unwrap();
        kit.advance(secs(2)).await;
        assert_eq!(journal.lives(), ["c stopped", "a started", "b started", "c started"]);
    });
}

#[test]
fn a_subtree_that_gives_up_is_restarted_whole_with_its_mailboxes() {
    run(async |kit| {
        let journal = Journal::default();
        let mut inner = Supervisor::subtree().restarts(restarts_after(1, ms(10)));
        let [a, b] = ["a", "b"].map(|name| inner.child(name, journal.worker(name)));
        let mut app = Supervisor::new("app");
        app.child("inner", inner);
        app.child("other", journal.worker("other"));
        let system = app.start().await.unwrap();
        let mut monitor = system.inspect().monitor("app/inner").unwrap();
        b.add(1).await.unwrap();
        journal.lives();
        a.tell_all([WorkerMessage::crash(), WorkerMessage::crash()]).await.unwrap();
        assert_eq!(a.add(5).await, Ok(5));
        kit.advance(secs(1)).await;
        assert_eq!(journal.lives(), ["a started", "b stopped", "a started", "b started"]);
        assert_eq!(b.add(0).await, Ok(0));
        let exit = monitor.next_exit().await.unwrap();
        assert_eq!(exit.reason.to_string(), "gave up: app/inner/a: panicked: crash");

        // Its allowance is fresh, so one more failure stays inside the subtree.
        a.fail().await.unwrap();
        kit.advance(secs(1)).await;
        assert_eq!(snapshot(&system, "app/inner").restarts, 1);
    });
}

#[test]
fn a_temporary_subtree_that_gives_up_ends_alone() {
    run(async |_| {
        let journal = Journal::default();
        let mut inner = Supervisor::subtree().restarts(restarts_after(0, ms(10)));
        let [a, b] = ["a", "b"].map(|name| inner.child(name, journal.worker(name)));
        let mut app = Supervisor::new("app");
        app.child("inner", Child::new(inner).restart(Restart::Temporary));
        let other = app.child("other", journal.worker("other"));
        let system = app.start().await.unwrap();
        a.fail().await.unwrap();
        system.inspect().monitor("app/inner").unwrap().ended().await;
        assert!(a.is_closed() && b.is_closed());
        assert_eq!(other.add(1).await, Ok(1));
    });
}

#[test]
fn escalation_reaches_the_application_and_names_the_deepest_cause() {
    run(async |_| {
        let journal = Journal::default();
        let once = restarts_after(1, ms(10));
        let mut low = Supervisor::subtree().restarts(once);
        let leaf = low.child("leaf", journal.worker("leaf"));
        let mut mid = Supervisor::subtree().restarts(once);
        mid.child("low", low);
        let mut app = Supervisor::new("app").restarts(once);
        let other = app.child("other", journal.worker("other"));
        app.child("mid", mid);
        let system = app.start().await.unwrap();
        leaf.tell_all((0..10).map(|_| WorkerMessage::crash())).await.unwrap();
        assert_eq!(system.failure().await.to_string(), "app/mid/low/leaf: panicked: crash");
        assert_eq!(snapshot(&system, "app/mid/low/leaf").handled, 8, "two lives at each level");
        assert!(other.is_closed());
        assert_eq!(
            system.shutdown().await.unwrap_err().to_string(),
            "the system gave up: app/mid/low/leaf: panicked: crash; \
             app/mid/low/leaf: 2 messages were not handled"
        );
    });
}
