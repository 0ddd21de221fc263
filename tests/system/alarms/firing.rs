//! Setting, moving and cancelling alarms, and how they reach the listener.

use callboard::alarms::{AlarmError, AlarmId};
use futures_util::future::join_all;
use tracing::Instrument;

use super::*;

#[test]
fn alarms_fire_in_time_order_and_never_early() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        let id = alarms.set(Alarm::after(30 * SECOND, 3)).await.unwrap();
        let others = [rig.at(20, 2), rig.at(5, 1), Alarm::at(rig.zero - 400 * DAY, 0)];
        assert_eq!(alarms.set_all(others).await.unwrap(), 3);
        assert_eq!(rig.fired_after(30 * SECOND - MILLI).await, [(0, 0), (1, 5), (2, 20)]);

        let [(_, last)] = &rig.offers_after(MILLI).await[..] else { panic!() };
        assert_eq!((&last.id, last.due, last.attempt), (&id, rig.zero + 30 * SECOND, 1));
        let status = alarms.status().await.unwrap();
        assert_eq!((status.pending, status.done), (0, 4));
    });
}

#[test]
fn an_alarm_years_ahead_fires_on_the_second() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start_with(rig.alarms().clock_check(30 * DAY)).await;
        alarms.set(rig.at(100_000_000, 1)).await.unwrap();
        assert_eq!(rig.fired_after(100_000_000 * SECOND).await, [(1, 100_000_000)]);
    });
}

#[test]
fn an_id_replaces_moves_and_cancels_its_alarm() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        alarms.set_all([rig.at(1, 1).id("a"), rig.at(8, 2).id("a")]).await.unwrap();
        alarms.set(rig.at(2, 3).id("a").unless_set()).await.unwrap();
        let moved = alarms.set(rig.at(50, 4)).await.unwrap();
        let cancelled = alarms.set(rig.at(3, 5)).await.unwrap();

        assert!(alarms.move_to(&moved, rig.zero + 4 * SECOND).await.unwrap());
        assert_eq!(alarms.due(&moved).await.unwrap(), Some(rig.zero + 4 * SECOND));
        assert_eq!(AlarmId::from(cancelled.to_string()), cancelled);
        assert!(alarms.cancel(cancelled.to_string()).await.unwrap());
        assert_eq!(rig.fired_after(MINUTE).await, [(4, 4), (2, 8)]);

        // What has gone stays gone, also once another alarm has taken its room.
        alarms.set_all((0..3).map(|n| rig.at(100, n))).await.unwrap();
        for gone in [moved, cancelled, "a".into()] {
            assert!(!alarms.cancel(&gone).await.unwrap());
            assert!(!alarms.move_to(&gone, rig.zero).await.unwrap());
        }
    });
}

#[test]
fn changes_that_share_a_commit_apply_in_order() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        let (set, moved, cancelled, again) = tokio::join!(
            biased;
            alarms.set_all([rig.at(9, 1).id("a"), rig.at(9, 2).id("b")]),
            alarms.move_to("a", rig.zero + SECOND),
            alarms.cancel("b"),
            alarms.cancel("b"),
        );
        assert!(set.is_ok() && moved.unwrap() && cancelled.unwrap() && !again.unwrap());
        assert_eq!(rig.fired_after(MINUTE).await, [(1, 1)]);
    });
}

#[test]
fn a_change_outranks_the_call_that_is_running() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        let fails = Reaction::Slowly(5 * SECOND, Outcome::Retry("too late".into()));
        rig.react(1, [fails]);
        (2..=3).for_each(|n| rig.react(n, [Reaction::Slowly(5 * SECOND, Outcome::Done)]));
        alarms.set_all((1..=3).map(|n| rig.at(0, n).id(n.to_string()))).await.unwrap();
        assert_eq!(rig.payloads_after(SECOND).await, [1, 2, 3]);

        assert!(alarms.cancel("1").await.unwrap());
        assert!(alarms.move_to("2", rig.zero + 20 * SECOND).await.unwrap());
        alarms.set(rig.at(30, 4).id("3")).await.unwrap();
        assert_eq!(rig.fired_after(MINUTE).await, [(2, 20), (4, 30)]);
    });
}

#[test]
fn a_listener_can_set_its_own_alarm_again() {
    in_both_homes(async |rig| {
        let alarms = rig.alarms();
        let (handle, mut recorder) = (alarms.handle(), rig.recorder.clone());
        let count_down = async move |alarm: Fired<u32>| {
            if let Some(next) = alarm.payload.checked_sub(1) {
                handle.set(Alarm::after(SECOND, next).id(&alarm.id)).await.unwrap();
            }
            recorder.receive(alarm).await
        };
        let (_system, alarms) = start(alarms.deliver_to(count_down)).await;
        alarms.set(rig.at(0, 2)).await.unwrap();
        assert_eq!(rig.fired_after(MINUTE).await, [(2, 0), (1, 1), (0, 2)]);
    });
}

