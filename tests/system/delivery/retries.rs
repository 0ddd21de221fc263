//! What the courier does when a batch is not taken.

use callboard::Health;

use super::*;

fn gaps(offers: &[(Instant, Batch)]) -> Vec<f64> {
    offers.windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs_f64()).collect()
}

#[test]
fn waits_grow_to_the_cap_and_a_success_resets_them() {
    rig(async |rig| {
        let backoff = Backoff::new(SECOND * 5 / 2, SECOND * 60).jitter(0.0);
        let outbox = rig.try_start(rig.outbox(Batching::up_to(1)).backoff(backoff)).await.unwrap();
        rig.recorder
            .react([vec![retry(); 7], vec![Reaction::Say(Outcome::Done), retry()]].concat());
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
                .map(|wait| Reaction::Say(Outcome::RetryAfter(wait, "busy".into()))),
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
        let health = || rig.inspect().snapshot_of("shop/clicks/courier").unwrap().health;
        assert_eq!(health(), Health::Degraded("it is down".into()));

        rig.recorder.set_down(false);
        rig.kit.advance(SECOND * 31).await;
        assert_eq!(rig.recorder.items(), numbers(0..360));
        let status = outbox.status().await.unwrap();
        assert_eq!(
            (status.accepted, status.delivered, status.pending, status.bytes),
            (360, 360, 0, 0)
        );
        assert_eq!((status.last_error, health()), (None, Health::Good));
    });
}

#[test]
fn a_batch_is_offered_only_when_those_before_it_are_finished() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(1)).await;
        rig.recorder.react([
            Reaction::Say(Outcome::Done),
            Reaction::Say(Outcome::Done),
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
        assert_eq!(rig.inspect().snapshot_of("shop/clicks/courier").unwrap().restarts, 30);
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
        let (system, outbox) = start(rig.outbox(Batching::up_to(1)), slow).await.unwrap();
        outbox.push("a").await.unwrap();
        assert!(system.shutdown().await.unwrap().left.is_empty());
        assert_eq!(rig.kit.elapsed(), SECOND / 10);
        assert_eq!(rig.start(Batching::up_to(1)).await.status().await.unwrap().delivered, 1);
    });
}
