//! Lanes coming, changing and going.

use std::sync::atomic::{AtomicBool, Ordering};

use callboard::Health;
use callboard::delivery::{Backlog, LaneState, Letters, OutboxError, PushError};

use super::*;

const HOUR: Duration = secs(3600);

fn tagged(recorder: &Recorder) -> Vec<String> {
    recorder
        .batches()
        .iter()
        .map(|batch| format!("{}: {}", batch.tag(), texts(batch).join(" ")))
        .collect()
}

#[test]
fn each_tag_has_its_own_batches_and_its_own_destination() {
    rig(async |rig| {
        let (ads, debug) = (Recorder::default(), Recorder::default());
        let outbox = rig.outbox(Batching::up_to(5).within(HOUR)).lane("ads", ads.clone());
        let outbox = outbox.lane("debug", Lane::to(debug.clone()).batch(Batching::every(secs(5))));
        let outbox = rig.launch(outbox).await.unwrap();
        outbox.lane("ads").push_all(["a", "b"]).await.unwrap();
        outbox.lane("debug").push_all(["c", "d"]).await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!([tagged(&ads), tagged(&debug)], [["ads: a b"], ["debug: c d"]]);

        outbox.lane("debug").push("e").await.unwrap();
        for item in numbers(0..50) {
            assert!(debug.batches().is_empty());
            outbox.lane("ads").push(&item).await.unwrap();
            rig.kit.advance(ms(100)).await;
        }
        assert_eq!(tagged(&debug), ["debug: e"]);
    });
}

#[test]
fn a_tag_with_no_lane_is_refused_unless_there_is_a_catch_all() {
    rig(async |rig| {
        let outbox = rig.start(Batching::default()).await;
        let refused = outbox.lane("new").push("a").await.unwrap_err();
        assert!(
            matches!(&refused, PushError::NoLane { tag, .. } if &**tag == "new")
                && refused.never_stored()
        );
        assert_eq!((outbox.lanes().await.unwrap().len(), ledger(&outbox).await), (1, [0; 5]));
        rig.stop().await;

        let outbox = rig
            .launch(rig.outbox(Batching::default()).catch_all(rig.recorder.clone()))
            .await
            .unwrap();
        for tag in ["x", "y", "x"] {
            outbox.lane(tag).push("a").await.unwrap();
        }
        outbox.lane("z".repeat(256)).push("a").await.unwrap_err();
        outbox.flush().await.unwrap();
        assert_eq!(tagged(&rig.recorder), ["x: a a", "y: a"]);
    });
}

