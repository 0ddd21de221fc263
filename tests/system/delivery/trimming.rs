//! Dropping the oldest batches, when that has been asked for.

use callboard::delivery::{Trim, TrimMode, offers};

use super::*;

async fn start_trimmed(rig: &Rig, trim: Trim, events: &Events) -> OutboxHandle<Lines> {
    let outbox = rig.outbox(Batching::up_to(1)).backoff(steady(secs(86_400 * 20))).trim(trim);
    rig.try_start(events.of(outbox)).await.unwrap()
}

#[test]
fn the_fourth_batch_over_a_max_of_three_trims_to_one_at_the_times_that_the_mode_names() {
    use TrimMode::{AtStart, Both, Never, OnReady};
    for (mode, on_ready, at_start) in
        [(Both, 1, 0), (OnReady, 1, 0), (AtStart, 0, 1), (Never, 0, 0)]
    {
        rig(async |rig| {
            let (trim, events) = (Trim::batches(3, 1).mode(mode), Events::default());
            rig.recorder.set_down(true);
            let outbox = start_trimmed(rig, trim, &events).await;
            for item in ["b1", "b2", "b3", "b4"] {
                assert!(events.take("trimmed").is_empty());
                outbox.push(item).await.unwrap();
                rig.kit.settle().await;
            }
            assert_eq!(events.take("trimmed"), vec!["trimmed(4, 1)"; on_ready]);
            rig.crash().await;

            rig.recorder.offers();
            rig.recorder.set_down(false);
            let outbox = start_trimmed(rig, trim, &events).await;
            outbox.flush().await.unwrap();
            assert_eq!(events.take("trimmed"), vec!["trimmed(4, 1)"; at_start]);
            let dropped = if mode == Never { 0 } else { 3 };
            assert_eq!(rig.recorder.items(), ["b1", "b2", "b3", "b4"][dropped..]);
            assert_eq!(ledger(&outbox).await, [4 - dropped as u64, 0, 0, dropped as u64, 0]);
        });
    }
}

#[test]
fn a_batch_in_flight_is_spared_and_its_late_finish_removes_no_other() {
    rig(async |rig| {
        let (destination, mut offers) = offers();
        let outbox =
            rig.outbox(Batching::up_to(2)).trim(Trim::batches(4, 2)).deliver_to(destination);
        let outbox = rig.launch(outbox).await.unwrap();
        outbox.push_all(numbers(0..2)).await.unwrap();
        let held = offers.next().await.unwrap();
        outbox.push_all(numbers(2..10)).await.unwrap();
        assert_eq!(ledger(&outbox).await, [0, 4, 0, 6, 0]);
        held.finish();
        assert_eq!(texts(&offers.next().await.unwrap()), numbers(8..10));
        assert_eq!(ledger(&outbox).await, [2, 2, 0, 6, 0]);
    });
}

#[test]
fn a_trim_by_age_drops_only_old_batches_whatever_the_wall_clock_does() {
    rig(async |rig| {
        rig.recorder.set_down(true);
        let today = rig.kit.clock().wall();
        rig.kit.set_wall(std::time::UNIX_EPOCH);
        let outbox = start_trimmed(rig, Trim::age(secs(100), secs(50)), &Events::default()).await;
        for (n, item) in numbers(0..12).iter().enumerate() {
            assert_eq!(ledger(&outbox).await, [0, n as u64, 0, 0, 0]);
            outbox.push(item).await.unwrap();
            rig.kit.set_wall(today);
            rig.kit.advance(secs(10)).await;
        }
        rig.recorder.offers();
        rig.recorder.set_down(false);
        outbox.resume().await.unwrap();
        outbox.flush().await.unwrap();
        assert_eq!(
            (rig.recorder.items(), ledger(&outbox).await),
            (numbers(6..12), [6, 0, 0, 6, 0])
        );
    });
}

#[test]
fn the_lowest_rank_is_trimmed_first_and_within_a_rank_the_oldest() {
    rig(async |rig| {
        let lane = |rank| Lane::to(rig.recorder.clone()).priority(Priority::rank(rank));
        let outbox = rig
            .outbox(Batching::up_to(1))
            .lane("alarm", lane(1))
            .lane("x", lane(0))
            .lane("y", lane(0));
        let outbox = rig.launch(outbox.trim(Trim::batches(6, 4))).await.unwrap();
        outbox.pause().await.unwrap();
        for (n, tag) in ["alarm", "x", "y", "y", "alarm", "x", "y"].iter().enumerate() {
            outbox.lane(tag).push(&n.to_string()).await.unwrap();
            rig.kit.advance(SECOND).await;
        }
        outbox.resume().await.unwrap();
        outbox.flush().await.unwrap();
        let mut items = rig.recorder.items();
        items.sort();
        assert_eq!(items, ["0", "4", "5", "6"]);
    });
}

