//! Leases, attempts, groups and dead letters.

use super::*;

#[test]
fn an_abandoned_take_makes_the_entry_available_again_after_the_backoff() {
    on_each_engine(async |Site { space, kit, .. }| {
        let space = space.terms(Terms { first_wait: secs(100), longest_wait: secs(1000), ..BRISK });
        space.write(&task(1)).await.unwrap();
        for (attempt, waited) in [(1, 0), (2, 100), (3, 200)] {
            let dropped = kit.elapsed();
            let lease = space.take_within(Task::any(), secs(1000)).await.unwrap().unwrap();
            assert!(
                lease.attempt() == attempt
                    && (secs(waited) * 4 / 5..=secs(waited)).contains(&(kit.elapsed() - dropped))
            );
        }
        let dead = space.dead_letters(Task::any(), 9).await.unwrap().remove(0);
        assert_eq!(
            (dead.entry, dead.attempts, &*dead.reason),
            (Some(task(1)), 3, "its lease was abandoned")
        );
    });
}

#[test]
fn a_holder_that_was_paused_past_its_lease_cannot_complete_or_write() {
    on_each_engine(async |Site { space, kit, .. }| {
        space.write(&task(1)).await.unwrap();
        let first = space.take(Task::any()).await.unwrap().unwrap();
        kit.advance(secs(9)).await;
        first.renew().await.unwrap();
        kit.set_wall(std::time::UNIX_EPOCH);
        let second = space.take_within(Task::any(), secs(60)).await.unwrap().unwrap();
        assert!(kit.elapsed() == secs(19) && second.token() > first.token());
        assert_eq!(first.renew().await, Err(SpaceError::LeaseLost));
        assert_eq!(first.complete_with([Write::new(&task(2))]).await, Err(SpaceError::LeaseLost));
        second.complete().await.unwrap();
        assert_eq!(space.status().await.unwrap().bytes, 0);
    });
}

#[test]
fn a_completion_and_its_results_happen_together_or_not_at_all() {
    on_each_engine(async |site @ Site { space, .. }| {
        space.write_all([task(1), task(2)]).await.unwrap();
        let take = async || space.take(Task::any().id(1)).await.unwrap().unwrap();
        let refused = take().await.complete_with([3, 2].map(|id| Write::new(&task(id)))).await;
        assert!(matches!(refused, Err(SpaceError::Exists(_))));
        assert_eq!(site.matching(Task::any()).await, [1, 2]);
        take()
            .await
            .complete_with([
                Write::new(&Task { stage: Stage::Done, ..task(1) }),
                Write::new(&task(3)),
            ])
            .await
            .unwrap();
        assert_eq!(site.matching(Task::any()).await, [2, 1, 3]);
        assert_eq!(site.matching(Task::any().eq("stage", Stage::Done)).await, [1]);
    });
}

#[test]
fn an_order_is_taken_only_with_all_its_items() {
    on_each_engine(async |Site { space, .. }| {
        let whole = || (Task::any().id(1), Part::any().eq("task", 1).exactly(2));
        space.apply([Write::new(&task(1)), Write::new(&Part { id: 1, task: 1 })]).await.unwrap();
        assert!(space.take(whole()).await.unwrap().is_none());
        assert!(space.take((Task::any(), Task::any())).await.unwrap().is_none());
        assert_eq!(space.status().await.unwrap().leased, 0);
        let (lease, _) = tokio::join!(
            space.take_within(whole(), secs(1)),
            space.write(&Part { id: 2, task: 1 })
        );
        lease.unwrap().unwrap().fail("not yet").await.unwrap();
        let (order, items) = space.take(whole()).await.unwrap().unwrap().complete().await.unwrap();
        assert_eq!((order.id, items.len(), space.status().await.unwrap().bytes), (1, 2, 0));
    });
}