#[test]
fn a_backlog_that_does_not_resolve_is_held_and_reported_and_never_rerouted() {
    rig(async |rig| {
        let (other, is_known) = (Recorder::default(), Arc::new(AtomicBool::new(false)));
        let outbox = rig.launch(rig.outbox(Batching::default())).await.unwrap();
        outbox.lane("acme").set(rig.recorder.clone()).await.unwrap();
        outbox.lane("acme").push("kept").await.unwrap();
        rig.crash().await;

        let (recorder, known) = (rig.recorder.clone(), is_known.clone());
        let resolver =
            async move |_| Ok(known.load(Ordering::SeqCst).then(|| Lane::to(recorder.clone())));
        let outbox =
            rig.outbox(Batching::default()).resolve_with(resolver).catch_all(other.clone());
        let outbox = rig.launch(outbox).await.unwrap();
        assert!(
            matches!(outbox.flush().await, Err(OutboxError::Held { tag, .. }) if &*tag == "acme")
        );
        outbox.lane("acme").push("refused").await.unwrap_err();
        rig.kit.advance(HOUR).await;
        assert_eq!(outbox.lane("acme").status().await.unwrap().unwrap().state, LaneState::Held);
        assert_eq!(rig.health(), Health::Degraded(r#"lane "acme": it has no destination"#.into()));

        is_known.store(true, Ordering::SeqCst);
        rig.kit.advance(HOUR).await;
        assert_eq!((tagged(&rig.recorder), other.batches().len()), (vec!["acme: kept".into()], 0));
        assert_eq!((ledger(&outbox).await, rig.health()), ([1, 0, 0, 0, 0], Health::Good));
    });
}

#[test]
fn a_resolver_that_fails_panics_or_hangs_refuses_only_its_own_tag() {
    rig(async |rig| {
        let recorder = rig.recorder.clone();
        let resolver = async move |tag: String| match &*tag {
            "fails" => Err("no database".into()),
            "panics" => panic!("a bug"),
            "hangs" => std::future::pending().await,
            "unknown" => Ok(None),
            "bad" => Ok(Some(Lane::to(recorder.clone()).attempts(0))),
            _ => Ok(Some(Lane::to(recorder.clone()))),
        };
        let outbox =
            rig.launch(rig.outbox(Batching::up_to(1)).resolve_with(resolver)).await.unwrap();
        let lanes =
            ["fails", "panics", "hangs", "unknown", "bad", "good"].map(|tag| outbox.lane(tag));
        let pushed =
            futures_util::future::join_all(lanes.iter().map(|lane| lane.try_push("a"))).await;
        let causes = ["no database", "panicked: a bug", "within 30s", "no destination", "attempts"];
        for (pushed, cause) in pushed.iter().zip(causes) {
            assert!(
                pushed.as_ref().is_err_and(|error| error.to_string().contains(cause)),
                "{pushed:?}"
            );
        }
        assert_eq!(rig.recorder.offers()[0].0 + secs(30), rig.kit.clock().now());
        assert_eq!(outbox.lanes().await.unwrap().len(), 1);
    });
}

#[test]
fn a_changed_lane_sends_its_backlog_to_the_new_destination_at_once_under_the_same_key() {
    rig(async |rig| {
        rig.recorder.set_down(true);
        let (outbox, new) =
            (rig.start_lane(|lane| lane.backoff(steady(HOUR))).await, Recorder::default());
        outbox.push("a").await.unwrap();
        rig.kit.advance(SECOND).await;
        outbox.lane("").set(Lane::to(new.clone()).quota(0)).await.unwrap_err();
        outbox.lane("").set(new.clone()).await.unwrap();
        rig.kit.settle().await;
        assert_eq!(new.batches()[0].key(), rig.recorder.batches()[0].key());
    });
}

#[test]
fn a_removed_lane_s_backlog_is_kept_buried_or_discarded_as_asked() {
    for (backlog, left, lanes) in [
        (Backlog::Keep, [1, 7, 0, 0, 0], 1),
        (Backlog::DeadLetters, [1, 0, 7, 0, 0], 1),
        (Backlog::Discard, [1, 0, 0, 7, 0], 0),
    ] {
        rig(async |rig| {
            let start = async || rig.launch(rig.outbox(Batching::up_to(2))).await.unwrap();
            let outbox = start().await;
            let lane = outbox.lane("acme");
            lane.set(rig.recorder.clone()).await.unwrap();
            lane.push("first").await.unwrap();
            lane.flush().await.unwrap();
            rig.recorder.set_down(true);
            lane.push_all(numbers(0..7)).await.unwrap();
            lane.remove(backlog).await.unwrap();
            assert!(lane.push("late").await.unwrap_err().never_stored());
            rig.crash().await;

            let outbox = start().await;
            assert_eq!((ledger(&outbox).await, outbox.lanes().await.unwrap().len()), (left, lanes));
            let new = Recorder::default();
            outbox.replay(Letters::All).await.unwrap();
            outbox.lane("acme").set(new.clone()).await.unwrap();
            outbox.flush().await.unwrap();
            assert_eq!(new.items(), numbers(0..7 * lanes));
        });
    }
}

#[test]
fn a_lane_that_fails_for_too_long_is_disabled_across_restarts_until_it_is_resumed() {
    rig(async |rig| {
        let start = async || rig.start_lane(|lane| lane.disable_after(secs(10))).await;
        rig.recorder.set_down(true);
        start().await.push("a").await.unwrap();
        rig.kit.advance(secs(6)).await;
        rig.crash().await;
        start().await;
        rig.kit.advance(HOUR).await;
        assert_eq!(rig.recorder.offers().len(), 7 + 5);
        rig.crash().await;

        rig.recorder.set_down(false);
        let outbox = start().await;
        assert!(outbox.push("b").await.unwrap_err().to_string().contains("disabled"));
        assert!(matches!(outbox.flush().await, Err(OutboxError::Held { .. })));
        assert_eq!(outbox.lanes().await.unwrap()[0].state, LaneState::Disabled);
        outbox.lane("").resume().await.unwrap();
        outbox.push("c").await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), ["a", "c"]);
    });
}

#[test]
fn of_five_thousand_lanes_two_hundred_hang_and_the_others_deliver_at_once_also_after_a_restart() {
    rig(async |rig| {
        let listener = async |batch: Batch| match batch.tag().parse::<u32>().unwrap() % 25 {
            0 => std::future::pending().await,
            _ => Outcome::Done,
        };
        let resolver = async move |_| Ok(Some(Lane::to(listener)));
        let start = async || {
            rig.launch(rig.outbox(Batching::up_to(1)).resolve_with(resolver)).await.unwrap()
        };
        let outbox = start().await;
        outbox.pause().await.unwrap();
        let lanes: Vec<_> = numbers(0..5000).iter().map(|tag| outbox.lane(tag)).collect();
        futures_util::future::try_join_all(lanes.iter().map(|lane| lane.push("a"))).await.unwrap();
        rig.stop().await;
        let outbox = start().await;
        rig.kit.advance(ms(1)).await;
        assert_eq!(ledger(&outbox).await, [4800, 200, 0, 0, 0]);
    });
}

#[test]
fn removing_a_disabled_lane_ends_its_trouble() {
    rig(async |rig| {
        rig.recorder.set_down(true);
        let outbox = rig.start_lane(|lane| lane.disable_after(secs(10))).await;
        outbox.push("a").await.unwrap();
        outbox.flush().await.unwrap_err();
        outbox.lane("").remove(Backlog::Discard).await.unwrap();
        rig.kit.settle().await;
        assert_eq!((outbox.status().await.unwrap().last_error, rig.health()), (None, Health::Good));
    });
}