#[test]
fn a_full_outbox_makes_room_from_logs_and_never_from_alarms_for_logs() {
    for trim in [Trim::when_full(), Trim::bytes(2 << 20, 1 << 20), Trim::bytes(1 << 30, 1 << 29)] {
        rig(async |rig| {
            let hanging = async |_: Batch| std::future::pending::<Outcome>().await;
            let outbox =
                rig.outbox(Batching::up_to(1)).quota(8 << 20).trim(trim).lane("logs", hanging);
            let outbox = outbox.lane("alarms", Lane::to(hanging).priority(Priority::rank(1)));
            let outbox = rig.launch(outbox).await.unwrap();
            let (alarms, logs) = (outbox.lane("alarms"), outbox.lane("logs"));
            for n in 0..200 {
                (if n % 20 == 0 { &alarms } else { &logs }).push(&noise(60_000)).await.unwrap();
            }
            let [alarms, logs] = [alarms.status().await, logs.status().await]
                .map(|lane| lane.unwrap().unwrap().figures);
            assert_eq!((alarms.pending, alarms.trimmed), (10, 0));
            assert!(logs.pending > 2 && logs.trimmed > 100, "{logs:?}");
            assert_eq!(ledger(&outbox).await.iter().sum::<u64>(), 200);
        });
    }
}

#[test]
fn a_push_that_waits_gets_room_once_the_backlog_is_old_enough_to_trim() {
    rig(async |rig| {
        let outbox = rig.outbox(Batching::up_to(1)).quota(8 << 20).catch_all(rig.recorder.clone());
        let outbox = rig.try_start(outbox.trim(Trim::age(secs(100), secs(50)))).await.unwrap();
        outbox.pause().await.unwrap();
        let item = noise(500_000);
        while outbox.try_push(&item).await.is_ok() {}
        tokio::time::timeout(secs(200), outbox.push(&item)).await.expect("it is trimmed").unwrap();
        assert!(rig.kit.elapsed() > secs(100));
    });
}

#[test]
fn a_push_that_waits_gets_room_once_the_batch_in_flight_has_failed() {
    rig(async |rig| {
        let (destination, mut offers) = offers();
        let outbox = rig.outbox(Batching::up_to(50)).quota(8 << 20).trim(Trim::when_full());
        let outbox = outbox.backoff(steady(secs(3600))).deliver_to(destination);
        let (outbox, item) = (rig.launch(outbox).await.unwrap(), noise(1_500_000));
        outbox.push_all((0..50).map(|_| noise(60_000))).await.unwrap();
        let (offer, mut push) = (offers.next().await, std::pin::pin!(outbox.push(&item)));
        assert!(tokio::time::timeout(secs(10), &mut push).await.is_err());
        drop(offer);
        tokio::time::timeout(secs(10), push).await.expect("it is trimmed").unwrap();
        assert_eq!(ledger(&outbox).await, [0, 1, 0, 50, 0]);
    });
}

#[test]
fn a_slow_resolver_holds_up_no_other_lane_at_a_start_with_nothing_to_trim() {
    rig(async |rig| {
        let outbox = rig.try_start(rig.outbox(Batching::up_to(1))).await.unwrap();
        outbox.pause().await.unwrap();
        outbox.lane("slow").set(rig.recorder.clone()).await.unwrap();
        outbox.lane("slow").push("a").await.unwrap();
        outbox.push("b").await.unwrap();
        rig.stop().await;

        let outbox = rig.outbox(Batching::up_to(1)).trim(Trim::when_full());
        rig.try_start(outbox.resolve_with(async |_| std::future::pending().await)).await.unwrap();
        rig.kit.settle().await;
        assert_eq!(rig.recorder.items(), ["b"]);
    });
}

