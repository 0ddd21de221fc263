//! Which lane goes next, how often, and how many at once.

use callboard::delivery::{Backlog, LaneState, Offer, offers};

use super::*;

#[test]
fn lanes_take_turns_by_rank_and_shares_when_attempts_are_scarce() {
    rig(async |rig| {
        let start = async || {
            let lanes =
                [("a", Priority::shares(3)), ("b", Priority::shares(1)), ("!", Priority::rank(1))];
            let outbox = lanes.into_iter().fold(
                rig.outbox(Batching::up_to(1)),
                |outbox, (tag, priority)| {
                    outbox.lane(tag, Lane::to(rig.recorder.clone()).priority(priority))
                },
            );
            rig.launch(outbox.in_flight(1)).await.unwrap()
        };
        // From memory, and then from the disk.
        for restarts in [false, true] {
            let mut outbox = start().await;
            outbox.pause().await.unwrap();
            for (tag, count) in [("a", 30), ("b", 30), ("!", 3)] {
                outbox.lane(tag).push_all(numbers(0..count)).await.unwrap();
            }
            if restarts {
                rig.stop().await;
                outbox = start().await;
            }
            outbox.resume().await.unwrap();
            outbox.flush().await.unwrap();
            let order: String = rig.recorder.batches().iter().map(Batch::tag).collect();
            assert!(order.starts_with("!!!") && order[3..43].matches('a').count() == 30, "{order}");
            rig.stop().await;
        }
    });
}

#[test]
fn a_rate_spaces_attempts_evenly_and_saves_none_up() {
    rig(async |rig| {
        let outbox = rig.start_lane(|lane| lane.rate(4, SECOND)).await;
        for _ in 0..2 {
            outbox.push_all(numbers(0..4)).await.unwrap();
            rig.kit.advance(secs(60)).await;
            assert_eq!(gaps(&rig.recorder.offers()), [0.25; 3]);
        }
    });
}

#[test]
fn a_paused_lane_or_outbox_stores_and_does_not_send() {
    rig(async |rig| {
        let outbox = rig
            .launch(rig.outbox(Batching::up_to(1)).catch_all(rig.recorder.clone()))
            .await
            .unwrap();
        let (a, b) = (outbox.lane("a"), outbox.lane("b"));
        a.pause().await.unwrap();
        rig.inspect().act("shop/clicks/outbox", "pause").await.unwrap();
        a.push("for a").await.unwrap();
        b.push("for b").await.unwrap();
        rig.kit.advance(secs(3600)).await;
        assert!(rig.recorder.items().is_empty());
        outbox.resume().await.unwrap();
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), ["for b"]);
        assert_eq!(a.status().await.unwrap().unwrap().state, LaneState::Paused);
        a.resume().await.unwrap();
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), ["for a"]);
    });
}

#[test]
fn several_in_flight_go_past_a_stuck_batch_which_alone_is_repeated_after_a_crash() {
    rig(async |rig| {
        rig.recorder.react([Reaction::Say(Verdict::Done), Reaction::Hang]);
        let outbox = rig.start_lane(|lane| lane.in_flight(3)).await;
        for _ in 0..20 {
            outbox.push(&noise(20_000)).await.unwrap();
        }
        rig.kit.advance(SECOND).await;
        assert_eq!(ledger(&outbox).await, [19, 1, 0, 0, 0]);
        assert!(outbox.status().await.unwrap().bytes < 40_000);
        let stuck = rig.recorder.batches().swap_remove(1);
        rig.crash().await;

        let outbox = rig.start_lane(|lane| lane).await;
        outbox.flush().await.unwrap();
        let again = rig.recorder.batches();
        assert_eq!((again.len(), again[0].key(), again[0].body()), (1, stuck.key(), stuck.body()));
        assert_eq!(ledger(&outbox).await, [20, 0, 0, 0, 0]);
    });
}

