//! Listing, exporting, replaying and purging what was rejected.

use callboard::delivery::{Closed, DeadLetter, Json, Letters};
use futures_util::TryStreamExt;

use super::*;

fn reject() -> Reaction {
    Reaction::Say(Verdict::Reject("it is malformed".into()))
}

async fn list<C>(outbox: &OutboxHandle<C>, which: Letters) -> Vec<DeadLetter> {
    outbox.dead_letters(which).try_collect().await.unwrap()
}

#[test]
fn letters_outlive_a_crash_and_are_replayed_or_purged_by_lane_or_by_id() {
    rig(async |rig| {
        let start = async || {
            rig.launch(rig.outbox(Batching::up_to(2)).catch_all(rig.recorder.clone()))
                .await
                .unwrap()
        };
        let outbox = start().await;
        rig.recorder.react(vec![reject(); 4]);
        for (tag, from) in [("a", 0), ("b", 2), ("a", 4), ("b", 6)] {
            outbox.lane(tag).push_all(numbers(from..from + 2)).await.unwrap();
            outbox.flush().await.unwrap();
        }
        rig.crash().await;

        let (outbox, rejected) = (start().await, rig.recorder.batches());
        let letters = list(&outbox, Letters::All).await;
        assert!(
            letters
                .iter()
                .map(|letter| (&*letter.tag, letter.key.clone()))
                .eq(rejected.iter().map(|batch| (batch.tag(), batch.key())))
        );
        assert_eq!(
            (&*letters[0].reason, letters[0].at),
            ("it is malformed", rig.kit.clock().wall())
        );
        assert_eq!(list(&outbox, Letters::Lane("b".into())).await.len(), 2);
        assert!(list(&outbox, Letters::Lane("c".into())).await.is_empty());

        outbox.lane("a").push("open").await.unwrap();
        assert_eq!(outbox.replay(Letters::Lane("a".into())).await.unwrap(), 4);
        assert_eq!(outbox.purge(Letters::One(letters[1].id)).await.unwrap(), 2);
        assert_eq!(outbox.purge(Letters::One(letters[1].id)).await.unwrap(), 0);
        outbox.flush().await.unwrap();
        let again = rig.recorder.batches();
        assert_eq!(again.iter().flat_map(texts).collect::<Vec<_>>(), ["open", "0", "1", "4", "5"]);
        assert!(again[1].closed() == Closed::Replay && again[1].key() != rejected[0].key());
        assert_eq!(ledger(&outbox).await, [5, 0, 2, 2, 0]);
        outbox.purge(Letters::All).await.unwrap();
        assert_eq!(
            (ledger(&outbox).await, outbox.status().await.unwrap().bytes),
            ([5, 0, 0, 4, 0], 0)
        );
    });
}

#[test]
fn two_replays_at_once_queue_each_of_many_letters_once_and_end_although_they_are_rejected_again() {
    rig(async |rig| {
        let rejecting = async |_: Batch| Outcome::Reject("no".into());
        let outbox = rig
            .launch(rig.outbox(Batching::up_to(1)).deliver_to(Lane::to(rejecting).in_flight(64)))
            .await
            .unwrap();
        outbox.push_all(numbers(0..1500)).await.unwrap();
        outbox.flush().await.unwrap();
        let (one, other) = tokio::join!(outbox.replay(Letters::All), outbox.replay(Letters::All));
        assert_eq!(one.unwrap() + other.unwrap(), 1500);
        outbox.flush().await.unwrap();
        assert_eq!(
            (ledger(&outbox).await, list(&outbox, Letters::All).await.len()),
            ([0, 0, 1500, 0, 0], 1500)
        );
    });
}

#[test]
fn an_export_is_a_line_of_json_for_each_letter_with_its_items_as_they_were() {
    rig(async |rig| {
        rig.recorder.react([reject()]);
        let outbox = rig.try_start(Outbox::at(rig.path()).codec(Json)).await.unwrap();
        outbox.push(&("two\nlines", u128::MAX)).await.unwrap();
        outbox.flush().await.unwrap();
        let mut out = Vec::new();
        assert_eq!(outbox.export(Letters::All, &mut out).await.unwrap(), 1);
        let text = String::from_utf8(out).unwrap();
        assert!(
            text.ends_with(&format!("\"items\":[[\"two\\nlines\",{}]]}}\n", u128::MAX)),
            "{text}"
        );
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&text).unwrap()["reason"],
            "it is malformed"
        );
        assert_eq!(ledger(&outbox).await, [0, 0, 1, 0, 0]);
    });
}

#[test]
fn a_lane_s_dead_letters_fill_only_its_own_room_until_they_are_purged() {
    rig(async |rig| {
        let rejecting = async |_: Batch| Outcome::Reject("no".into());
        let outbox = rig.outbox(Batching::up_to(1)).quota(8 << 20).lane("bad", rejecting);
        let outbox = rig.try_start(outbox).await.unwrap();
        let bad = outbox.lane("bad");
        while bad.try_push(&noise(60_000)).await.is_ok() {}
        outbox.push("fine").await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), ["fine"]);
        let (pushed, purged) =
            tokio::join!(biased; bad.push(&noise(60_000)), outbox.purge(Letters::All));
        assert!(pushed.is_ok() && purged.unwrap() > 40);
    });
}

#[test]
fn a_rejected_batch_with_no_room_for_its_letter_stays_until_a_purge_and_no_longer() {
    rig(async |rig| {
        let rejecting = async |_: Batch| Outcome::Reject("no".into());
        let mut app = Supervisor::new("shop");
        let store = app.child("store", Store::at(rig.path()));
        let outbox = Outbox::on(&store, "a").batch(Batching::up_to(1)).quota(100_000);
        let outbox = app.child("a", outbox.deliver_to(rejecting));
        let _system = app.start().await.unwrap();
        outbox.pause().await.unwrap();
        // Each letter takes far more room than its item did.
        outbox.push_all(numbers(0..150)).await.unwrap();
        outbox.resume().await.unwrap();
        rig.kit.advance(SECOND).await;
        let status = outbox.status().await.unwrap();
        assert!(status.clogged && status.pending > 0, "{status:?}");
        outbox.purge(Letters::All).await.unwrap();
        rig.kit.advance(SECOND).await;
        assert!(!outbox.status().await.unwrap().clogged);
        assert_eq!(ledger(&outbox).await, [0, 0, status.pending, status.dead, 0]);
    });
}
