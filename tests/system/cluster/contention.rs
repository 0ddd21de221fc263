//! Several clients of one engine that race each other.

use std::collections::HashMap;

use callboard::space::{SpaceError, Write};
use futures_util::future::join_all;

use super::*;

on_both_engines!(
    racing_takers_complete_each_entry_once_and_each_group_in_order,
    of_racing_writers_of_one_id_one_wins,
    one_bad_write_among_many_fails_alone,
);

#[derive(Entry, Serialize, Deserialize)]
struct Step {
    #[entry(id)]
    id: u32,
    #[entry(group)]
    group: Option<u32>,
    #[entry(index)]
    priority: u8,
}

async fn clients(hub: &Hub) -> (Vec<System>, Vec<SpaceHandle>) {
    let url = hub.url();
    join_all((0..3).map(|_| open(&url))).await.into_iter().unzip()
}

async fn racing_takers_complete_each_entry_once_and_each_group_in_order(hub: Hub) {
    const EACH: u32 = 400;
    let (_systems, spaces) = clients(&hub).await;
    // Each writer has groups of its own, so that their order is known.
    let writers = spaces.iter().zip(0..).map(async |(space, writer): (_, u32)| {
        let step = |n: u32| Step {
            id: writer * EACH + n,
            group: n.is_multiple_of(2).then_some(writer * 10 + n % 8),
            priority: fastrand::u8(..4),
        };
        for first in (0..EACH).step_by(5) {
            space.write_all((first..first + 5).map(step)).await.unwrap();
        }
    });
    let (begun, count) = (std::sync::Mutex::new(Vec::new()), tokio::sync::watch::Sender::new(0));
    let takers = spaces.iter().cycle().zip(0..9).map(async |(space, n): (_, usize)| {
        let template = Step::any().highest_first("priority").limit(1 + n % 2 * 6);
        while let Some(steps) = space.take_within(template.clone(), LONG).await.unwrap() {
            if fastrand::u8(..8) == 0 {
                steps.release().await.unwrap();
                continue;
            }
            begun.lock().unwrap().extend(steps.iter().map(|step| (step.group, step.id)));
            let results = Vec::from_iter(steps.iter().map(|step| Write::new(&done(step.id, ""))));
            let steps = steps.complete_with(results).await.unwrap();
            count.send_modify(|count| *count += steps.len() as u32);
        }
    });
    let mut counted = count.subscribe();
    tokio::select! {
        _ = async { tokio::join!(join_all(writers), counted.wait_for(|count| *count >= 3 * EACH)) } => {}
        _ = join_all(takers) => panic!("entries are stuck"),
    }

    let (mut begun, mut latest) = (begun.into_inner().unwrap(), HashMap::new());
    for (group, id) in begun.iter().filter(|(group, _)| group.is_some()) {
        assert!(latest.insert(group, *id) < Some(*id), "{id} was overtaken");
    }
    begun.sort_unstable_by_key(|(_, id)| *id);
    assert!(begun.into_iter().map(|(_, id)| id).eq(0..3 * EACH));
    let status = spaces[0].status().await.unwrap();
    assert_eq!((status.available, status.leased), (3 * u64::from(EACH), 0));
}

async fn of_racing_writers_of_one_id_one_wins(hub: Hub) {
    let (_systems, spaces) = clients(&hub).await;
    for id in 0..30 {
        let outcomes = join_all(spaces.iter().map(|space| space.write(&task(id)))).await;
        let refused =
            outcomes.iter().filter(|outcome| matches!(outcome, Err(SpaceError::Exists(_))));
        assert!(outcomes.contains(&Ok(())) && refused.count() == 2, "{outcomes:?}");
        let upserts = spaces.iter().map(|space| space.apply([Write::upsert(&task(100 + id))]));
        assert_eq!(join_all(upserts).await, [Ok(()), Ok(()), Ok(())]);
    }
    assert_eq!(spaces[0].status().await.unwrap().available, 60);
}

async fn one_bad_write_among_many_fails_alone(hub: Hub) {
    let (_system, space) = open(&hub.url()).await;
    space.write(&task(77)).await.unwrap();
    let outcomes = join_all((0..200).chain([5]).map(|id| space.write(&task(id)))).await;
    let failed = outcomes.iter().enumerate().filter(|(_, outcome)| outcome.is_err());
    assert_eq!(Vec::from_iter(failed.map(|(place, _)| place)), [77, 200]);
    assert_eq!(space.count(Task::any()).await, Ok(200));
}
