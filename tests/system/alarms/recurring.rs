//! Intervals, cron, missed runs and daylight saving.

use super::*;

fn every(seconds: u32) -> Repeat {
    Repeat::every(SECOND * seconds).unwrap()
}

/// The next runs of `pattern` in Paris, as the clocks there show them.
fn runs_in_paris(pattern: &str, from: &str, count: usize) -> Vec<String> {
    let repeat = Repeat::cron(pattern, "Europe/Paris").unwrap();
    let runs = std::iter::successors(Some(date(from)), |last| repeat.next_after(last)).skip(1);
    let local = |run| Timestamp::try_from(run).unwrap().in_tz("Europe/Paris").unwrap();
    runs.take(count).map(|run| local(run).strftime("%d %H:%M%:z").to_string()).collect()
}

#[test]
fn an_interval_does_not_drift_and_its_runs_do_not_overlap() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        rig.react(1, [3, 25].map(|seconds| Reaction::Slowly(SECOND * seconds, Outcome::Done)));
        let id = alarms.set(Alarm::repeating(every(10), 1)).await.unwrap();
        assert_eq!(rig.fired_after(MINUTE).await, [(1, 10), (1, 20), (1, 50), (1, 60)]);

        assert!(alarms.move_to(&id, rig.zero + 63 * SECOND).await.unwrap());
        assert_eq!(rig.fired_after(15 * SECOND).await, [(1, 63), (1, 73)]);
        assert!(alarms.cancel(id).await.unwrap());
        assert_eq!(rig.fired_after(MINUTE).await, []);
    });
}

#[test]
fn missed_runs_become_one_unless_they_are_to_be_made_up() {
    on_a_store(async |rig| {
        let schedules = || {
            let (skips, makes_up) = (every(60), every(60).catch_up());
            let skips = Alarm::repeating(skips, 1).id("skips").unless_set();
            [skips, Alarm::repeating(makes_up, 2).id("makes up").unless_set()]
        };
        let (system, alarms) = rig.start().await;
        alarms.set_all(schedules()).await.unwrap();
        system.shutdown().await.unwrap();

        rig.kit.advance(200 * SECOND).await;
        let (_system, alarms) = rig.start().await;
        alarms.set_all(schedules()).await.unwrap();
        let offers = rig.offers_after(MINUTE).await;
        let minutes = |payload| -> Vec<_> {
            let runs = offers.iter().filter(|(_, alarm)| alarm.payload == payload);
            runs.map(|(_, run)| run.due.duration_since(rig.zero).unwrap().as_secs() / 60).collect()
        };
        assert_eq!((minutes(1), minutes(2)), (vec![1, 4], vec![1, 2, 3, 4]));
    });
}

#[test]
fn a_schedule_that_is_set_at_every_start_keeps_its_run_until_its_rule_changes() {
    on_a_store(async |rig| {
        let mut fired = Vec::new();
        for (payload, period) in [(1, 60), (2, 60), (3, 60), (4, 25)] {
            let (system, alarms) = rig.start().await;
            alarms.set(Alarm::repeating(every(period), payload).id("report")).await.unwrap();
            fired.extend(rig.fired_after(35 * SECOND).await);
            system.shutdown().await.unwrap();
        }
        assert_eq!(fired, [(2, 60), (4, 130)]);
    });
}

#[test]
fn setting_a_schedule_again_neither_repeats_its_run_nor_forgets_its_failures() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        let set = async |payload| {
            alarms.set(Alarm::repeating(every(10), payload).id("report")).await.unwrap();
        };
        rig.react(1, [Reaction::Slowly(4 * SECOND, Outcome::RetryAfter(3 * SECOND, "".into()))]);
        set(1).await;
        assert_eq!(rig.fired_after(11 * SECOND).await, [(1, 10)]);
        set(2).await;
        assert_eq!(rig.fired_after(4 * SECOND).await, []);
        set(3).await;
        let [(at, run)] = &rig.offers_after(4 * SECOND).await[..] else { panic!() };
        assert_eq!((*at, run.attempt, run.payload), (rig.zero + 17 * SECOND, 2, 3));
        assert_eq!(rig.fired_after(SECOND).await, [(3, 20)]);
    });
}

