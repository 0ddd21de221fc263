//! What the courier does when a batch is not taken.

use callboard::Health;

use super::*;

#[test]
fn waits_grow_to_the_cap_and_a_success_resets_them() {
    rig(async |rig| {
        let backoff = Backoff::new(SECOND * 5 / 2, SECOND * 60).jitter(0.0);
        let outbox = rig.try_start(rig.outbox(Batching::up_to(1)).backoff(backoff)).await.unwrap();
        rig.recorder
            .react([vec![retry(); 7], vec![Reaction::Say(Verdict::Done), retry()]].concat());
        outbox.push_all(["a", "b"]).await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(
            gaps(&rig.recorder.offers()),
            [2.5, 5.0, 10.0, 20.0, 40.0, 60.0, 60.0, 0.0, 2.5]
        );
    });
}

#[test]
fn a_listener_can_name_the_wait() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(1)).await;
        rig.recorder.react(
            [SECOND * 90, Duration::MAX]
                .map(|wait| Reaction::Say(Verdict::RetryAfter(wait, "busy".into()))),
        );
        outbox.push("a").await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(gaps(&rig.recorder.offers()), [90.0, 3600.0]);
    });
}

#[test]
fn pushes_during_an_outage_do_not_reset_the_backoff_and_all_arrive_in_order() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(7)).await;
        rig.recorder.set_down(true);
        for item in numbers(0..360) {
            outbox.push(&item).await.unwrap();
            rig.kit.advance(SECOND * 10).await;
        }
        let offers = rig.recorder.offers();
        assert!(gaps(&offers)[10..].iter().all(|gap| (24.0..30.01).contains(gap)));
        assert!(offers.iter().all(|(_, batch)| texts(batch) == ["0"]));
        let status = outbox.status().await.unwrap();
        assert_eq!((status.pending, status.last_error.as_deref()), (360, Some("it is down")));
        assert_eq!(rig.health(), Health::Degraded("it is down".into()));

        rig.recorder.set_down(false);
        rig.kit.advance(SECOND * 31).await;
        // Nothing could have left sooner, so the items went on filling their batches.
        let batches = rig.recorder.batches();
        assert_eq!(batches.len(), 1 + 359_usize.div_ceil(7));
        assert!(batches.iter().flat_map(texts).eq(numbers(0..360)));
        let status = outbox.status().await.unwrap();
        assert_eq!(
            (status.accepted, status.delivered, status.pending, status.bytes),
            (360, 360, 0, 0)
        );
        assert_eq!((status.last_error, rig.health()), (None, Health::Good));
    });
}

#[test]
fn a_batch_is_offered_only_when_those_before_it_are_finished() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(1)).await;
        rig.recorder.react([
            Reaction::Say(Verdict::Done),
            Reaction::Say(Verdict::Done),
            Reaction::Hang,
        ]);
        outbox.push_all(numbers(1..5)).await.unwrap();
        rig.kit.advance(SECOND * 3600).await;
        assert_eq!(rig.recorder.items(), numbers(1..4));
        let health = rig.inspect().snapshot_of("shop/clicks/courier").unwrap().health;
        assert_eq!(health, Health::Degraded("an attempt has had no answer for 30s".into()));
    });
}

#[test]
fn a_listener_that_keeps_panicking_loses_nothing_and_stops_no_push() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(1)).await;
        rig.recorder.react(vec![Reaction::Panic; 30]);
        outbox.push("a").await.unwrap();
        rig.kit.advance(SECOND * 100).await;
        outbox.push("b").await.unwrap();
        let asked = rig.kit.elapsed();
        let status = outbox.status().await.unwrap();
        assert!(status.last_error.unwrap().contains("a bug in the listener"));
        assert_eq!(rig.kit.elapsed(), asked);
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), [vec!["a"; 31], vec!["b"]].concat());
    });
}

#[test]
fn a_stop_does_not_wait_for_a_destination_that_hangs_or_fails() {
    for reaction in [Reaction::Hang, retry(), Reaction::Panic] {
        rig(async |rig| {
            let outbox = rig.start(Batching::up_to(2).within(SECOND * 30)).await;
            rig.recorder.react(vec![reaction; 100]);
            outbox.push_all(numbers(0..3)).await.unwrap();
            rig.kit.advance(SECOND * 25).await;
            let asked = rig.kit.elapsed();
            let report = rig.stop().await;
            assert!(rig.kit.elapsed() - asked <= SECOND / 2);
            assert_eq!(
                report.to_string(),
                "shop/clicks/outbox: 3 items are on disk, to be delivered after the next start"
            );
            assert!(outbox.push("late").await.unwrap_err().never_stored());
            assert!(outbox.flush().await.is_err());
        });
    }
}

