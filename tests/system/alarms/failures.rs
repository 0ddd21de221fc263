//! Listeners that fail, hang, panic and reject.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_failing_alarm_comes_again_with_backoff_and_blocks_no_other() {
    in_both_homes(async |rig| {
        let (system, alarms) = rig.start_with(rig.alarms().concurrency(1)).await;
        let later = Reaction::Say(Outcome::RetryAfter(20 * SECOND, "busy".into()));
        rig.react(1, [retry(), retry(), retry(), later]);
        alarms.set_all([rig.at(0, 1), rig.at(2, 2)]).await.unwrap();
        assert_eq!(rig.fired_after(10 * SECOND).await, [(1, 0), (1, 1), (2, 2), (1, 3), (1, 7)]);
        assert_eq!(health(&system), Health::Degraded("busy".into()));

        let [(at, last)] = &rig.offers_after(MINUTE).await[..] else { panic!() };
        assert_eq!((*at, last.due, last.attempt), (rig.zero + 27 * SECOND, rig.zero, 5));
        assert_eq!(health(&system), Health::Good);
        assert_eq!(alarms.status().await.unwrap().failed_attempts, 4);
    });
}

#[test]
fn a_call_that_hangs_or_panics_is_retried_and_blocks_no_other() {
    in_both_homes(async |rig| {
        let (system, alarms) = rig.start_with(rig.alarms().timeout(10 * SECOND)).await;
        rig.react(1, [Reaction::Hang]);
        rig.react(2, [Reaction::Panic]);
        alarms.set_all([rig.at(0, 1), rig.at(0, 2), rig.at(5, 3)]).await.unwrap();
        assert_eq!(rig.fired_after(MILLI).await, [(1, 0), (2, 0)]);
        let why = "the listener panicked: a bug in the listener";
        assert_eq!(health(&system), Health::Degraded(why.into()));
        assert_eq!(alarms.status().await.unwrap().calls, 1);

        assert_eq!(rig.fired_after(MINUTE).await, [(2, 1), (3, 5), (1, 11)]);
        assert_eq!(alarms.status().await.unwrap().pending, 0);
    });
}

#[test]
fn retries_that_hang_leave_calls_for_other_alarms() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start_with(rig.alarms().concurrency(4)).await;
        rig.react(1, vec![retry(); 8].into_iter().chain(vec![Reaction::Hang; 8]));
        alarms.set_all(vec![rig.at(0, 1); 8].into_iter().chain([rig.at(5, 2)])).await.unwrap();
        assert_eq!(rig.fired_after(10 * SECOND).await[8..], [(1, 1), (1, 1), (2, 5)]);

        rig.kit.advance(10 * MINUTE).await;
        assert_eq!(alarms.status().await.unwrap().done, 9);
    });
}

#[test]
fn an_alarm_that_fails_every_batch_ends_up_alone() {
    in_both_homes(async |rig| {
        let picky = async |batch: Vec<Fired<u32>>| match batch.iter().any(|a| a.payload == 5) {
            true => Outcome::Retry("5 is poison".into()),
            false => Outcome::Done,
        };
        let (_system, alarms) = start(rig.alarms().deliver_batches_to(16, picky)).await;
        alarms.set_all((0..16).map(|n| rig.at(1, n))).await.unwrap();
        rig.kit.advance(MINUTE).await;
        let status = alarms.status().await.unwrap();
        assert_eq!((status.done, status.pending), (15, 1));
    });
}

#[test]
fn an_alarm_that_is_alone_does_not_join_a_batch_of_newer_ones() {
    in_both_homes(async |rig| {
        let picky = async |batch: Vec<Fired<u32>>| match batch.iter().any(|a| a.payload == 0) {
            true => Outcome::Retry("0 is poison".into()),
            false => Outcome::Done,
        };
        let (_system, alarms) = start(rig.alarms().deliver_batches_to(4, picky)).await;
        // Its fourth attempt is at 7 s.
        alarms.set_all([rig.at(0, 0), rig.at(7, 1), rig.at(7, 2)]).await.unwrap();
        rig.kit.advance(7 * SECOND).await;
        let status = alarms.status().await.unwrap();
        assert_eq!((status.done, status.failed_attempts), (2, 4));
    });
}

