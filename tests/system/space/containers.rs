//! Containers and their consumers.

use std::future::pending;

use callboard::space::Run;
use tokio::time::sleep;

use super::*;

#[test]
fn a_dynamic_template_receives_by_each_turn_s_routing_and_only_once_started() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        space
            .write_all((1..=5).rev().map(|id| Task { route: Some(id.to_string()), ..task(id) }))
            .await
            .unwrap();
        let ((seen, listener), mut routes) = (Seen::new(), [1, 2, 9, 3, 4].into_iter());
        let container = Container::dynamic(space, move || {
            Task::any().eq("route", routes.next().unwrap_or(0).to_string())
        });
        let container = site
            .run(
                container
                    .auto_start(false)
                    .deliver_to(async move |job: Job<Task>| listener.add(job.id)),
            )
            .await;
        kit.advance(secs(60)).await;
        assert!(seen.take().is_empty());
        container.start().await.unwrap();
        kit.advance(secs(60)).await;
        assert_eq!((seen.take(), site.matching(Task::any()).await), (vec![1, 2, 3, 4], vec![5]));
    });
}

#[test]
fn batches_are_as_full_as_they_can_be() {
    on_each_engine(async |site @ Site { space, .. }| {
        space.write_all((0..120).map(task)).await.unwrap();
        let (seen, listener) = Seen::new();
        let container = Container::new(space, Task::any().limit(50));
        let container = site
            .run(container.deliver_to(async move |job: Job<Vec<Task>>| listener.add(job.len())))
            .await;
        assert_eq!(
            (seen.take(), container.status().await.unwrap().completed),
            (vec![50, 50, 20], 120)
        );
    });
}

#[test]
fn a_listener_that_fails_once_is_called_twice_and_only_the_second_run_s_results_are_written() {
    on_each_engine(async |site @ Site { space, .. }| {
        let (seen, hook) = Seen::new();
        let (success, error) = (hook.clone(), hook);
        let container = Container::new(space, Task::any().eq("stage", Stage::New))
            .on_success(move |run: &Run| {
                drop(success.add(format!("{} done at {}", run.ids()[0], run.attempt())))
            })
            .on_error(move |run: &Run, why| {
                drop(error.add(format!("{} {why} at {}", run.ids()[0], run.attempt())))
            });
        let container = site
            .run(container.deliver_to(async |mut job: Job<Task>| {
                (job.stage, job.priority) = (Stage::Done, job.run().attempt() as i32);
                job.write(&*job);
                if job.priority == 1 { Outcome::Retry("failed".into()) } else { Outcome::Done }
            }))
            .await;
        space.write(&task(7)).await.unwrap();
        assert_eq!(
            space
                .read_within(Task::any().eq("stage", Stage::Done), secs(9))
                .await
                .unwrap()
                .unwrap()
                .priority,
            2
        );
        let status = container.status().await.unwrap();
        assert_eq!(seen.take(), ["7 failed at 1", "7 done at 2"]);
        assert_eq!(
            (status.received, status.completed, status.failed, status.last_error),
            (2, 1, 1, None)
        );
    });
}

#[test]
fn an_entry_that_kills_every_worker_ends_as_a_dead_letter_without_the_rest_of_its_batch() {
    on_each_engine(async |site @ Site { space, .. }| {
        space.write_all((0..5).map(task)).await.unwrap();
        let (seen, listener) = Seen::new();
        site.run(Container::new(space, Task::any().limit(9)).deliver_to(
            async move |job: Job<Vec<Task>>| {
                assert!(job.iter().all(|task| task.id != 2), "a bug");
                listener.add(job[0].id)
            },
        ))
        .await;
        let dead = space.dead_letters(Task::any(), 9).await.unwrap();
        assert_eq!(
            (seen.take(), dead.len(), &*dead[0].reason),
            (vec![0, 1, 3, 4], 1, "the listener panicked: a bug")
        );
    });
}