#[test]
fn a_stop_lets_a_quick_attempt_finish_so_that_it_is_not_repeated() {
    rig(async |rig| {
        let slow = async |_: Batch| {
            tokio::time::sleep(SECOND / 10).await;
            Outcome::Done
        };
        let (system, outbox) =
            start(rig.outbox(Batching::up_to(1)).deliver_to(slow)).await.unwrap();
        outbox.push("a").await.unwrap();
        assert!(system.shutdown().await.unwrap().left.is_empty());
        assert_eq!(rig.kit.elapsed(), SECOND / 10);
        assert_eq!(rig.start(Batching::up_to(1)).await.status().await.unwrap().delivered, 1);
    });
}

#[test]
fn after_seven_days_offline_the_oldest_item_arrives_and_no_attempt_was_used() {
    rig(async |rig| {
        let outbox = rig.start_lane(|lane| lane.attempts(2).backoff(steady(secs(3600)))).await;
        rig.recorder.react(vec![Reaction::Say(Verdict::Offline("no route".into())); 7 * 24]);
        for item in numbers(0..7 * 24) {
            let asked = rig.kit.elapsed();
            outbox.push(&item).await.unwrap();
            assert_eq!(rig.kit.elapsed(), asked);
            rig.kit.advance(secs(3599)).await;
        }
        assert!(rig.recorder.batches().iter().all(|batch| batch.attempt() == 1));
        outbox.network_changed().await.unwrap();
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), numbers(0..7 * 24));
        assert_eq!(ledger(&outbox).await, [7 * 24, 0, 0, 0, 0]);
    });
}

#[test]
fn a_pause_is_retried_slowly_and_asks_for_fresh_credentials() {
    rig(async |rig| {
        let outbox = rig
            .start_lane(|lane| lane.slow_backoff(Backoff::new(secs(10), secs(20)).jitter(0.0)))
            .await;
        rig.recorder.react(vec![Reaction::Say(Verdict::Pause("who are you".into())); 3]);
        outbox.push_all(["a", "b"]).await.unwrap();
        outbox.flush().await.unwrap();
        let offers = rig.recorder.offers();
        assert_eq!(gaps(&offers), [10.0, 20.0, 20.0, 0.0]);
        assert!(
            offers
                .iter()
                .map(|(_, batch)| batch.follows_pause())
                .eq([false, true, true, true, false])
        );
    });
}

#[test]
fn five_attempts_with_a_restart_after_the_second_are_five_in_all() {
    rig(async |rig| {
        rig.recorder.set_down(true);
        rig.start_lane(|lane| lane.attempts(5)).await.push("a").await.unwrap();
        rig.kit.advance(SECOND).await;
        rig.crash().await;
        let outbox = rig.start_lane(|lane| lane.attempts(5)).await;
        outbox.flush().await.unwrap();
        assert!(rig.recorder.batches().iter().map(Batch::attempt).eq(1..=5));
        assert_eq!(ledger(&outbox).await, [0, 0, 1, 0, 0]);
    });
}

#[test]
fn an_age_limit_counts_time_stopped_and_not_steps_of_the_wall_clock() {
    rig(async |rig| {
        let start = async || {
            rig.start_lane(|lane| lane.give_up_after(secs(3600)).backoff(steady(secs(60)))).await
        };
        let today = rig.kit.clock().wall();
        rig.kit.set_wall(std::time::UNIX_EPOCH);
        rig.recorder.set_down(true);
        let outbox = start().await;
        outbox.push("a").await.unwrap();
        rig.kit.set_wall(today);
        outbox.push("b").await.unwrap();
        rig.kit.advance(secs(1000)).await;
        rig.stop().await;
        rig.kit.advance(secs(2000)).await;

        let outbox = start().await;
        rig.kit.advance(secs(500)).await;
        assert_eq!(outbox.status().await.unwrap().oldest, Some(secs(3500)));
        assert_eq!(ledger(&outbox).await, [0, 2, 0, 0, 0]);
        rig.kit.advance(secs(250)).await;
        assert_eq!(ledger(&outbox).await, [0, 0, 2, 0, 0]);
    });
}