#[test]
fn a_removal_succeeds_although_the_lane_is_brought_straight_back() {
    rig(async |rig| {
        let outbox = rig.outbox(Batching::up_to(1)).catch_all(rig.recorder.clone());
        let outbox = rig.launch(outbox).await.unwrap();
        let lane = outbox.lane("acme");
        outbox.pause().await.unwrap();
        lane.push("a").await.unwrap();
        let (removed, pushed) = tokio::join!(lane.remove(Backlog::Keep), lane.push("b"));
        let (again, set) = tokio::join!(lane.remove(Backlog::Keep), lane.set(rig.recorder.clone()));
        assert!(removed.is_ok() && again.is_ok(), "{removed:?} {again:?}");
        assert!(pushed.is_ok() && set.is_ok());
    });
}

#[test]
fn a_backlog_that_outlives_its_lane_s_removal_is_named_in_health() {
    for backlog in [Backlog::Keep, Backlog::DeadLetters] {
        rig(async |rig| {
            let outbox = rig.start_lane(|lane| lane).await;
            outbox.pause().await.unwrap();
            outbox.push("a").await.unwrap();
            outbox.lane("").remove(backlog).await.unwrap();
            outbox.replay(Letters::All).await.unwrap();
            rig.kit.settle().await;
            assert_eq!(rig.health(), Health::Degraded("it was removed".into()));
        });
    }
}

#[test]
fn the_old_destination_s_late_answer_does_not_delay_the_new_one() {
    rig(async |rig| {
        let (old, mut offers) = callboard::delivery::offers();
        let outbox = rig.launch(rig.outbox(Batching::up_to(1)).deliver_to(old)).await.unwrap();
        outbox.push("a").await.unwrap();
        let offer = offers.next().await.unwrap();
        outbox.lane("").set(rig.recorder.clone()).await.unwrap();
        offer.answer(Verdict::RetryAfter(HOUR, "go away".into()));
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), ["a"]);
    });
}

#[test]
fn many_lanes_whose_backlogs_are_only_on_disk_can_be_removed_together() {
    rig(async |rig| {
        let start = async || {
            let outbox = rig.outbox(Batching::up_to(2)).catch_all(rig.recorder.clone());
            rig.launch(outbox).await.unwrap()
        };
        rig.recorder.set_down(true);
        let outbox = start().await;
        for tag in numbers(0..40) {
            outbox.lane(tag).push_all(numbers(0..5)).await.unwrap();
        }
        rig.stop().await;

        let outbox = rig.launch(rig.outbox(Batching::up_to(2))).await.unwrap();
        let fates = [Backlog::Discard, Backlog::DeadLetters].into_iter().cycle();
        let remove = async |(tag, fate)| outbox.lane(tag).remove(fate).await;
        let removals = numbers(0..40).into_iter().zip(fates).map(remove);
        futures_util::future::try_join_all(removals).await.unwrap();
        rig.crash().await;
        assert_eq!(ledger(&start().await).await, [0, 0, 100, 100, 0]);
    });
}

#[test]
fn a_push_is_delivered_although_its_lane_is_removed_and_resolved_again_before_it_is_stored() {
    rig(async |rig| {
        let recorder = rig.recorder.clone();
        let resolver = async move |_| {
            tokio::time::sleep(SECOND).await;
            Ok(Some(Lane::to(recorder.clone())))
        };
        let outbox = rig.outbox(Batching::up_to(1)).resolve_with(resolver);
        let lane = rig.launch(outbox).await.unwrap().lane("acme");
        lane.push("a").await.unwrap();
        let done = tokio::join!(biased; lane.push("b"), lane.remove(Backlog::Keep), lane.push("c"));
        assert!(matches!(done, (Ok(()), Ok(()), Ok(()))), "{done:?}");
        rig.kit.advance(HOUR).await;
        let mut items = rig.recorder.items();
        items.sort();
        assert_eq!(items, ["a", "b", "c"]);
    });
}

#[test]
fn neither_idle_time_nor_an_earlier_destination_s_failures_count_towards_disabling() {
    rig(async |rig| {
        let limited = |lane: Lane| lane.backoff(steady(SECOND)).disable_after(secs(10));
        rig.recorder.react([Reaction::Say(Verdict::Reject("no".into()))]);
        rig.recorder.set_down(true);
        let outbox = rig.start_lane(limited).await;
        let state = async || outbox.lanes().await.unwrap()[0].state;
        outbox.push("a").await.unwrap();
        rig.kit.advance(HOUR).await;
        outbox.push("b").await.unwrap();
        rig.kit.advance(secs(9)).await;
        outbox.lane("").set(limited(Lane::to(rig.recorder.clone()))).await.unwrap();
        rig.kit.advance(secs(9)).await;
        assert_eq!(state().await, LaneState::Active);
        rig.kit.advance(SECOND).await;
        assert_eq!(state().await, LaneState::Disabled);
    });
}