#[test]
fn a_group_gives_one_entry_at_a_time_in_order_also_through_a_backoff() {
    on_each_engine(async |Site { space, kit, .. }| {
        let tasks = [('a', 1), ('a', 9), ('b', 2), ('a', 5)];
        space
            .write_all((0..).zip(tasks).map(|(id, (group, priority))| Task {
                group: Some(group),
                priority,
                ..task(id)
            }))
            .await
            .unwrap();
        let take =
            async || space.take(Task::any().highest_first("priority").limit(9)).await.unwrap();
        let heads = take().await.unwrap();
        assert!(ids(Some(heads.to_vec())) == [2, 0] && take().await.is_none());
        assert_eq!(space.count(Task::any()).await, Ok(2));
        heads.retry_after(secs(5), "later").await.unwrap();
        assert!(take().await.is_none());
        kit.advance(secs(5)).await;
        take().await.unwrap().reject("never").await.unwrap();

        // A dead letter holds up nothing, and after a replay it waits for the one that is leased.
        let second = take().await.unwrap();
        space.replay(Task::any().eq("group", 'a')).await.unwrap();
        assert!(second[0].id == 1 && take().await.is_none());
        second.complete().await.unwrap();
        for id in [0, 3] {
            assert_eq!(ids(take().await.unwrap().complete().await.ok()), [id]);
        }
    });
}

#[test]
fn a_high_priority_entry_that_fails_once_among_a_thousand_low_ones_is_next_when_due() {
    on_each_engine(async |Site { space, kit, .. }| {
        space
            .write_all((0..1000).map(task).chain([Task { priority: 9, ..task(1000) }]))
            .await
            .unwrap();
        let take =
            async || space.take(Task::any().highest_first("priority")).await.unwrap().unwrap();
        take().await.retry_after(secs(2), "busy").await.unwrap();
        for id in [0, 1, 1000, 2] {
            assert_eq!(take().await.complete().await.unwrap().id, id);
            kit.advance(secs(1)).await;
        }
    });
}

#[test]
fn dead_letters_keep_their_ids_and_outlast_lifetimes_until_replayed_or_purged() {
    on_each_engine(async |Site { space, kit, .. }| {
        space.apply([Write::new(&task(1)), Write::new(&task(2)).lifetime(secs(1))]).await.unwrap();
        space.take(Task::any().limit(2)).await.unwrap().unwrap().release().await.unwrap();
        let lease = space.take(Task::any().limit(2)).await.unwrap().unwrap();
        assert_eq!(lease.attempt(), 1);
        kit.advance(secs(5)).await;
        lease.reject("malformed").await.unwrap();
        assert_eq!(
            (space.clear(Task::any()).await, space.status().await.unwrap().dead),
            (Ok(0), 2)
        );
        assert!(space.apply([Write::upsert(&task(1))]).await.is_err());
        assert_eq!(
            (space.replay(Task::any().id(1)).await, space.purge(Task::any()).await),
            (Ok(1), Ok(1))
        );
        assert_eq!(space.take(Task::any()).await.unwrap().unwrap().attempt(), 1);
    });
}

#[test]
fn a_tuple_is_taken_whole_on_its_last_attempt_too() {
    on_each_engine(async |Site { space, .. }| {
        space.write(&task(1)).await.unwrap();
        space.write_all((0..4).map(|id| Part { id, task: 1 })).await.unwrap();
        for attempt in 1..=BRISK.attempts {
            let whole = (Task::any().id(1), Part::any().eq("task", 1).limit(100));
            let lease = space.take(whole).await.unwrap().unwrap();
            assert_eq!((lease.attempt(), lease.1.len()), (attempt, 4));
            lease.fail("not yet").await.unwrap();
        }
    });
}

#[test]
fn a_take_that_is_given_up_before_its_answer_uses_no_attempt() {
    on_each_engine(async |Site { space, kit, .. }| {
        for polls in 1..8 {
            space.write(&task(polls)).await.unwrap();
            let (taker, mut left) = (space.clone(), polls);
            // A task of its own takes turns with the engine, so it leaves at each of its steps.
            let impatient = tokio::task::spawn_local(async move {
                let mut take = std::pin::pin!(taker.take(Task::any()));
                std::future::poll_fn(|task| {
                    left -= 1;
                    task.waker().wake_by_ref();
                    match take.as_mut().poll(task) {
                        std::task::Poll::Pending if left == 0 => std::task::Poll::Ready(None),
                        taken => taken.map(Result::unwrap),
                    }
                })
                .await
            });
            let taken = impatient.await.unwrap();
            kit.settle().await;
            let lease = taken.or(space.take(Task::any()).await.unwrap()).expect("it is not leased");
            assert_eq!(lease.attempt(), 1);
            lease.complete().await.unwrap();
        }
    });
}
