//! Snapshots, lookup, monitors, reports and actions.

use callboard::{Health, InspectError, Status, Value};
use futures_util::StreamExt;

use super::support::*;

#[test]
fn a_snapshot_lists_the_tree_in_start_order() {
    run(async |_| {
        let journal = Journal::default();
        let mut inner = Supervisor::subtree();
        let _ = ["z", "y"].map(|name| inner.child(name, journal.worker(name)));
        let mut app = Supervisor::new("app");
        app.child("inner", inner);
        app.child("b", journal.worker("b"));
        let system = app.start().await.unwrap();
        let _a = system.spawner().start("a", journal.worker("a")).await.unwrap();
        let inspect = system.inspect();
        let paths: Vec<_> = inspect.snapshot().iter().map(|seen| seen.path.to_string()).collect();
        assert_eq!(paths, ["app", "app/inner", "app/inner/z", "app/inner/y", "app/b", "app/a"]);
        system.shutdown().await.unwrap();
        assert!(inspect.snapshot().iter().all(|seen| seen.status == Status::Stopped));
    });
}

#[test]
fn the_figures_of_a_stuck_actor_can_be_read() {
    run(async |kit| {
        let (system, worker, _) = solo(|child| child).await;
        worker.crash().await.unwrap_err();
        worker.with(|_, cx| cx.set_health(Health::Degraded("slow".into()))).await;
        worker.tell_all((0..4).map(|_| WorkerMessage::hang())).await.unwrap();
        kit.settle().await;
        let seen = snapshot(&system, "app/w");
        assert_eq!((seen.depth, seen.handled, seen.unhandled, seen.restarts), (3, 3, 1, 1));
        assert_eq!(seen.health, Health::Degraded("slow".into()));
        assert_eq!(seen.last_failure.unwrap().to_string(), "panicked: crash");
        assert!(matches!(system.inspect().report("app/w").await, Err(InspectError::NoAnswer(_))));
    });
}

#[test]
fn health_belongs_to_one_incarnation() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child).await;
        worker.with(|_, cx| cx.set_health(Health::Failing("no disk".into()))).await;
        worker.fail().await.unwrap();
        worker.add(0).await.unwrap();
        assert_eq!(snapshot(&system, "app/w").health, Health::Good);
    });
}

#[test]
fn lookup_needs_the_exact_path_the_right_protocol_and_an_open_mailbox() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child).await;
        let inspect = system.inspect();
        worker.add(4).await.unwrap();
        assert_eq!(inspect.find::<WorkerHandle>("app/w").unwrap().add(0).await, Ok(4));
        for path in ["", "/", "app", "w", "app/", "app/x", "app/w/", "app/w/w", "/app/w", "x/w"] {
            assert!(inspect.find::<WorkerHandle>(path).is_none(), "{path:?}");
        }
        assert!(inspect.find::<Handle<u32>>("app/w").is_none());
        worker.close();
        assert!(inspect.find::<WorkerHandle>("app/w").is_none());
    });
}

#[test]
fn a_monitor_sees_each_exit_and_a_late_one_sees_the_last() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child).await;
        let monitor = worker.monitor();
        worker.crash().await.unwrap_err();
        worker.quit().await.unwrap();
        worker.add(0).await.unwrap();
        system.shutdown().await.unwrap();
        let exits: Vec<_> = monitor.map(|e| format!("{} {}", e.number, e.reason)).collect().await;
        assert_eq!(exits, ["1 panicked: crash", "2 stopped by itself", "3 was stopped"]);
        assert_eq!(worker.monitor().map(|exit| exit.number).collect::<Vec<_>>().await, [3]);
    });
}

#[test]
fn a_monitor_made_between_the_last_exit_and_the_end_still_learns_of_it() {
    run(async |kit| {
        let (system, worker, _) = solo(|child| child.restarts(restarts_after(1, secs(60)))).await;
        worker.fail().await.unwrap();
        kit.settle().await;
        let monitor = worker.monitor();
        system.shutdown().await.unwrap();
        assert_eq!(monitor.ended().await.unwrap().reason.to_string(), "failed on purpose");
    });
}

#[test]
fn a_monitor_that_falls_behind_keeps_the_latest_exits() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child.restarts(Restarts::forever())).await;
        let mut monitor = worker.monitor();
        for _ in 0..100 {
            worker.fail().no_timeout().await.unwrap();
        }
        assert_eq!(monitor.next_exit().await.unwrap().number, 37);
    });
}

#[test]
fn a_report_passes_a_full_mailbox() {
    run(async |kit| {
        let (system, worker, _) = solo(|child| child.capacity(10)).await;
        worker.add(3).await.unwrap();
        worker.tell_all((0..11).map(|_| WorkerMessage::nap(secs(1)))).await.unwrap();
        let report = system.inspect().report("app/w").await.unwrap();
        assert_eq!(report.get("total"), Some(&Value::Count(3)));
        assert_eq!(kit.elapsed(), secs(1));
    });
}

#[test]
fn only_an_offered_action_runs_and_its_error_is_passed_on() {
    run(async |_| {
        let (system, worker, journal) = solo(|child| child).await;
        let inspect = system.inspect();
        let act = async |path, action| inspect.act(path, action).await.map_err(|e| e.to_string());
        worker.add(3).await.unwrap();
        journal.arm("w reset", Fault::Fail);
        assert_eq!(act("app/w", "reset").await.unwrap_err(), "app/w: w reset failed");
        assert_eq!(act("app/w", "wipe").await.unwrap_err(), "app/w: there is no action \"wipe\"");
        assert_eq!(act("app/x", "reset").await.unwrap_err(), "app/x: there is no such actor");
        assert_eq!(worker.add(0).await, Ok(3));
        act("app/w", "reset").await.unwrap();
        assert_eq!(worker.add(0).await, Ok(0));
    });
}
