//! Draining, deadlines and the report.

use callboard::{CallErrorKind, Refusal};

use super::support::*;

fn notes(numbers: impl IntoIterator<Item = u32>) -> Vec<WorkerMessage> {
    numbers.into_iter().map(WorkerMessage::note).collect()
}

#[test]
fn each_mailbox_stays_open_until_its_turn() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app");
        let [store, front] = ["store", "front"].map(|name| app.child(name, journal.worker(name)));
        let system = app.start().await.unwrap();
        front.tell().nap(secs(1)).await.unwrap();
        let relayed = front.relay(store.clone(), 1).send().await.unwrap();
        let shutdown = tokio::spawn(system.shutdown());
        kit.settle().await;
        assert_eq!(front.add(1).await.unwrap_err().kind, CallErrorKind::Refused(Refusal::Closed));
        assert_eq!(relayed.await, Ok(Ok(())));
        assert!(shutdown.await.unwrap().unwrap().left.is_empty());
        let seen = journal.take(&["note", "stopped"]);
        assert_eq!(seen, ["store note 1", "front stopped", "store stopped"]);
    });
}

#[test]
fn a_child_is_cut_off_at_its_own_deadline_and_the_next_still_drains() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app");
        let a = app.child("a", journal.worker("a"));
        let b = app.child("b", journal.worker("b").stop_within(secs(2)).capacity(2));
        let system = app.start_with(journal.options()).await.unwrap();
        a.tell().nap(secs(6)).await.unwrap();
        let in_hand = b.hang().send().await.unwrap();
        let queued = b.note(1).send().await.unwrap();
        b.tell().note(2).await.unwrap();
        let (in_line, stopped) = tokio::join!(b.note(3), system.shutdown());
        assert_eq!(kit.elapsed(), secs(6));
        assert_eq!(in_hand.await.unwrap_err().kind, CallErrorKind::Unanswered);
        assert_eq!(queued.await.unwrap_err().kind, CallErrorKind::Discarded);
        assert_eq!(in_line.unwrap_err().kind, CallErrorKind::Refused(Refusal::Closed));
        assert_eq!(
            stopped.unwrap_err().to_string(),
            "app/b: was cut off at its deadline, 3 messages were not handled"
        );
        assert_eq!(
            journal.take(&["interrupted", "discarded", "stopped"]),
            ["app/b interrupted", "app/b discarded 1", "app/b discarded 2", "a stopped"]
        );
    });
}

#[test]
fn the_systems_deadline_overrides_the_childrens_and_spares_idle_ones() {
    run(async |kit| {
        let journal = Journal::default();
        let mut inner = Supervisor::subtree();
        inner.child("idle", journal.worker("idle"));
        let hung = ["a", "b"].map(|name| inner.child(name, journal.worker(name)));
        let mut app = Supervisor::new("app");
        app.child("inner", inner);
        let system = app.start().await.unwrap();
        for worker in &hung {
            worker.tell().hang().await.unwrap();
        }
        let report = system.shutdown_within(secs(3)).await.unwrap_err().0;
        assert!((secs(2)..=secs(3)).contains(&kit.elapsed()));
        let mut paths: Vec<_> = report.left.iter().map(|left| &*left.path).collect();
        paths.sort_unstable();
        assert_eq!(paths, ["app/inner/a", "app/inner/b"]);
        assert_eq!(journal.take(&["stopped"]), ["idle stopped"]);
    });
}

#[test]
fn a_subtree_can_have_a_stop_deadline_of_its_own() {
    run(async |kit| {
        let mut inner = Supervisor::subtree();
        let worker = inner.child("w", Journal::default().worker("w"));
        let mut app = Supervisor::new("app");
        app.child("inner", Child::new(inner).stop_within(secs(1)));
        let system = app.start().await.unwrap();
        worker.tell().hang().await.unwrap();
        system.shutdown().await.unwrap_err();
        assert_eq!(kit.elapsed(), secs(1));
    });
}

#[test]
fn a_panic_during_the_drain_loses_only_that_message() {
    run(async |_| {
        let (system, worker, journal) = solo(|child| child).await;
        journal.arm("w note 2", Fault::Panic);
        worker.tell().nap(secs(1)).await.unwrap();
        worker.tell_all(notes(1..=4)).await.unwrap();
        assert_eq!(
            system.shutdown().await.unwrap_err().to_string(),
            "app/w: panicked: w note 2 broke, 1 message was not handled"
        );
        assert_eq!(journal.notes(), [1, 2, 3, 4]);
    });
}

