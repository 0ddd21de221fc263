//! Bad values are refused by name, and extreme ones do no harm.

use callboard::alarms::{MAX_PAYLOAD_BYTES, RangeFactory, RangeShape};

use super::*;

#[track_caller]
fn assert_names<T>(result: Result<T, impl ToString>, words: &str) {
    let error = result.err().expect("it should be refused").to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn a_bad_range_is_refused_with_its_value() {
    let factory =
        |duration, interval| RangeFactory::<SystemTime>::times(RangeShape::new(duration, interval));
    let hour = SignedDuration::from_hours(1);
    assert_names(factory(SignedDuration::ZERO, SECOND), "duration must not be zero, got 0s");
    assert_names(factory(hour, Duration::ZERO), "interval must be longer than 0s, got 0s");
    assert_names(factory(hour, MILLI), "got an interval of 1ms in 3600s");
    assert_names(factory(SignedDuration::MIN, DAY), "within 500 years, got 2562047788015215h");
    assert_names(factory(hour, SECOND).unwrap().range(ends_of_time()[1]), "got 1h from");
}

#[test]
fn a_range_takes_extreme_times_calmly() {
    let ([first, last], now) = (ends_of_time(), date("2030-01-01T00:00Z"));
    let shape = RangeShape::new(SignedDuration::from_hours(1), Duration::MAX);
    let shape = shape.delay(Duration::MAX).complete_timeout(Duration::MAX);
    let mut range = RangeFactory::times(shape).unwrap().range(now).unwrap();
    assert_eq!(range.time_to_next(now), Duration::MAX);
    assert_eq!(range.add_all([first, now, last]), [first, last]);
    assert!(range.time_to_next(first) > DAY && !range.is_expired(last));
    assert!(range.extract(first).results.is_empty());
    assert_eq!(range.extract(last).results, [now]);
}

#[test]
fn a_bad_schedule_is_refused_with_its_value() {
    assert_names(Repeat::every(Duration::from_micros(5)), "at least 1ms, got 5µs");
    for pattern in ["", "soon", "61 * * * *", "* * * *", "*/0 * * * *", "é * * * *", "0 0 0 * *"] {
        assert_names(Repeat::cron(pattern, "UTC"), &format!("{pattern:?} is not valid"));
    }
    assert_names(Repeat::cron(&"1,".repeat(600), "UTC"), "at most 1024 bytes, got 1200");
    for zone in ["Mars/Olympus", "", "Etc/Unknown"] {
        assert_names(Repeat::cron("* * * * *", zone), &format!("got {zone:?}"));
    }
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    testkit::run(async |_| {
        let new = Alarms::<u32>::in_memory;
        let singly = |alarms: Alarms<u32>| alarms.deliver_to(async |_| Outcome::Done);
        let cases = [
            (singly(new().limit(0)), "the limit must be at least 1 alarm, got 0"),
            (singly(new().concurrency(0)), "concurrency must be from 1 to 4096, got 0"),
            (singly(new().timeout(Duration::ZERO)), "the listener's timeout must be longer"),
            (singly(new().clock_check(Duration::ZERO)), "the time between clock checks must be"),
            (singly(new().backoff(Backoff::new(DAY, SECOND))), "the first backoff wait must not"),
            (new().deliver_batches_to(0, async |_| Outcome::Done), "batch size must be from 1"),
        ];
        for (alarms, words) in cases {
            let mut app = Supervisor::new("app");
            app.child("alarms", alarms);
            assert_names(app.start().await, &format!("app/alarms: {words}"));
        }
    });
}

#[test]
fn a_bad_alarm_is_refused_and_those_before_it_are_set() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        assert_names(alarms.set(rig.at(0, 1).id("")).await, "1 to 255 bytes, got 0");
        let never = Alarm::repeating(Repeat::cron("0 0 30 2 *", "UTC").unwrap(), 1);
        assert_names(alarms.set(never).await, r#"got "0 0 30 2 *" in UTC"#);
        let long = "é".repeat(5000);
        assert!(!alarms.cancel(&long).await.unwrap());

        let three = [rig.at(1, 1), rig.at(1, 2).id(long), rig.at(1, 3)];
        assert_names(alarms.set_all(three).await, "(the 1 alarms before that are set)");
        assert_eq!(rig.payloads_after(MINUTE).await, [1]);
    });
    on_a_store(async |rig| {
        let (_system, alarms) = start(rig.alarms().deliver_to(async |_| Outcome::Done)).await;
        let large = Alarm::after(DAY, "x".repeat(MAX_PAYLOAD_BYTES));
        assert_names(alarms.set(large).await, "at most 65536 bytes, got 65541");
    });
}

#[test]
fn alarms_take_extreme_times_calmly() {
    in_both_homes(async |rig| {
        let alarms = rig.alarms().timeout(Duration::MAX).clock_check(Duration::MAX);
        let (system, alarms) = rig.start_with(alarms).await;
        let [first, last] = ends_of_time();
        let (rarely, minutely) = (Repeat::every(Duration::MAX), Repeat::cron("* * * * *", "UTC"));
        rig.react(2, [Reaction::Slowly(MILLI, Outcome::RetryAfter(Duration::MAX, "later".into()))]);
        let extremes = [
            Alarm::at(first, 1).repeat(minutely.unwrap()),
            rig.at(0, 2),
            rig.at(1, 3).repeat(rarely.unwrap()),
            Alarm::after(Duration::MAX, 4),
            Alarm::at(last, 5).id("last"),
        ];
        alarms.set_all(extremes).await.unwrap();
        assert_eq!(rig.payloads_after(MINUTE).await, [1, 2, 3, 1]);
        assert_eq!(alarms.due("last").await.unwrap(), Some(last));

        alarms.set_offset(SignedDuration::MIN).await.unwrap();
        assert!(rig.payloads_after(MINUTE).await.is_empty());
        alarms.set_offset(SignedDuration::MAX).await.unwrap();
        assert_eq!(rig.payloads_after(MINUTE).await, [1, 5]);
        assert_eq!(system.inspect().snapshot_of("app/alarms/holder").unwrap().restarts, 0);
    });
}
