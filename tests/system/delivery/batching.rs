//! Where batches end.

use callboard::Value;
use callboard::delivery::{Closed, Cut, Json, Single, Trim};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const MILLI: Duration = Duration::from_millis(1);

#[test]
fn a_batch_leaves_at_its_count_and_the_rest_wait_for_a_flush() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(5).within(HOUR)).await;
        for (add, expected) in
            [(4, vec![]), (1, vec![5]), (1, vec![]), (4, vec![5]), (12, vec![5, 5])]
        {
            outbox.push_all(numbers(0..add)).await.unwrap();
            rig.kit.advance(SECOND).await;
            assert_eq!(rig.recorder.counts(), expected);
        }
        outbox.flush().await.unwrap();
        let batches = rig.recorder.batches();
        assert_eq!(
            (texts(&batches[0]), batches[0].closed(), batches.len()),
            (numbers(10..12), Closed::Flush, 1)
        );
        outbox.flush().await.unwrap();
        assert!(rig.recorder.counts().is_empty());
    });
}

#[test]
fn a_partial_batch_leaves_at_its_deadline_and_a_full_one_at_once() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(5).within(SECOND * 5)).await;
        outbox.push_all(numbers(0..5)).await.unwrap();
        rig.kit.advance(SECOND).await;
        assert_eq!(rig.recorder.batches()[0].closed(), Closed::Count);
        outbox.push_all(numbers(0..2)).await.unwrap();
        rig.kit.advance(SECOND * 5 - MILLI).await;
        assert!(rig.recorder.counts().is_empty());
        rig.kit.advance(MILLI).await;
        let batches = rig.recorder.batches();
        assert_eq!((batches[0].count(), batches[0].closed()), (2, Closed::Age));
    });
}

#[test]
fn age_runs_from_the_oldest_item_whatever_the_wall_clock_does() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(100).within(SECOND * 5)).await;
        let begun = rig.kit.clock().now();
        for n in 0..12 {
            outbox.push(&n.to_string()).await.unwrap();
            rig.kit.set_wall(std::time::UNIX_EPOCH + HOUR * 24 * (n % 3));
            rig.kit.advance(SECOND).await;
        }
        let offers: Vec<_> =
            rig.recorder.offers().iter().map(|(at, batch)| (*at - begun, batch.count())).collect();
        assert_eq!(offers, [(SECOND * 5, 5), (SECOND * 10, 5)]);
    });
}

#[test]
fn a_batch_stays_within_its_bytes_and_a_larger_item_goes_alone() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(100).bytes(10)).await;
        outbox.push_all([4, 4, 4, 6, 1, 25, 0].map(|size| "x".repeat(size))).await.unwrap();
        outbox.flush().await.unwrap();
        let sizes =
            |batch: &Batch| (batch.items().map(<[u8]>::len).collect::<Vec<_>>(), batch.closed());
        let full = |sizes: &[usize]| (sizes.to_vec(), Closed::Bytes);
        assert_eq!(
            rig.recorder.batches().iter().map(sizes).collect::<Vec<_>>(),
            [full(&[4, 4]), full(&[4, 6]), full(&[1]), full(&[25]), (vec![0], Closed::Flush)]
        );
    });
}

#[test]
fn bounds_and_deletes_cost_no_commit_of_their_own() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(1)).await;
        for item in numbers(0..50) {
            outbox.push(&item).await.unwrap();
        }
        rig.kit.settle().await;
        let report = rig.inspect().report("shop/clicks/store").await.unwrap();
        assert_eq!(
            (report.get("commits"), rig.recorder.items()),
            (Some(&Value::Count(50)), numbers(0..50))
        );
    });
}

