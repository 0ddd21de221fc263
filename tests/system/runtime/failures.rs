//! A panic anywhere in an actor's code is that actor's failure, and nothing worse.

use callboard::CallErrorKind;
use callboard::testkit::Kit;

use super::support::*;

/// Checks that `provoke` fails the worker for `reason`, and that a fresh one follows.
fn restarts_for(reason: &str, provoke: impl AsyncFnOnce(&System, &WorkerHandle, &Journal, &Kit)) {
    run(async |kit| {
        let (system, worker, journal) = solo(|child| child.batch_size(1)).await;
        worker.add(7).await.unwrap();
        let mut monitor = worker.monitor();
        provoke(&system, &worker, &journal, &kit).await;
        assert_eq!(monitor.next_exit().await.unwrap().reason.to_string(), reason);
        assert_eq!(worker.add(0).await, Ok(0), "{reason}");
        assert_eq!(snapshot(&system, "app/w").restarts, 1, "{reason}");
        system.shutdown().await.unwrap();
    });
}

#[test]
fn a_panic_in_a_handler_is_told_to_its_caller() {
    restarts_for("panicked: crash", async |_, worker, _, _| {
        let error = worker.crash().await.unwrap_err();
        assert_eq!(error.to_string(), "app/w: the handler panicked; the outcome is unknown");
        assert!(!error.never_ran());
    });
}

#[test]
fn a_panic_after_an_await_is_told_to_its_caller() {
    restarts_for("panicked: late crash", async |_, worker, _, _| {
        assert_eq!(worker.crash_after(ms(5)).await.unwrap_err().kind, CallErrorKind::Panicked);
    });
}

#[test]
fn a_panic_in_a_timer_restarts() {
    restarts_for("panicked: tick", async |_, worker, _, _| {
        worker.with(|_, cx| drop(cx.after(ms(5), async |_, _| panic!("tick")))).await;
    });
}

#[test]
fn a_panic_in_a_stream_restarts() {
    restarts_for("panicked: item", async |_, worker, _, _| {
        let items = futures_util::stream::repeat_with(|| panic!("item"));
        worker.with(|_, cx| drop(cx.stream(items, async |_, _: Option<()>, _| {}))).await;
    });
}

#[test]
fn a_panic_in_background_work_interrupts_the_handler_that_is_waiting() {
    restarts_for("panicked: job", async |_, worker, _, _| {
        let job = async {
            sleep(ms(5)).await;
            panic!("job")
        };
        worker.with(|_, cx| drop(cx.spawn(job, async |_, (), _| {}))).await;
        assert_eq!(worker.hang().await.unwrap_err().kind, CallErrorKind::Unanswered);
    });
}

#[test]
fn a_panic_or_failure_in_any_queue_or_stop_hook_restarts() {
    for hook in ["batch_started", "batch_limit", "emptied", "idle", "stopping", "stopped"] {
        let panicked = (Fault::Panic, format!("panicked: w {hook} broke"));
        for (fault, reason) in [panicked, (Fault::Fail, format!("w {hook} failed"))] {
            restarts_for(&reason, async |_, worker, journal, kit| {
                journal.arm(&format!("w {hook}"), fault);
                worker.tell_all([1, 2].map(WorkerMessage::note)).await.unwrap();
                kit.advance(secs(2)).await;
                assert_eq!(journal.notes(), [1, 2], "no message is lost to {hook}");
                if hook.starts_with("stop") {
                    worker.quit().await.unwrap();
                }
            });
        }
    }
}

#[test]
fn a_panic_in_an_action_restarts_and_one_in_a_report_is_only_an_error() {
    restarts_for("panicked: w reset broke", async |system, _, journal, _| {
        journal.arm("w report", Fault::Panic);
        let error = system.inspect().report("app/w").await.unwrap_err();
        assert_eq!(error.to_string(), "app/w: its report panicked: w report broke");
        journal.arm("w reset", Fault::Panic);
        let error = system.inspect().act("app/w", "reset").await.unwrap_err();
        assert_eq!(error.to_string(), "app/w: the actor did not answer");
    });
}

#[test]
fn a_panic_in_a_destructor_makes_an_orderly_stop_a_failure() {
    restarts_for("panicked: w dropped broke", async |_, worker, journal, _| {
        journal.arm("w dropped", Fault::Panic);
        worker.quit().await.unwrap();
    });
}

#[test]
fn panics_in_a_handler_and_then_the_destructor_do_not_abort() {
    restarts_for("panicked: crash", async |_, worker, journal, _| {
        journal.arm("w dropped", Fault::Panic);
        worker.crash().await.unwrap_err();
    });
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_restarts() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("payload");
        }
    }

    restarts_for("panicked: a value that is not text", async |_, worker, _, _| {
        worker.script(Box::new(|_, _| std::panic::panic_any(Bomb))).await.unwrap_err();
    });
}

#[test]
fn a_restart_that_fails_in_the_factory_or_started_is_tried_again() {
    for point in ["w factory", "w started"] {
        for (fault, reason) in [
            (Fault::Panic, format!("panicked: {point} broke")),
            (Fault::Fail, format!("{point} failed")),
            (Fault::Hang, "did not start within 2s".into()),
        ] {
            run(async |_| {
                let (system, worker, journal) = solo(|child| child.start_within(secs(2))).await;
                journal.arm(point, fault);
                worker.fail().await.unwrap();
                assert_eq!(worker.add(1).await, Ok(1));
                let seen = snapshot(&system, "app/w");
                assert_eq!((seen.restarts, seen.last_failure.unwrap().to_string()), (2, reason));
            });
        }
    }
}

#[test]
fn a_failure_runs_no_stop_hook() {
    run(async |kit| {
        let (_system, worker, journal) = solo(|child| child).await;
        worker.fail().await.unwrap();
        worker.crash().await.unwrap_err();
        kit.settle().await;
        assert_eq!(journal.take(&["stopping", "stopped", "dropped"]), ["w dropped", "w dropped"]);
    });
}

#[test]
fn of_100_queued_messages_only_the_one_that_panics_is_lost_while_a_child_calls() {
    run(async |_| {
        let (system, parent, journal) = solo(|child| child).await;
        let child = system.spawner().start("child", journal.worker("child")).await.unwrap();
        journal.arm("w note 3", Fault::Panic);
        let relayed = child.relay(parent.clone(), 101).send().await.unwrap();
        parent.tell_all((1..=100).map(WorkerMessage::note)).try_now().unwrap();
        assert_eq!(relayed.await, Ok(Ok(())));
        let mut expected: Vec<_> = (1..=101).map(|n| format!("w note {n}")).collect();
        expected.insert(3, "app/w interrupted".into());
        assert_eq!(journal.take(&["note", "interrupted", "discarded"]), expected);
        assert_eq!(snapshot(&system, "app/w").unhandled, 1);
    });
}

#[test]
fn a_panic_in_the_unhandled_hook_harms_nothing() {
    run(async |_| {
        let mut app = Supervisor::new("app");
        let worker = app.child("w", Journal::default().worker("w"));
        let options = callboard::SystemOptions::default().on_unhandled(|_| panic!("hook"));
        let system = app.start_with(options).await.unwrap();
        worker.tell().crash().await.unwrap();
        assert_eq!(worker.add(1).await, Ok(1));
        system.shutdown().await.unwrap();
    });
}
