//! Alarms and schedules that fire once for the whole cluster.

use std::time::SystemTime;

use callboard::cluster::Tick;

use super::nodes::Member;
use super::*;

/// A node that runs `listener` every so many seconds.
async fn runner(
    site: &Site,
    seconds: u64,
    listener: impl AsyncFn(Job<Tick>) -> Outcome + Clone + Send + 'static,
) -> Member {
    let repeat = Repeat::every(secs(seconds)).unwrap();
    Member::join(site, "node", |node| {
        vec![Schedule::new(&node.space(), "report", repeat).deliver_to(listener)]
    })
    .await
}

fn since(start: SystemTime, times: Vec<SystemTime>) -> Vec<u64> {
    times.into_iter().map(|time| time.duration_since(start).unwrap().as_secs()).collect()
}

#[test]
fn a_schedule_runs_once_for_all_nodes_and_outlives_each() {
    on_each_engine(async |site @ Site { kit, .. }| {
        let ((runs, seen), start, clock) = (Seen::new(), kit.clock().wall(), kit.clock().clone());
        let listener = async move |tick: Job<Tick>| {
            assert!(clock.wall() >= tick.due);
            seen.add(tick.due)
        };
        let first = runner(site, 10, listener.clone()).await;
        let second = runner(site, 10, listener.clone()).await;
        kit.advance(secs(21)).await;
        first.cut(true);
        kit.advance(secs(20)).await;
        assert_eq!(since(start, runs.take()), [10, 20, 30, 40]);

        second.system.shutdown().await.unwrap();
        kit.advance(secs(30)).await;
        let _third = runner(site, 10, listener).await;
        kit.advance(secs(8)).await;
        assert_eq!(since(start, runs.take()), [50, 80], "the overdue run, and then the next");
    });
}

#[test]
fn a_run_that_fails_is_repeated_and_one_that_is_rejected_does_not_end_the_schedule() {
    on_each_engine(async |site @ Site { kit, .. }| {
        let ((runs, seen), start) = (Seen::new(), kit.clock().wall());
        let _node = runner(site, 10, async move |tick: Job<Tick>| {
            seen.add(tick.due);
            match tick.run().attempt() {
                1 => Outcome::Retry("not yet".into()),
                _ => Outcome::Reject("no".into()),
            }
        })
        .await;
        kit.advance(secs(23)).await;
        assert_eq!(since(start, runs.take()), [10, 10, 20, 20]);
    });
}

#[test]
fn a_changed_schedule_starts_afresh() {
    on_each_engine(async |site @ Site { kit, .. }| {
        let ((runs, seen), start) = (Seen::new(), kit.clock().wall());
        let listener = async move |tick: Job<Tick>| seen.add(tick.due);
        runner(site, 3600, listener.clone()).await.system.shutdown().await.unwrap();
        let _node = runner(site, 10, listener).await;
        kit.advance(secs(15)).await;
        assert_eq!(since(start, runs.take()), [12]);
    });
}

#[test]
fn a_delayed_entry_is_an_alarm_that_fires_on_one_node() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (fired, _) = Seen::new();
        let worker = |node: &mut Node| {
            let (fired, kit) = (fired.clone(), kit.clone());
            let listener = async move |_: Job<Task>| fired.add(kit.elapsed().as_secs());
            vec![Container::new(&node.space(), Task::any()).deliver_to(listener)]
        };
        space.apply([Write::new(&task(1)).delay(secs(9))]).await.unwrap();
        let _nodes = [Member::join(site, "a", worker).await, Member::join(site, "b", worker).await];
        kit.advance(secs(10)).await;
        assert_eq!(fired.take(), [9]);
    });
}

#[test]
fn a_schedule_starts_in_a_full_space_and_runs_once_there_is_room() {
    with_capacity(64 << 10, async |site @ Site { space, kit, .. }| {
        for id in 0..10_000 {
            if space.try_apply([Write::new(&Part { id, task: 0 })]).await.is_err() {
                break;
            }
        }
        let (runs, seen) = Seen::new();
        let _node = runner(site, 10, async move |_: Job<Tick>| seen.add(())).await;
        kit.advance(secs(30)).await;
        assert_eq!(runs.take().len(), 0);
        space.clear(Part::any()).await.unwrap();
        kit.advance(secs(15)).await;
        assert_eq!(runs.take().len(), 1);
    });
}

#[test]
fn a_move_leaves_the_target_its_own_run_of_a_schedule() {
    on_each_engine(async |site @ Site { space, .. }| {
        let source = site.system.spawner().start("source", Space::in_memory()).await.unwrap();
        for (space, name, seconds) in
            [(&source, "both", 100), (&source, "old", 200), (space, "both", 300)]
        {
            let schedule = Schedule::new(space, name, Repeat::every(secs(seconds)).unwrap());
            site.run(schedule.deliver_to(async |_: Job<Tick>| Outcome::Done)).await;
        }
        source.write(&task(1)).await.unwrap();
        source.move_to(space).await.unwrap();
        let ticks = space.read(Tick::any().lowest_first("due").limit(9)).await.unwrap().unwrap();
        assert!(ticks.iter().map(|tick| &tick.schedule).eq(["old", "both"]));
        assert_eq!(site.matching(Task::any()).await, [1]);
    });
}
