//! How often and how soon a child is restarted.

use callboard::Status;

use super::support::*;

fn doubling(first: u64, cap: u64) -> Backoff {
    Backoff::new(secs(first), secs(cap)).jitter(0.0)
}

#[test]
fn waits_grow_to_the_cap_and_do_not_keep_the_limit_from_tripping() {
    run(async |kit| {
        let restarts = Restarts::up_to(4, secs(1)).backoff(doubling(1, 5));
        let (system, worker, _) = solo(|child| child.restarts(restarts)).await;
        let mut failed_at = Vec::new();
        while worker.fail().await.is_ok() {
            failed_at.push(kit.elapsed().as_secs());
        }
        assert_eq!(failed_at, [0, 1, 3, 7, 12]);
        assert_eq!(system.failure().await.to_string(), "app/w: failed on purpose");
    });
}

#[test]
fn the_default_allows_ten_restarts() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child).await;
        while worker.fail().await.is_ok() {}
        assert_eq!(snapshot(&system, "app/w").restarts, 10);
    });
}

#[test]
fn failures_further_apart_than_the_window_never_add_up() {
    run(async |kit| {
        let restarts = Restarts::up_to(1, secs(10)).backoff(doubling(1, 60));
        let (_system, worker, _) = solo(|child| child.restarts(restarts)).await;
        for _ in 0..20 {
            worker.fail().await.unwrap();
            worker.nap(secs(10)).await.unwrap();
        }
        assert_eq!(kit.elapsed(), secs(20 * 11));
    });
}

#[test]
fn restarting_for_ever_outlasts_a_day_of_failures_and_then_forgets_them() {
    run(async |kit| {
        let restarts = Restarts::forever().backoff(doubling(1, 60));
        let (system, worker, journal) = solo(|child| child.restarts(restarts)).await;
        (0..1500).for_each(|_| journal.arm("w factory", Fault::Fail));
        worker.fail().await.unwrap();
        assert_eq!(worker.add(1).no_timeout().await, Ok(1));
        assert!(kit.elapsed() > secs(24 * 60 * 60));
        assert_eq!(snapshot(&system, "app/w").restarts, 1501);

        kit.advance(secs(10)).await;
        let before = kit.elapsed();
        worker.fail().await.unwrap();
        worker.add(1).await.unwrap();
        assert_eq!(kit.elapsed() - before, secs(1));
    });
}

#[test]
fn each_child_has_its_own_allowance() {
    run(async |kit| {
        let journal = Journal::default();
        let mut app = Supervisor::new("app").restarts(restarts_after(1, ms(1)));
        let [a, b] = ["a", "b"].map(|name| app.child(name, journal.worker(name)));
        let c = app.child("c", journal.worker("c").restarts(restarts_after(3, ms(1))));
        let system = app.start().await.unwrap();
        for worker in [&a, &b, &c, &c, &c] {
            worker.fail().await.unwrap();
        }
        kit.advance(secs(1)).await;
        assert!(system.inspect().snapshot().iter().all(|seen| seen.status == Status::Running));
        b.fail().await.unwrap();
        assert_eq!(&*system.failure().await.path, "app/b");
    });
}

#[test]
fn a_permanent_child_that_keeps_stopping_trips_the_limit_too() {
    run(async |_| {
        let (system, worker, _) = solo(|child| child.restarts(restarts_after(2, ms(1)))).await;
        while worker.quit().await.is_ok() {}
        assert_eq!(system.failure().await.to_string(), "app/w: stopped by itself");
    });
}

#[test]
fn messages_queue_during_backoff_and_do_not_shorten_it() {
    run(async |kit| {
        let (system, worker, journal) =
            solo(|child| child.restarts(restarts_after(1, secs(5)))).await;
        worker.fail().await.unwrap();
        worker.tell().note(1).await.unwrap();
        kit.advance(ms(4999)).await;
        let seen = snapshot(&system, "app/w");
        assert_eq!((seen.status, seen.depth), (Status::Restarting, 1));
        kit.advance(ms(1)).await;
        assert_eq!(journal.notes(), [1]);
    });
}