#[test]
fn each_run_counts_its_own_attempts_and_a_rejection_gives_up_that_run_only() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        rig.react(1, [retry(), Reaction::Say(Outcome::Done), retry(), reject()]);
        alarms.set(Alarm::repeating(every(10), 1)).await.unwrap();
        let offers = rig.offers_after(35 * SECOND).await;
        assert_eq!(Vec::from_iter(offers.iter().map(|(_, run)| run.attempt)), [1, 2, 1, 2, 1]);
        let [dead] = &alarms.dead_letters(0).await.unwrap()[..] else { panic!() };
        assert_eq!((dead.due, &dead.payload), (rig.zero + 20 * SECOND, &Ok(1)));
    });
}

#[test]
fn cron_follows_its_zone_until_it_has_no_run_left() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start_with(rig.alarms().clock_check(DAY)).await;
        let repeat = Repeat::cron("0 0 9 30,31 3 * 2030", "Europe/Paris").unwrap();
        alarms.set(Alarm::repeating(repeat, 1)).await.unwrap();
        let times = Vec::from_iter(rig.offers_after(100 * DAY).await.into_iter().map(|(at, _)| at));
        assert_eq!(times, ["2030-03-30T08:00Z", "2030-03-31T07:00Z"].map(date));
        assert_eq!(alarms.status().await.unwrap().pending, 0);
    });
}

#[test]
fn a_fixed_time_of_day_runs_once_when_the_clocks_change() {
    let spring = runs_in_paris("30 2 * * *", "2030-03-30T00:00Z", 3);
    assert_eq!(spring, ["30 02:30+01:00", "31 03:00+02:00", "01 02:30+02:00"]);
    let autumn = runs_in_paris("30 2,14 * * *", "2030-10-26T20:00Z", 3);
    assert_eq!(autumn, ["27 02:30+02:00", "27 14:30+01:00", "28 02:30+01:00"]);
}

#[test]
fn a_wildcard_runs_whenever_the_clocks_match() {
    let spring = runs_in_paris("30 * * * *", "2030-03-31T00:00Z", 2);
    assert_eq!(spring, ["31 01:30+01:00", "31 03:30+02:00"]);
    let autumn = runs_in_paris("30 * * * *", "2030-10-27T00:00:00.5Z", 3);
    assert_eq!(autumn, ["27 02:30+02:00", "27 02:30+01:00", "27 03:30+01:00"]);
}

#[test]
fn the_next_run_is_the_same_from_any_time_before_it_when_the_clocks_change() {
    let changes = [
        ("Europe/Paris", "2030-03-30T22:00Z"),
        ("Europe/Paris", "2030-10-26T22:00Z"),
        ("Australia/Lord_Howe", "2030-04-06T12:00Z"),
        ("Australia/Lord_Howe", "2030-10-05T12:00Z"),
        ("America/Havana", "2030-03-10T02:00Z"),
        ("America/Havana", "2030-11-03T02:00Z"),
    ];
    let patterns = ["30 2 * * *", "15,45 0-3 * * *", "0 0 * * *", "*/20 * * * *", "* 2 * * *"];
    for (zone, from) in changes {
        for pattern in patterns {
            let repeat = Repeat::cron(pattern, zone).unwrap();
            let mut run = repeat.next_after(date(from)).unwrap();
            for now in (0..72).map(|n| date(from) + 5 * MINUTE * n) {
                while run <= now {
                    run = repeat.next_after(run).filter(|next| *next > run).unwrap();
                }
                assert_eq!(repeat.next_after(now), Some(run), "{pattern} in {zone} at {now:?}");
            }
        }
    }
}
