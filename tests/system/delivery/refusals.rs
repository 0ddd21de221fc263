//! What a handler that pushes is told, and what it can show.

use callboard::delivery::{LaneState, Letters, PushError};
use futures_util::TryStreamExt;
use serde_json::json;

use super::*;

fn rejection() -> Reaction {
    Reaction::Say(Verdict::Reject("no".into()))
}

#[test]
fn an_unknown_tag_a_failed_resolver_and_a_disabled_lane_are_told_apart() {
    rig(async |rig| {
        let lane = Lane::to(rig.recorder.clone()).disable_after(SECOND);
        let outbox = rig.outbox(Batching::up_to(1)).resolve_with(move |tag: String| {
            std::future::ready(match &*tag {
                "stranger" => Ok(None),
                "unlucky" => Err("the database is down".into()),
                _ => Ok(Some(lane.clone())),
            })
        });
        let outbox = rig.launch(outbox).await.unwrap();
        rig.recorder.set_down(true);
        outbox.lane("dead").push("a").await.unwrap();
        rig.kit.advance(secs(10)).await;

        let refusal = async |tag: &str| outbox.lane(tag).push("a").await.unwrap_err();
        for tag in ["stranger", "", &"x".repeat(300)] {
            let error = refusal(tag).await;
            assert!(matches!(error, PushError::NoLane { .. }) && !error.is_transient(), "{error}");
        }
        let error = refusal("unlucky").await;
        assert!(matches!(error, PushError::Unresolved { .. }) && error.is_transient(), "{error}");
        let error = refusal("dead").await;
        assert!(matches!(error, PushError::Disabled { .. }) && error.never_stored(), "{error}");
    });
}

#[test]
fn a_lane_full_of_dead_letters_refuses_at_once_says_so_and_still_knows_a_repeat() {
    rig(async |rig| {
        let outbox = rig.start_lane(|lane| lane.quota(1)).await;
        rig.recorder.react([rejection()]);
        assert!(outbox.try_push_with_id("first", "a").await.unwrap());
        outbox.flush().await.unwrap();

        assert!(!outbox.try_push_with_id("first", "a").await.unwrap());
        assert!(matches!(outbox.try_push_with_id("second", "b").await, Err(PushError::Full)));
        assert!(outbox.status().await.unwrap().clogged);
        outbox.purge(Letters::All).await.unwrap();
        assert!(outbox.try_push_with_id("second", "b").await.unwrap());
    });
}

#[test]
fn lanes_and_dead_letters_can_be_serialized() {
    rig(async |rig| {
        let outbox = Outbox::at(rig.path()).batch(Batching::up_to(1));
        let outbox = rig.try_start(outbox).await.unwrap();
        rig.recorder.react([rejection()]);
        outbox.push(&json!({"order": 7})).await.unwrap();
        outbox.flush().await.unwrap();
        outbox.pause().await.unwrap();
        outbox.push(&8).await.unwrap();
        rig.kit.advance(ms(1500)).await;

        let lane = &json!(outbox.lanes().await.unwrap())[0];
        let shown = [&lane["state"], &lane["dead"], &lane["oldest_age_seconds"]];
        assert_eq!(json!(shown), json!(["paused", 1, 1.5]));
        let letter = outbox.dead_letters(Letters::All).try_next().await.unwrap().unwrap();
        assert_eq!(json!(letter)["items"], json!([{"order": 7}]));
        assert_eq!(json!(letter), letter.to_json().parse::<serde_json::Value>().unwrap());
    });
}

#[test]
fn a_lane_with_no_backlog_is_idle_and_not_held_after_a_restart() {
    rig(async |rig| {
        let lane = rig.start(Batching::up_to(1)).await.lane("acme");
        lane.set(rig.recorder.clone()).await.unwrap();
        lane.push("a").await.unwrap();
        lane.flush().await.unwrap();
        rig.stop().await;
        let lane = rig.start(Batching::up_to(1)).await.lane("acme");
        assert_eq!(lane.status().await.unwrap().unwrap().state, LaneState::Idle);
    });
}

#[test]
fn a_listeners_error_asks_for_a_retry() {
    rig(async |rig| {
        let parse = async |batch: Batch| -> Result<(), BoxError> {
            u8::try_from(i64::from(batch.attempt()) - 2)?;
            Ok(())
        };
        let outbox = rig.outbox(Batching::up_to(1)).backoff(steady(secs(5))).deliver_to(parse);
        let outbox = rig.launch(outbox).await.unwrap();
        outbox.push("a").await.unwrap();
        rig.kit.advance(SECOND).await;
        let expected = u8::try_from(-1_i64).unwrap_err().to_string();
        assert_eq!(outbox.status().await.unwrap().last_error, Some(expected));
        rig.kit.advance(secs(5)).await;
        assert_eq!(ledger(&outbox).await, [1, 0, 0, 0, 0]);
    });
}