struct Slow;

#[service]
impl Slow {
    pub async fn work(&self) {
        sleep(secs(100)).await;
    }
}

#[test]
fn a_job_that_lasts_ten_leases_in_a_slow_service_runs_once_and_a_hung_one_ends_at_the_run_limit() {
    on_each_engine(async |site @ Site { space, kit, system, .. }| {
        let (slow, (seen, listener)) =
            (system.spawner().start("slow", || Slow).await.unwrap(), Seen::new());
        space.write_all([task(1), task(2)]).await.unwrap();
        let container = Container::new(space, Task::any()).consumers(3, 3).run_limit(secs(150));
        let container = site
            .run(container.deliver_to(async move |job: Job<Task>| {
                listener.add(job.id);
                if job.id == 2 {
                    pending().await
                } else {
                    slow.work()
                        .await
                        .map_or_else(|error| Outcome::Retry(error.to_string()), |()| Outcome::Done)
                }
            }))
            .await;
        kit.advance(secs(149)).await;
        assert_eq!((seen.take(), container.status().await.unwrap().completed), (vec![1, 2], 1));
        kit.advance(secs(1)).await;
        assert_eq!(seen.take(), [2]);
        assert!(
            container.status().await.unwrap().last_error.unwrap().contains("run limit of 150s")
        );
    });
}

#[test]
fn no_consumer_is_held_during_a_backoff() {
    on_each_engine(async |site @ Site { space, .. }| {
        space.write_all([task(1), task(2)]).await.unwrap();
        let (seen, listener) = Seen::new();
        let container = site
            .run(Container::new(space, Task::any()).deliver_to(async move |job: Job<Task>| {
                listener.add(job.id);
                Outcome::RetryAfter(secs(60), "later".into())
            }))
            .await;
        assert_eq!((seen.take(), container.status().await.unwrap().busy), (vec![1, 2], 0));
    });
}

#[test]
fn consumers_grow_with_the_work_and_shrink_without_it() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let container = Container::new(space, Task::any()).consumers(2, 5);
        let container = site
            .run(container.deliver_to(async |_: Job<Task>| {
                sleep(secs(1)).await;
                Outcome::Done
            }))
            .await;
        let figures = async || {
            container.status().await.map(|status| (status.consumers, status.completed)).unwrap()
        };
        assert_eq!(figures().await, (2, 0));
        space.write_all((0..20).map(task)).await.unwrap();
        kit.advance(secs(4)).await;
        assert_eq!(figures().await, (5, 20));
        kit.advance(secs(60)).await;
        assert_eq!(figures().await, (2, 20));
    });
}

#[test]
fn a_stop_interrupts_a_wait_and_lets_work_in_hand_finish() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let container = site
            .run(Container::new(space, Task::any()).consumers(2, 2).deliver_to(
                async |_: Job<Task>| {
                    sleep(secs(3)).await;
                    Outcome::Done
                },
            ))
            .await;
        space.write(&task(1)).await.unwrap();
        kit.settle().await;
        container.stop().await.unwrap();
        assert_eq!((kit.elapsed(), space.status().await.unwrap().bytes), (secs(3), 0));

        space.write_all((2..5).map(task)).await.unwrap();
        kit.advance(secs(60)).await;
        container.start().await.unwrap();
        kit.advance(secs(1)).await;
        site.system.spawner().stop("container 0").await.unwrap();
        assert_eq!((kit.elapsed(), site.matching(Task::any()).await), (secs(66), vec![4]));
    });
}

#[test]
fn a_reading_container_leaves_the_entry_and_is_called_once_for_each_change() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (seen, listener) = Seen::new();
        let container = Container::new(space, Task::any().highest_first("priority")).reading();
        site.run(container.deliver_to(async move |job: Job<Task>| listener.add(job.id))).await;
        for id in [1, 2] {
            space.write(&Task { priority: id as i32, ..task(id) }).await.unwrap();
            space.write(&Part { id, task: id }).await.unwrap();
            kit.advance(secs(600)).await;
        }
        assert_eq!((seen.take(), space.count(Task::any()).await), (vec![1, 2], Ok(2)));
    });
}