#[test]
fn no_more_are_in_flight_than_the_lane_allows() {
    rig(async |rig| {
        let slow = async |_: Batch| {
            tokio::time::sleep(SECOND).await;
            Outcome::Done
        };
        let outbox = rig
            .launch(rig.outbox(Batching::up_to(1)).deliver_to(Lane::to(slow).in_flight(4)))
            .await
            .unwrap();
        outbox.push_all(numbers(0..12)).await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(rig.kit.elapsed(), secs(3));
    });
}

#[test]
fn lanes_that_keep_timing_out_leave_half_the_attempts_to_the_others() {
    rig(async |rig| {
        let times_out = async |_: Batch| {
            tokio::time::sleep(secs(30)).await;
            Outcome::Retry("no answer".into())
        };
        let outbox = rig
            .try_start(rig.outbox(Batching::up_to(1)).catch_all(times_out).in_flight(4))
            .await
            .unwrap();
        for tag in numbers(0..20) {
            outbox.lane(tag).push("a").await.unwrap();
        }
        rig.kit.advance(secs(1000)).await;
        outbox.push("b").await.unwrap();
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), ["b"]);
        assert_eq!(
            outbox.lanes().await.unwrap().iter().map(|lane| lane.in_flight).sum::<usize>(),
            2
        );
    });
}

/// Has the lanes 0 to 19 fail. Gives the retry of lane 0, behind which the others wait in order.
async fn queue_retries(rig: &Rig) -> (OutboxHandle<Lines>, Offer) {
    let (first, mut offers) = offers();
    let outbox = rig.outbox(Batching::up_to(1)).backoff(steady(SECOND)).in_flight(2);
    let outbox = rig.launch(outbox.lane("0", first).catch_all(rig.recorder.clone())).await.unwrap();
    rig.recorder.react(vec![retry(); 19]);
    outbox.lane("0").push("a").await.unwrap();
    drop(offers.next().await);
    for tag in numbers(1..20) {
        rig.kit.advance(ms(10)).await;
        outbox.lane(tag).push("a").await.unwrap();
    }
    let retry = offers.next().await.unwrap();
    rig.kit.advance(secs(10)).await;
    assert_eq!(rig.recorder.offers().len(), 19);
    (outbox, retry)
}

#[test]
fn a_retry_does_not_wait_behind_lanes_that_were_paused_or_removed() {
    rig(async |rig| {
        let (outbox, retry) = queue_retries(rig).await;
        for tag in numbers(1..10) {
            outbox.lane(tag).pause().await.unwrap();
        }
        for tag in numbers(10..19) {
            outbox.lane(tag).remove(Backlog::Discard).await.unwrap();
        }
        retry.finish();
        rig.kit.advance(SECOND).await;
        assert_eq!(rig.recorder.items(), ["a"]);
    });
}

#[test]
fn a_lane_that_is_changed_no_longer_waits_among_the_failing() {
    rig(async |rig| {
        let (outbox, _retry) = queue_retries(rig).await;
        outbox.lane("7").set(rig.recorder.clone()).await.unwrap();
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), ["a"]);
    });
}

#[test]
fn a_higher_lane_does_not_sit_out_its_backoff_once_a_lower_one_works_again() {
    rig(async |rig| {
        let lane = |wait| Lane::to(rig.recorder.clone()).backoff(steady(wait));
        let outbox = rig.outbox(Batching::up_to(1)).in_flight(1).lane("logs", lane(SECOND));
        let outbox = outbox.lane("alarms", lane(secs(30)).priority(Priority::rank(1)));
        let limited = lane(secs(30)).priority(Priority::rank(1)).attempts(2);
        let outbox = rig.launch(outbox.lane("limited", limited)).await.unwrap();
        rig.recorder.set_down(true);
        for tag in ["logs", "alarms", "limited"] {
            outbox.lane(tag).push_all(numbers(0..2)).await.unwrap();
        }
        rig.kit.advance(ms(5500)).await;
        rig.recorder.offers();
        rig.recorder.set_down(false);
        rig.kit.advance(SECOND).await;
        let batches = rig.recorder.batches();
        let tags = Vec::from_iter(batches.iter().map(Batch::tag));
        assert_eq!(tags, ["logs", "alarms", "alarms", "logs"]);
    });
}
