//! Offsets, and a wall clock that steps.

use super::*;

#[test]
fn an_offset_of_three_seconds_fires_an_alarm_three_seconds_sooner() {
    in_both_homes(async |rig| {
        let (_system, alarms) =
            rig.start_with(rig.alarms().offset(SignedDuration::from_secs(3))).await;
        alarms.set_all([rig.at(10, 1), rig.at(20, 2)]).await.unwrap();
        assert_eq!(rig.fired_after(10 * SECOND).await, [(1, 7)]);
        alarms.set_offset(SignedDuration::from_secs(-5)).await.unwrap();
        assert_eq!(rig.fired_after(MINUTE).await, [(2, 25)]);
    });
}

#[test]
fn a_step_forward_fires_what_it_passed_once_and_in_order() {
    in_both_homes(async |rig| {
        rig.kit.set_wall(SystemTime::UNIX_EPOCH);
        let (_system, alarms) = rig.start().await;
        let in_1970 = Alarm::after(DAY, 1);
        alarms.set_all([Alarm::at(rig.zero - DAY, 2), in_1970, rig.at(30, 3)]).await.unwrap();
        rig.kit.set_wall(rig.zero);
        assert_eq!(rig.fired_after(MINUTE).await, [(1, 1), (2, 1), (3, 30)]);
    });
}

#[test]
fn a_step_back_fires_nothing_early_and_nothing_twice() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        let repeat = Repeat::every(20 * SECOND).unwrap();
        alarms.set_all([rig.at(5, 1), rig.at(15, 2), rig.at(8, 3).repeat(repeat)]).await.unwrap();
        assert_eq!(rig.fired_after(10 * SECOND).await, [(1, 5), (3, 8)]);

        rig.kit.set_wall(rig.zero - DAY);
        alarms.set(Alarm::after(SECOND, 4)).await.unwrap();
        assert_eq!(rig.payloads_after(MINUTE).await, [4]);
        rig.kit.set_wall(rig.zero);
        assert_eq!(rig.fired_after(30 * SECOND).await, [(2, 15), (3, 28)]);
    });
}

#[test]
fn backoff_takes_no_notice_of_the_wall_clock() {
    in_both_homes(async |rig| {
        let (_system, alarms) = rig.start().await;
        rig.react(1, vec![Reaction::Say(Outcome::RetryAfter(10 * SECOND, "busy".into())); 2]);
        alarms.set(rig.at(0, 1)).await.unwrap();
        assert_eq!(rig.payloads_after(Duration::ZERO).await, [1]);
        for wall in [rig.zero + DAY, rig.zero - DAY] {
            rig.kit.set_wall(wall);
            assert!(rig.payloads_after(9 * SECOND).await.is_empty());
            assert_eq!(rig.payloads_after(SECOND).await, [1]);
        }
    });
}
