//! Triggers, and the order across partitions.

use callboard::BoxError;
use callboard::space::{Triggered, Turn, partition_of};
use tokio::time::sleep;

use super::*;

fn in_partition(partition: u16, priority: i32) -> Task {
    let route = (0..).map(|n: u32| n.to_string()).find(|route| partition_of(route, 2) == partition);
    Task { route, priority, ..task(priority as u32) }
}

#[test]
fn a_trigger_that_gives_nothing_causes_no_receive_and_does_not_spin() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        space.write(&task(1)).await.unwrap();
        kit.settle().await;
        let container =
            Container::new(space, Task::any()).trigger(async |turn: Turn<Template<Task>>| {
                Ok::<_, BoxError>(
                    (turn.cluster.count(Part::any()).await? > 0).then_some(turn.template),
                )
            });
        let container = site.run(container.deliver_to(async |_: Job<Task>| Outcome::Done)).await;
        kit.advance(secs(95)).await;
        let status = container.status().await.unwrap();
        assert_eq!((status.received, status.turns), (0, 10));
        space.write(&Part { id: 1, task: 1 }).await.unwrap();
        kit.settle().await;
        assert_eq!(container.status().await.unwrap().completed, 1);
    });
}

#[test]
fn the_flag_says_whether_to_receive_by_the_trigger_s_template_or_the_container_s() {
    for (flag, left) in [(true, [1, 3]), (false, [2, 3])] {
        on_each_engine(async |site @ Site { space, .. }| {
            space.write_all([task(1), task(2), task(3)]).await.unwrap();
            let container = Container::new(space, Task::any().id(1)).use_trigger_as_template(flag);
            let container =
                container.trigger(async |_| Ok::<_, BoxError>(Some(Template::of(&task(2)))));
            site.run(container.deliver_to(async |_: Job<Task>| Outcome::Done)).await;
            assert_eq!(site.matching(Task::any()).await, left);
        });
    }
}

#[test]
fn a_trigger_sees_both_views_can_name_its_wait_and_is_backed_off_when_it_fails() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        space.write_all([in_partition(0, 1), in_partition(1, 2)]).await.unwrap();
        kit.settle().await;
        let ((seen, trigger), clock) = (Seen::new(), kit.clone());
        let container = Container::new(&space.partitions([0]), Task::any()).trigger(
            async move |turn: Turn<Template<Task>>| {
                let counts =
                    [turn.local.count(Task::any()).await?, turn.cluster.count(Task::any()).await?];
                trigger.add((clock.elapsed().as_secs(), counts));
                match clock.elapsed().as_secs() {
                    0..6 => Ok(Triggered::WaitFor(secs(3))),
                    _ => Err::<_, BoxError>("no database".into()),
                }
            },
        );
        let container = site.run(container.deliver_to(async |_: Job<Task>| Outcome::Done)).await;
        kit.advance(secs(66)).await;
        let seen = seen.take();
        assert!(seen[..3] == [0, 3, 6].map(|at| (at, [1, 2])) && seen.len() < 15, "{seen:?}");
        assert_eq!(
            container.status().await.unwrap().last_error.unwrap(),
            "the trigger failed: no database"
        );
    });
}

async fn highest_first(site: &Site, partition: u16, seen: &Seen<(u16, i32)>) -> ContainerHandle {
    let container =
        Container::new(&site.space.partitions([partition]), Task::any().highest_first("priority"));
    let seen = seen.clone();
    site.run(container.highest_first().deliver_to(async move |job: Job<Task>| {
        seen.add((partition, job.priority));
        // Two that finished in the same instant could each find the other still busy.
        sleep(secs(1) + ms(10) * partition.into()).await;
        Outcome::Done
    }))
    .await
}

#[test]
fn entries_start_in_priority_order_across_partitions_each_in_its_own() {
    for first in [0, 1] {
        on_each_engine(async |site @ Site { space, kit, .. }| {
            let (seen, _) = Seen::new();
            let containers = [
                highest_first(site, first, &seen).await,
                highest_first(site, 1 - first, &seen).await,
            ];
            space
                .write_all(
                    [(0, 2), (0, 4), (1, 1), (1, 3)]
                        .map(|(partition, priority)| in_partition(partition, priority)),
                )
                .await
                .unwrap();
            kit.advance(secs(3)).await;
            assert_eq!(seen.take(), [(0, 4), (1, 3), (0, 2), (1, 1)]);
            space.write_all([in_partition(0, 5), in_partition(1, 6)]).await.unwrap();
            kit.advance(secs(3)).await;
            assert_eq!(seen.take(), [(1, 6), (0, 5)]);
            for container in containers {
                assert!(container.status().await.unwrap().turns < 18);
            }
        });
    }
}

#[test]
fn a_partition_whose_container_is_busy_or_stopped_holds_up_no_other() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let (seen, _) = Seen::new();
        let (high, _low) =
            (highest_first(site, 0, &seen).await, highest_first(site, 1, &seen).await);
        space
            .write_all([in_partition(0, 9), in_partition(0, 8), in_partition(1, 1)])
            .await
            .unwrap();
        kit.settle().await;
        assert_eq!(seen.take(), [(0, 9), (1, 1)]);
        kit.advance(secs(3)).await;
        high.stop().await.unwrap();
        space.write_all([in_partition(0, 7), in_partition(1, 2)]).await.unwrap();
        kit.settle().await;
        assert_eq!(seen.take(), [(0, 8), (1, 2)]);
    });
}