#[test]
fn bad_settings_are_refused_at_start_by_name() {
    rig(async |rig| {
        let usual = || rig.outbox(Batching::default());
        let lane = || Lane::to(rig.recorder.clone());
        for (outbox, expected) in [
            (rig.outbox(Batching::up_to(0)), "batch size must be at least 1, got 0"),
            (rig.outbox(Batching::up_to(usize::MAX)), "batch size must be at most"),
            (
                rig.outbox(Batching::default().within(Duration::ZERO)),
                "batch age must be longer than 0s",
            ),
            (rig.outbox(Batching::default().bytes(0)), "batch bytes must be from 1"),
            (usual().trim(Trim::batches(3, 4)), "trim_to must not be above the max of 3, got 4"),
            (
                usual().trim(Trim::age(secs(1), secs(2))),
                "trim_to must not be above the max of 1s, got 2s",
            ),
            (usual().in_flight(0), "the attempts in flight must be from 1"),
            (usual().lane("a", lane().attempts(0)), r#"lane "a": the limit on attempts"#),
            (usual().lane("a", lane().priority(-1)), r#"lane "a": shares must be"#),
            (usual().lane("a", lane().rate(0, SECOND)), r#"lane "a": a rate needs"#),
            (usual().catch_all(lane().in_flight(65)), "the catch-all: a lane's batches in flight"),
            (usual().lane("a", lane()).lane("a", lane()), r#"the lane "a" is declared twice"#),
            (usual().lane("a".repeat(256), lane()), "a tag may have at most 255 bytes"),
            (usual().quota(0), "the quota must be at least 1 byte"),
            (
                usual().backoff(Backoff::new(Duration::ZERO, SECOND)),
                "the first backoff wait must be longer",
            ),
            (
                usual().backoff(Backoff::new(SECOND, SECOND).multiplier(f64::NAN)),
                "the backoff multiplier must be",
            ),
        ] {
            let error = rig.try_start(outbox).await.unwrap_err();
            assert!(error.starts_with(&format!("shop/clicks: {expected}")), "{error}");
        }
        assert!(!rig.path().exists());
    });
}

#[test]
fn an_endless_age_does_not_overflow() {
    rig(async |rig| {
        let outbox = rig.start(Batching::up_to(2).within(Duration::MAX)).await;
        outbox.push("a").await.unwrap();
        rig.kit.advance(HOUR * 24).await;
        assert!(rig.recorder.counts().is_empty());
    });
}

#[test]
fn a_rule_of_one_s_own_closes_batches_and_starts_afresh_for_each() {
    rig(async |rig| {
        let mut first = None;
        let by_initial = move |item: &[u8]| match item {
            [.., b'!'] => Cut::After,
            _ if *first.get_or_insert(item[0]) != item[0] => Cut::Before,
            _ => Cut::No,
        };
        let outbox =
            rig.start_lane(|lane| lane.batch(Batching::up_to(3)).cut_with(by_initial)).await;
        outbox.push_all(["a1", "a2", "b1", "b2!", "b3", "b4", "b5", "c1"]).await.unwrap();
        outbox.flush().await.unwrap();
        let batches: Vec<_> =
            rig.recorder.batches().iter().map(|batch| (batch.count(), batch.closed())).collect();
        assert_eq!(
            batches,
            [(2, Closed::Rule), (2, Closed::Rule), (3, Closed::Count), (1, Closed::Flush)]
        );
    });
}

#[test]
fn a_rule_that_panics_fails_its_push_and_the_outbox_carries_on() {
    rig(async |rig| {
        let rule = |item: &[u8]| if item == b"bad" { panic!("a bug") } else { Cut::No };
        let outbox = rig.start_lane(|lane| lane.batch(Batching::up_to(5)).cut_with(rule)).await;
        outbox.push("before").await.unwrap();
        outbox.push("bad").await.unwrap_err();
        outbox.push("after").await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), ["before", "after"]);
        assert!(rig.inspect().snapshot_of("shop/clicks/batcher").unwrap().restarts > 0);
    });
}

#[test]
fn a_single_codec_sends_each_item_as_a_whole_body() {
    rig(async |rig| {
        let outbox = rig.try_start(Outbox::at(rig.path()).codec(Single(Json))).await.unwrap();
        outbox.push_all([(1, "a"), (2, "b")]).await.unwrap();
        rig.kit.settle().await;
        assert!(rig.recorder.batches().iter().map(Batch::body).eq([br#"[1,"a"]"#, br#"[2,"b"]"#]));
    });
}
