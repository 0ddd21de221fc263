//! The test kit.

use std::time::SystemTime;

use callboard::testkit::Probe;

use super::support::*;

const DAY: std::time::Duration = secs(24 * 60 * 60);

#[test]
fn every_placement_runs_on_the_tests_thread() {
    for placement in [Placement::Shared, Placement::Spread, Placement::Own] {
        run(async |_| {
            let (_system, worker, _) = solo(|child| child.placement(placement)).await;
            let thread = worker.with(|_, _| std::thread::current().id()).await;
            assert_eq!(thread, std::thread::current().id());
        });
    }
}

#[test]
fn the_wall_clock_steps_without_moving_timers_or_backoff() {
    run(async |kit| {
        let (system, worker, _) = solo(|child| child.restarts(restarts_after(9, secs(5)))).await;
        let today = system.clock().wall();
        for wall in [today + DAY, today - DAY, SystemTime::UNIX_EPOCH, today] {
            let before = kit.elapsed();
            worker.fail().await.unwrap();
            kit.settle().await;
            kit.set_wall(wall);
            worker.nap(secs(1)).await.unwrap();
            assert_eq!(kit.elapsed() - before, secs(6));
            assert_eq!(worker.with(|_, cx| cx.clock().wall()).await, wall + secs(6));
        }
    });
}

#[test]
fn settling_runs_a_long_chain_to_its_end_in_no_time() {
    run(async |kit| {
        let (system, _, journal) = solo(|child| child).await;
        let spawn = |n: u32| system.spawner().spawn(&n.to_string(), journal.worker("d")).unwrap();
        let workers: Vec<_> = (0..2000).map(spawn).collect();
        workers.iter().for_each(|worker| worker.tell().note(1).try_now().unwrap());
        kit.settle().await;
        assert_eq!((journal.notes().len(), kit.elapsed()), (2000, secs(0)));
        drop(workers);
        kit.settle().await;
        assert_eq!(system.inspect().snapshot().children.len(), 1);
    });
}

#[test]
fn a_probe_stands_in_for_a_service() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        let mut probe = Probe::<WorkerHandle>::new();
        let relayed = worker.relay(probe.handle(), 7).send().await.unwrap();
        let WorkerMessage::Note { n: 7, reply } = probe.next().await else { panic!("not note 7") };
        reply.send(());
        assert_eq!(relayed.await, Ok(Ok(())));
        assert!(probe.try_next().is_none());
    });
}

#[test]
#[should_panic = "the probe received no message"]
fn a_probe_that_gets_nothing_fails_the_test_instead_of_hanging() {
    run(async |_| {
        let (_system, worker, _) = solo(|child| child).await;
        worker.tell().hang().await.unwrap();
        Probe::<Handle<u32>>::new().next().await;
    });
}

#[test]
fn the_thread_is_back_on_the_real_clock_afterwards() {
    run(async |_| drop(solo(|child| child).await));
    let (_system, worker, _) = solo(|child| child).blocking();
    let thread = worker.with(|_, _| std::thread::current().id()).blocking();
    assert_ne!(thread, std::thread::current().id());
}