#[test]
fn batches_hold_what_is_due_and_wait_for_a_slow_listener() {
    in_both_homes(async |rig| {
        let (batches, kit) = (Arc::new(Mutex::new(Vec::new())), rig.kit.clone());
        let seen = batches.clone();
        let slow = async move |batch: Vec<Fired<u32>>| {
            let payloads: Vec<_> = batch.iter().map(|alarm| alarm.payload).collect();
            seen.lock().unwrap().push((kit.elapsed().as_secs(), payloads));
            kit.clock().sleep(10 * SECOND).await;
            Outcome::Done
        };
        let (_system, alarms) =
            start(rig.alarms().concurrency(2).deliver_batches_to(3, slow)).await;
        alarms.set_all((0..7).map(|n| rig.at(1, n)).chain([rig.at(30, 7)])).await.unwrap();
        rig.kit.advance(MINUTE).await;
        let expected = [(1, vec![0, 1, 2]), (1, vec![3, 4, 5]), (11, vec![6]), (30, vec![7])];
        assert_eq!(*batches.lock().unwrap(), expected);
    });
}

#[test]
fn a_holder_at_its_limit_refuses_new_alarms_until_one_has_gone() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start_with(rig.alarms().limit(3)).await;
        let stopped = alarms.set_all((1..=5).map(|n| rig.at(n, n).id(n.to_string()))).await;
        let stopped = stopped.unwrap_err();
        assert!(matches!(stopped.error, AlarmError::Full(3)) && stopped.error.changed_nothing());
        assert_eq!(stopped.set, 3);
        alarms.set(rig.at(4, 4).id("3")).await.unwrap();

        assert_eq!(rig.payloads_after(SECOND).await, [1]);
        let sets = join_all([5, 6].map(|n| alarms.set(rig.at(n, n)))).await;
        assert!(sets[0].is_ok() && sets[1].is_err());
        assert_eq!(rig.payloads_after(MINUTE).await, [2, 4, 5]);
    });
}

#[test]
fn the_holders_timer_keeps_no_callers_span_open() {
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    testkit::run(async |kit| {
        let (ring, rung) = std::sync::mpsc::channel();
        let listener = async move |_| {
            ring.send(tracing::Span::current().id()).unwrap();
            Outcome::Done
        };
        let (_system, alarms) = start(Alarms::in_memory().deliver_to(listener)).await;
        kit.settle().await;
        let request = async { tokio::join!(alarms.set(Alarm::after(MINUTE, ())), alarms.status()) };
        let (set, status) = request.instrument(tracing::info_span!("request")).await;
        assert!(set.is_ok() && status.unwrap().pending == 1);
        kit.advance(MINUTE).await;
        assert_eq!(rung.try_recv(), Ok(None));
    });
}

#[test]
fn a_stop_starts_no_call_that_it_does_not_wait_for() {
    in_both_homes(async |rig| {
        let (system, alarms) = rig.start_with(rig.alarms().concurrency(2)).await;
        rig.react(1, [Reaction::Slowly(SECOND, Outcome::Done)]);
        (2..=3).for_each(|n| rig.react(n, [Reaction::Hang]));
        alarms.set_all((1..=3).map(|n| rig.at(0, n))).await.unwrap();
        assert_eq!(rig.payloads_after(MILLI).await, [1, 2]);
        system.shutdown().await.unwrap();
        assert_eq!(rig.fired_after(MILLI).await, []);
    });
}

#[test]
fn a_stop_lets_short_calls_finish_and_says_what_is_left() {
    in_both_homes(async |rig| {
        let (system, alarms) = rig.start().await;
        rig.react(1, [Reaction::Slowly(SECOND, Outcome::Done)]);
        rig.react(2, [Reaction::Hang]);
        alarms.set_all([rig.at(0, 1), rig.at(0, 2), rig.at(100, 3)]).await.unwrap();
        assert_eq!(rig.payloads_after(MILLI).await, [1, 2]);

        let report = system.shutdown().await.unwrap().to_string();
        assert!(alarms.set(rig.at(0, 4)).await.unwrap_err().changed_nothing());
        if rig.folder.is_none() {
            let note = "app/alarms/holder: pending alarms dropped, as they were only in memory: 2";
            return assert_eq!(report, note);
        }
        assert_eq!(report, "app/alarms/holder: pending alarms left on disk: 2");
        let _running = rig.start().await;
        assert_eq!(rig.payloads_after(2 * MINUTE).await, [2, 3]);
    });
}
