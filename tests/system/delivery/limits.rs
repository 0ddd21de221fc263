//! The quota, and the size of an item.

use callboard::delivery::{MAX_ITEM_BYTES, PushError};

use super::*;

#[test]
fn an_item_over_the_limit_is_refused_before_it_is_stored() {
    rig(async |rig| {
        let outbox = rig.start(Batching::default()).await;
        let refused = outbox.push(&vec![b'x'; MAX_ITEM_BYTES + 1]).await.unwrap_err();
        assert!(matches!(refused, PushError::TooLarge(size) if size == MAX_ITEM_BYTES + 1));
        outbox.push(&vec![b'x'; MAX_ITEM_BYTES]).await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(
            rig.recorder.items().iter().map(String::len).collect::<Vec<_>>(),
            [MAX_ITEM_BYTES]
        );
    });
}

async fn fill(rig: &Rig) -> (OutboxHandle<Lines>, usize) {
    rig.recorder.set_down(true);
    let outbox = rig.start_lane(|lane| lane.quota(2000).backoff(steady(secs(600)))).await;
    let mut count = 0;
    while !outbox.status().await.unwrap().full {
        outbox.push(&count.to_string()).await.unwrap();
        count += 1;
    }
    (outbox, count)
}

#[test]
fn a_push_to_a_full_outbox_waits_until_delivery_makes_room() {
    rig(async |rig| {
        let (outbox, count) = fill(rig).await;
        let mut push = std::pin::pin!(outbox.push(&count.to_string()));
        assert!(tokio::time::timeout(SECOND * 86_400, &mut push).await.is_err());
        assert_eq!(outbox.status().await.unwrap().accepted, count as u64);
        rig.recorder.offers();
        rig.recorder.set_down(false);
        push.await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(rig.recorder.items(), numbers(0..count + 1));
    });
}

#[test]
fn pushes_that_wait_at_a_stop_are_told_that_they_were_not_stored() {
    rig(async |rig| {
        let (outbox, _) = fill(rig).await;
        let large = vec![b'x'; 3 << 20];
        let pushes = futures_util::future::join_all([(); 5].map(|()| outbox.push(&large)));
        let stop = async {
            rig.kit.advance(SECOND).await;
            rig.stop().await
        };
        let (pushed, _) = tokio::join!(pushes, stop);
        assert!(pushed.iter().all(|push| push.as_ref().is_err_and(PushError::never_stored)));
    });
}

#[test]
fn a_push_that_does_not_wait_or_is_abandoned_stores_nothing_in_a_full_outbox() {
    rig(async |rig| {
        let (outbox, count) = fill(rig).await;
        assert!(matches!(outbox.try_push("x").await, Err(PushError::Full)));
        assert!(tokio::time::timeout(SECOND, outbox.push("x")).await.is_err());
        rig.recorder.set_down(false);
        outbox.flush().await.unwrap();
        outbox.try_push("x").await.unwrap();
        assert_eq!(outbox.status().await.unwrap().accepted, count as u64 + 1);
    });
}

#[test]
fn lanes_that_get_stuck_one_after_another_leave_room_for_one_that_keeps_up() {
    rig(async |rig| {
        let stuck = Recorder::default();
        stuck.react(vec![Reaction::Hang; 40]);
        let outbox = rig.outbox(Batching::up_to(1)).quota(8 << 20).catch_all(stuck);
        let outbox = rig.try_start(outbox).await.unwrap();
        let mut waiting = Vec::new();
        for tag in numbers(0..40) {
            let lane = outbox.lane(tag);
            for size in [60_000, 3000] {
                while lane.try_push(&noise(size)).await.is_ok() {}
            }
            // Together, these would take all the memory there is for pushes.
            waiting.push(tokio::spawn(async move { lane.push(&vec![b'x'; 1 << 20]).await }));
        }
        rig.kit.advance(SECOND).await;
        let bytes = outbox.lane("0").status().await.unwrap().unwrap().figures.bytes;
        assert!(bytes > 2 << 20, "the first lane got only {bytes} bytes");
        for item in numbers(0..20) {
            outbox.push(&item).await.unwrap();
        }
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), numbers(0..20));
        assert!(!waiting.iter().any(|push| push.is_finished()));
    });
}

#[test]
fn neither_a_full_outbox_nor_a_flush_waits_for_the_open_batch() {
    for quota in [1, 2000] {
        rig(async |rig| {
            let batching = Batching::default().within(Duration::MAX);
            let outbox = rig.start_lane(|lane| lane.batch(batching).quota(quota)).await;
            for item in numbers(0..100) {
                outbox.push(&item).await.unwrap();
            }
            let late = async {
                tokio::task::yield_now().await;
                tokio::join!(biased; outbox.push("101"), outbox.flush())
            };
            let (first, (second, flushed)) = tokio::join!(outbox.push("100"), late);
            assert!(first.is_ok() && second.is_ok() && flushed.is_ok());
            outbox.flush().await.unwrap();
            assert_eq!(rig.recorder.items(), numbers(0..102));
        });
    }
}

#[test]
fn a_push_does_not_wait_for_room_that_compression_has_left_free() {
    rig(async |rig| {
        let outbox = rig.start_lane(|lane| lane.quota(100_000)).await;
        outbox.pause().await.unwrap();
        let item = vec![b'x'; 200_000];
        let pushes = futures_util::future::try_join_all([(); 5].map(|()| outbox.push(&item)));
        tokio::time::timeout(SECOND, pushes).await.expect("they fit").unwrap();
    });
}

#[test]
fn pushes_that_fit_the_store_only_apart_are_all_stored() {
    for taken in [0, 1_500_000] {
        rig(async |rig| {
            let mut app = Supervisor::new("shop");
            let store = app.child("store", Store::at(rig.path()).quota(8 << 20));
            let other = store.keyspace("other").unwrap();
            let outbox = Outbox::on(&store, "a").codec(Lines).deliver_to(rig.recorder.clone());
            let outbox = app.child("a", outbox);
            let _system = app.start().await.unwrap();
            other.put("key", noise(taken)).await.unwrap();
            // Each is rounded up to 1 MiB.
            let item = noise(530_000);
            let count = if taken == 0 { 7 } else { 3 };
            let pushes = futures_util::future::try_join_all((0..count).map(|_| outbox.push(&item)));
            tokio::time::timeout(secs(60), pushes).await.expect("they fit in turn").unwrap();
            outbox.flush().await.unwrap();
            assert_eq!(ledger(&outbox).await, [count, 0, 0, 0, 0]);
        });
    }
}