#[test]
fn a_bad_setting_is_refused_at_start() {
    on_each_engine(async |Site { space, system, .. }| {
        let usual = || Container::new(space, Task::any());
        for (container, cause) in [
            (Container::new(space, Task::any().eq("colour", 1)), r#""colour" is not one"#),
            (
                Container::new(&space.terms(Terms { attempts: 0, ..BRISK }), Task::any()),
                "attempts must be at least 1",
            ),
            (usual().consumers(3, 2), "got 3 and 2"),
            (usual().run_limit(ms(0)), "run limit"),
        ] {
            let started = system
                .spawner()
                .start("bad", container.deliver_to(async |_: Job<Task>| Outcome::Done))
                .await;
            assert!(
                started.as_ref().is_err_and(|error| error.to_string().contains(cause)),
                "{started:?}"
            );
        }
    });
}

#[test]
fn results_that_find_the_space_full_wait_for_room_and_use_no_attempt() {
    with_capacity(5000, async |site @ Site { space, kit, .. }| {
        space.write_all((0..4).map(task)).await.unwrap();
        let (seen, listener) = Seen::new();
        let fan_out = async move |job: Job<Task>| {
            (0..10).for_each(|n| job.write(&Part { id: job.id * 10 + n, task: job.id }));
            listener.add(job.id)
        };
        site.run(Container::new(space, Task::any()).deliver_to(fan_out)).await;
        kit.advance(secs(300)).await;
        let status = space.status().await.unwrap();
        assert_eq!((status.leased, status.dead), (1, 0));
        for _ in 0..40 {
            let lease = space.take_within(Part::any(), secs(9)).await.unwrap().unwrap();
            lease.complete().await.unwrap();
        }
        assert_eq!(seen.take(), [0, 1, 2, 3]);
    });
}

#[test]
fn a_container_that_would_repeat_itself_is_refused_at_start() {
    on_each_engine(async |Site { space, system, .. }| {
        let empty = Container::new(space, Task::any().exactly(0)).auto_start(false);
        let readers = Container::new(space, Task::any().limit(9)).reading().consumers(1, 4);
        for (container, cause) in [(empty, "at least one entry"), (readers, "one consumer")] {
            let container = container.deliver_to(async |_: Job<Vec<Task>>| Outcome::Done);
            let error = system.spawner().start("bad", container).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    });
}

#[test]
fn a_waiting_container_sleeps_through_entries_that_its_template_does_not_match() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (seen, listener) = Seen::new();
        let urgent = Container::new(space, Task::any().gt("priority", 5));
        let urgent =
            site.run(urgent.deliver_to(async move |job: Job<Task>| listener.add(job.id))).await;
        let turns = urgent.status().await.unwrap().turns;
        for id in 0..20 {
            space.write(&task(id)).await.unwrap();
            space.take(Task::any()).await.unwrap().unwrap().complete().await.unwrap();
        }
        assert_eq!(urgent.status().await.unwrap().turns, turns);

        // It wakes when one is written among many, and when one comes to the front of its group.
        let grouped = |id, priority| Task { group: Some('g'), priority, ..task(id) };
        space.write_all([grouped(1, 0), grouped(2, 9)]).await.unwrap();
        space
            .write_all((10..500).map(task).chain([Task { priority: 9, ..task(3) }]))
            .await
            .unwrap();
        kit.settle().await;
        assert_eq!(seen.take(), [3]);
        space.take(Task::any().id(1)).await.unwrap().unwrap().complete().await.unwrap();
        kit.settle().await;
        assert_eq!(seen.take(), [2]);
    });
}
