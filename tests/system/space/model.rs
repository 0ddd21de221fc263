//! Concurrent takers at random, against a count of what each entry went through.

use std::collections::HashSet;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::*;

#[test]
fn among_concurrent_takers_no_entry_is_lost_or_completed_twice_and_groups_keep_their_order() {
    for seed in 0..2 {
        on_each_engine(async |Site { space, .. }| {
            const COUNT: u32 = 150;
            let space = &space.terms(Terms {
                first_wait: secs(1),
                longest_wait: secs(4),
                attempts: 1000,
                ..BRISK
            });
            let (completed, held) = (RefCell::new(Vec::new()), RefCell::new(HashSet::new()));
            let writer = async {
                let mut random = fastrand::Rng::with_seed(seed);
                for id in 0..COUNT {
                    let entry = Task {
                        group: random.bool().then_some(random.char('a'..'d')),
                        priority: random.i32(0..5),
                        ..task(id)
                    };
                    space
                        .apply([Write::new(&entry).delay(ms(random.u64(..2) * random.u64(..3000)))])
                        .await
                        .unwrap();
                    sleep(ms(random.u64(..200))).await;
                }
            };
            let taker = async |n: u64| {
                let mut random = fastrand::Rng::with_seed(seed * 100 + n);
                let template = if n.is_multiple_of(2) {
                    Task::any()
                } else {
                    Task::any().highest_first("priority")
                };
                while let Some(lease) = space
                    .take_within(template.clone().limit(random.usize(1..4)), secs(60))
                    .await
                    .unwrap()
                {
                    // Until its lease runs out, nobody else has the entry or another of its group.
                    let claims: Vec<_> = lease
                        .iter()
                        .map(|task| task.group.map_or(task.id, |group| 1000 + group as u32))
                        .collect();
                    assert!(
                        claims.iter().all(|claim| held.borrow_mut().insert(*claim)),
                        "seed {seed}"
                    );
                    sleep(ms(random.u64(..2000))).await;
                    claims.iter().for_each(|claim| _ = held.borrow_mut().remove(claim));
                    let results: Vec<_> = lease
                        .iter()
                        .map(|task| Write::new(&Part { id: task.id, task: task.id }))
                        .collect();
                    match random.u8(..8) {
                        0 => drop(lease),
                        1 => lease.fail("no").await.unwrap(),
                        2 => lease.release().await.unwrap(),
                        3 => {
                            sleep(secs(10)).await;
                            assert_eq!(
                                lease.complete_with(results).await,
                                Err(SpaceError::LeaseLost)
                            );
                        }
                        _ => {
                            completed.borrow_mut().extend(lease.iter().cloned());
                            lease.complete_with(results).await.unwrap();
                        }
                    }
                }
            };
            tokio::join!(writer, join_all((0..6).map(taker)));

            let completed = completed.into_inner();
            for group in 'a'..'d' {
                assert!(
                    completed
                        .iter()
                        .filter(|task| task.group == Some(group))
                        .is_sorted_by_key(|task| task.id),
                    "seed {seed}"
                );
            }
            let mut ids = ids(Some(completed));
            ids.sort_unstable();
            assert!(ids.into_iter().eq(0..COUNT), "seed {seed}");
            let status = space.status().await.unwrap();
            assert_eq!(
                (status.available, space.count(Part::any()).await),
                (COUNT.into(), Ok(COUNT.into()))
            );
        });
    }
}