#[test]
fn a_lane_that_is_never_trimmed_takes_the_others_room_and_then_waits() {
    rig(async |rig| {
        let (told, dropped) = std::sync::mpsc::channel();
        let alarms = Lane::to(rig.recorder.clone()).priority(Priority::rank(1)).never_trim();
        let outbox = rig.outbox(Batching::up_to(1)).quota(8 << 20).trim(Trim::when_full());
        let outbox = outbox.lane("alarms", alarms).lane("logs", rig.recorder.clone());
        let outbox = outbox.on_event(move |event| {
            if let Event::Trimmed { lanes, .. } = event {
                lanes.clone().into_iter().for_each(|lane| told.send(lane).unwrap());
            }
        });
        let outbox = rig.launch(outbox).await.unwrap();
        outbox.pause().await.unwrap();
        outbox.lane("logs").push_all((0..20).map(|_| noise(60_000))).await.unwrap();

        let (alarms, mut stored) = (outbox.lane("alarms"), 0);
        while tokio::time::timeout(secs(60), alarms.push(&noise(60_000))).await.is_ok() {
            stored += 1;
            assert!(stored < 200, "its pushes never wait");
        }
        assert_eq!(ledger(&outbox).await, [0, stored, 0, 20, 0]);
        let (tags, counts): (Vec<_>, Vec<u64>) = dropped.try_iter().unzip();
        assert!(tags.iter().all(|tag| &**tag == "logs") && counts.iter().sum::<u64>() == 20);
    });
}

#[test]
fn a_backlog_is_not_trimmed_until_its_settings_are_known_to_allow_it() {
    for trim in [Trim::batches(1, 0), Trim::age(secs(10), secs(5))] {
        rig(async |rig| {
            let outbox = rig.start(Batching::up_to(1)).await;
            outbox.pause().await.unwrap();
            for tag in ["alarms", "logs"] {
                outbox.lane(tag).set(rig.recorder.clone()).await.unwrap();
                outbox.lane(tag).push_all(numbers(0..3)).await.unwrap();
            }
            rig.stop().await;
            rig.kit.advance(secs(60)).await;

            let outbox = rig.outbox(Batching::up_to(1)).trim(trim);
            let outbox = outbox.resolve_with(async |_| Err("the database is down".into()));
            let outbox = rig.try_start(outbox).await.unwrap();
            outbox.pause().await.unwrap();
            rig.kit.advance(secs(60)).await;
            assert_eq!(ledger(&outbox).await, [0, 6, 0, 0, 0]);

            let lane = Lane::to(rig.recorder.clone());
            outbox.lane("logs").set(lane.clone()).await.unwrap();
            outbox.lane("alarms").set(lane.never_trim()).await.unwrap();
            outbox.lane("alarms").push("3").await.unwrap();
            rig.kit.settle().await;
            assert_eq!(ledger(&outbox).await, [0, 4, 0, 3, 0]);
        });
    }
}

#[test]
fn a_stuck_lane_that_is_spared_costs_a_healthy_one_nothing() {
    for trim in [Trim::when_full(), Trim::batches(10, 5), Trim::bytes(1 << 20, 1 << 19)] {
        rig(async |rig| {
            let outbox = rig.outbox(Batching::up_to(1)).quota(8 << 20).trim(trim);
            let alarms = Lane::to(Recorder::default()).priority(Priority::rank(1)).never_trim();
            let outbox = rig.try_start(outbox.lane("alarms", alarms)).await.unwrap();
            let (alarms, item) = (outbox.lane("alarms"), noise(60_000));
            alarms.pause().await.unwrap();
            while alarms.try_push(&item).await.is_ok() {}
            let logging = async {
                for item in numbers(0..30) {
                    outbox.push(&item).await.unwrap();
                    rig.kit.advance(ms(100)).await;
                }
            };
            tokio::select! {
                pushed = alarms.push(&item) => panic!("a full lane gave {pushed:?}"),
                () = logging => assert_eq!(rig.recorder.items(), numbers(0..30)),
            }
        });
    }
}

#[test]
fn nothing_is_trimmed_for_an_item_that_the_store_could_never_hold() {
    rig(async |rig| {
        let outbox = rig.outbox(Batching::up_to(1)).quota(8 << 20).trim(Trim::when_full());
        let outbox = rig.try_start(outbox).await.unwrap();
        outbox.pause().await.unwrap();
        outbox.push_all(numbers(0..20)).await.unwrap();
        let (pushed, ()) = tokio::join!(outbox.push(&noise(4_000_000)), async {
            rig.kit.advance(secs(60)).await;
            outbox.resume().await.unwrap();
        });
        assert!(!pushed.unwrap_err().is_transient());
        assert_eq!(ledger(&outbox).await, [20, 0, 0, 0, 0]);
    });
}