#[test]
fn rejected_alarms_are_kept_until_they_are_purged() {
    in_both_homes(async |rig| {
        let (system, alarms) = rig.start().await;
        (1..=3).for_each(|n| rig.react(n, [reject()]));
        alarms.set_all((1..=4).map(|n| rig.at(n, n).id(format!("user {n}")))).await.unwrap();
        assert_eq!(rig.payloads_after(MINUTE).await, [1, 2, 3, 4]);
        assert_eq!(health(&system), Health::Degraded("dead letters: 3".into()));
        let inspect = system.inspect();
        let report = inspect.report("app/alarms/holder").await.unwrap();
        let figures =
            ["pending", "done", "rejected"].map(|name| report.get(name).cloned().unwrap());
        assert_eq!(figures, [0_u32, 1, 3].map(Into::into));

        let [second, _] = &alarms.dead_letters(1).await.unwrap()[..] else { panic!() };
        assert_eq!((second.id.name(), &second.payload), (Some("user 2"), &Ok(2)));
        assert_eq!((second.due, &*second.reason), (rig.zero + 2 * SECOND, "no such user"));
        assert_eq!(alarms.purge_dead_letters(second.number).await.unwrap(), 2);
        assert_eq!(alarms.dead_letters(0).await.unwrap().len(), 1);

        inspect.act("app/alarms/holder", "purge dead letters").await.unwrap();
        assert_eq!(alarms.dead_letters(0).await.unwrap(), []);
        assert_eq!(health(&system), Health::Good);
    });
}

#[test]
fn memory_keeps_the_latest_thousand_dead_letters_and_a_store_keeps_all() {
    in_both_homes(async |rig| {
        let refuse = async |_| Outcome::Reject("no".into());
        let (_system, alarms) = start(rig.alarms().deliver_batches_to(500, refuse)).await;
        alarms.set_all((0..1200).map(|n| rig.at(1, n))).await.unwrap();
        rig.kit.advance(SECOND).await;
        let kept = if rig.folder.is_some() { 1200 } else { 1000 };
        let status = alarms.status().await.unwrap();
        assert_eq!((status.rejected, status.dead_letters), (1200, kept));

        let first = alarms.dead_letters(0).await.unwrap();
        let rest = alarms.dead_letters(first[999].number).await.unwrap();
        assert_eq!((first.len() + rest.len()) as u64, kept);
    });
}

#[test]
fn alarms_in_memory_survive_a_restart_of_their_holder() {
    /// Copying it is the one piece of the application's code that the holder runs unguarded.
    struct Brittle(u32, Arc<AtomicBool>);

    impl Clone for Brittle {
        fn clone(&self) -> Self {
            assert!(self.0 != 2 || self.1.swap(true, Ordering::Relaxed), "a bug in `clone`");
            Self(self.0, self.1.clone())
        }
    }

    testkit::run(async |kit| {
        let (ring, rung) = std::sync::mpsc::channel();
        let listener = async move |alarm: Fired<Brittle>| {
            if (alarm.payload.0, alarm.attempt) == (1, 1) {
                std::future::pending::<()>().await;
            }
            ring.send(alarm.payload.0).unwrap();
            Outcome::Done
        };
        let (system, alarms) = start(Alarms::in_memory().deliver_to(listener)).await;
        let all = (1..=3).map(|n| Alarm::after(SECOND * n, Brittle(n, Arc::default())));
        alarms.set_all(all).await.unwrap();
        kit.advance(10 * SECOND).await;

        let mut fired: Vec<_> = rung.try_iter().collect();
        fired.sort_unstable();
        assert_eq!(fired, [1, 2, 3]);
        assert_eq!(system.inspect().snapshot_of("app/alarms/holder").unwrap().restarts, 1);
    });
}