#[test]
fn an_actor_in_backoff_is_started_to_drain_only_if_it_has_messages() {
    for queued in [0, 3] {
        run(async |kit| {
            let (system, worker, journal) =
                solo(|child| child.restarts(restarts_after(1, secs(60)))).await;
            worker.fail().await.unwrap();
            worker.tell_all(notes(0..queued)).await.unwrap();
            kit.settle().await;
            journal.lives();
            system.shutdown().await.unwrap();
            assert_eq!(kit.elapsed(), secs(0));
            let expected: &[_] = match queued {
                0 => &[],
                _ => &["w started", "w note 0", "w note 1", "w note 2", "w stopped"],
            };
            assert_eq!(journal.take(&["started", "note", "stopped"]), expected);
        });
    }
}

#[test]
fn an_actor_that_cannot_start_to_drain_reports_its_messages() {
    run(async |kit| {
        let (system, worker, journal) =
            solo(|child| child.restarts(restarts_after(1, secs(60)))).await;
        (0..100).for_each(|_| journal.arm("w factory", Fault::Fail));
        worker.fail().await.unwrap();
        worker.tell_all(notes(0..3)).await.unwrap();
        kit.settle().await;
        assert_eq!(
            system.shutdown().await.unwrap_err().to_string(),
            "app/w: w factory failed, 3 messages were not handled"
        );
    });
}

#[test]
fn a_draining_child_can_call_an_earlier_one_that_was_waiting_to_restart() {
    for strategy in [Strategy::OneForOne, Strategy::OneForAll] {
        run(async |kit| {
            let journal = Journal::default();
            let mut app =
                Supervisor::new("app").strategy(strategy).restarts(restarts_after(1, secs(60)));
            let [a, b, c] = ["a", "b", "c"].map(|name| app.child(name, journal.worker(name)));
            let system = app.start().await.unwrap();
            a.fail().await.unwrap();
            kit.settle().await;
            let first = c.relay(a.clone(), 1).send().await.unwrap();
            let second = c.relay(b.clone(), 2).send().await.unwrap();
            kit.settle().await;
            system.shutdown().await.unwrap();
            assert_eq!((first.await, second.await), (Ok(Ok(())), Ok(Ok(()))));
        });
    }
}

#[test]
fn a_draining_child_is_not_kept_waiting_by_one_that_was_given_up_on() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").restarts(restarts_after(0, ms(1)));
        let [a, b] = ["a", "b"].map(|name| app.child(name, journal.worker(name)));
        let system = app.start().await.unwrap();
        a.tell().crash_after(secs(1)).await.unwrap();
        let relayed = b.relay(a.clone(), 1).await.unwrap();
        assert_eq!(relayed.unwrap_err().kind, CallErrorKind::Discarded);
        system.failure().await;
        assert_eq!(kit.elapsed(), secs(1));
    });
}

#[test]
fn a_child_that_fails_before_its_turn_still_serves_those_that_are_draining() {
    for allowed in [0, 1] {
        run(async |_| {
            let journal = Journal::default();
            let mut app = Supervisor::new("app").restarts(restarts_after(allowed, ms(1)));
            let [a, b] = ["a", "b"].map(|name| app.child(name, journal.worker(name)));
            let system = app.start().await.unwrap();
            a.tell().crash_after(secs(1)).await.unwrap();
            let relayed = b.relay(a.clone(), 1).send().await.unwrap();
            let _ = system.shutdown().await;
            let relayed = relayed.await.expect("b is not cut off").map_err(|error| error.kind);
            assert_eq!(relayed, if allowed == 0 { Err(CallErrorKind::Discarded) } else { Ok(()) });
        });
    }
}

#[test]
fn a_note_reaches_the_report_without_making_it_an_error() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child).await;
        worker.with(|_, cx| cx.leave_note("3 items on disk")).await;
        assert_eq!(system.shutdown().await.unwrap().to_string(), "app/w: 3 items on disk");
    });
}

#[test]
fn closing_a_handle_drains_it_through_a_panic_and_ends_it_for_good() {
    run(async |_| {
        let (system, worker, journal) = solo(|child| child).await;
        journal.arm("w note 1", Fault::Panic);
        worker.tell_all(notes(1..=3)).await.unwrap();
        worker.close();
        assert!(!worker.monitor().ended().await.unwrap().reason.is_failure());
        assert_eq!(journal.notes(), [1, 2, 3]);
        system.shutdown().await.unwrap();
    });
}

#[test]
fn the_longest_deadlines_do_not_overflow() {
    run(async |_| {
        let most = std::time::Duration::MAX;
        let (system, worker, _) = solo(|child| child.start_within(most).stop_within(most)).await;
        worker
            .with(move |_, cx| drop((cx.idle_after(most), cx.every(most, async |_, _| {}))))
            .await;
        worker.nap(secs(1)).timeout(most).await.unwrap();
        system.shutdown_within(most).await.unwrap();
    });
}
