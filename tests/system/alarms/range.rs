//! Known answers for a time range.

use callboard::alarms::{Packed, RangeFactory, RangeShape, TimeRange, Timed};

use super::*;

fn anchor() -> SystemTime {
    date("2030-06-01T12:00:00Z")
}

fn before(seconds: u32) -> SystemTime {
    anchor() - SECOND * seconds
}

fn shape() -> RangeShape {
    RangeShape::new(SignedDuration::from_secs(-60), 15 * SECOND)
        .delay(250 * MILLI)
        .complete_timeout(10 * SECOND)
}

fn holding(times: &[SystemTime]) -> TimeRange<SystemTime> {
    let mut range = RangeFactory::times(shape()).unwrap().range(anchor()).unwrap();
    assert!(range.add_all(times.iter().copied()).is_empty());
    range
}

#[test]
fn a_range_lies_on_the_side_of_its_boundary_that_its_duration_says() {
    let range = holding(&[]);
    assert_eq!((range.start(), range.last()), (before(60), anchor()));
    assert_eq!(range.duration(), SignedDuration::from_secs(-60));
    let waits = [range.interval(), range.delay(), range.complete_timeout()];
    assert_eq!(waits, [15 * SECOND, 250 * MILLI, 10 * SECOND]);

    let forward = RangeShape::new(SignedDuration::from_secs(60), SECOND);
    let range = RangeFactory::<SystemTime>::times(forward).unwrap().range(anchor()).unwrap();
    assert_eq!((range.start(), range.last()), (anchor(), anchor() + MINUTE));
}

#[test]
fn items_outside_the_range_are_handed_back_in_order() {
    let mut range = holding(&[]);
    let items = [anchor(), before(60), before(60) - MILLI, anchor() - MILLI];
    assert_eq!(range.add_all(items), [anchor(), before(60) - MILLI]);
    assert_eq!(range.extract(anchor()).results, [before(60), anchor() - MILLI]);
}

#[test]
fn an_item_fires_at_its_time_and_once() {
    let mut range = holding(&[before(4), before(40), before(5)]);
    assert!(range.extract(before(40) - Duration::from_nanos(1)).results.is_empty());
    assert_eq!(range.extract(before(40)).results, [before(40)]);
    assert_eq!(range.extract(before(5)).results, [before(5)]);
    assert_eq!(range.len(), 1);
}

#[test]
fn equal_results_of_one_instant_merge_only_with_a_comparator() {
    let [a, b, c] = [40, 5, 4].map(before);
    let all = holding(&[a, c, a, b, c, b]).extract(anchor());
    assert_eq!((all.results, all.merged), (vec![a, a, b, b, c, c], 0));

    let factory = RangeFactory::times(shape()).unwrap().comparator(SystemTime::cmp);
    let mut range = factory.range(anchor()).unwrap();
    assert!(range.add_all([a, c, a, b, c, b]).is_empty());
    let distinct = range.extract(anchor());
    assert_eq!((distinct.results, distinct.merged), (vec![a, b, c], 3));
}

#[test]
fn equal_results_at_different_times_both_fire() {
    let factory = RangeFactory::packed(shape()).unwrap().comparator(<&str>::cmp);
    let mut range = factory.range(anchor()).unwrap();
    assert!(
        range.add_all([55, 54].map(|ago| Packed { time: before(ago), item: "tea" })).is_empty()
    );
    assert!(range.extract(before(59)).results.is_empty());
    assert_eq!(range.extract(before(50)).results, ["tea", "tea"]);
}

#[test]
fn each_factory_form_finds_the_time_and_the_result() {
    #[derive(Debug, PartialEq)]
    struct Order(u32);

    impl Timed for Order {
        fn time(&self) -> SystemTime {
            before(self.0)
        }
    }

    fn fire<M, R>(factory: RangeFactory<M, R>, items: [M; 2]) -> Vec<R> {
        let mut range = factory.range(anchor()).unwrap();
        assert!(range.add_all(items).is_empty());
        range.extract(anchor()).results
    }

    let general = RangeFactory::new(shape(), |ago| before(*ago), |ago| format!("{ago} s ago"));
    assert_eq!(fire(general.unwrap(), [1, 2]), ["2 s ago", "1 s ago"]);
    let self_timed = RangeFactory::self_timed(shape()).unwrap();
    assert_eq!(fire(self_timed, [Order(1), Order(2)]), [Order(2), Order(1)]);
    let [late, early] = [1, 2].map(|ago| Timestamp::try_from(before(ago)).unwrap());
    assert_eq!(fire(RangeFactory::times(shape()).unwrap(), [late, early]), [early, late]);
}

#[test]
fn a_range_is_complete_once_it_is_expired_and_empty() {
    let (mut range, expiry) = (holding(&[before(4)]), anchor() + 10 * SECOND);
    assert!(!range.is_expired(expiry - MILLI) && !holding(&[]).is_complete(expiry - MILLI));
    assert!(range.is_expired(expiry) && !range.is_complete(expiry));
    assert_eq!(range.extract(expiry).results.len(), 1);
    assert!(range.is_complete(expiry));
}

#[test]
fn the_time_to_the_next_event_follows_its_table() {
    let (full, empty) = (holding(&[40, 5, 4].map(before)), holding(&[]));
    assert_eq!(full.time_to_next(before(70)), 30 * SECOND);
    assert_eq!(empty.time_to_next(before(70)), 10 * SECOND);
    assert_eq!(full.time_to_next(before(60)), 20 * SECOND);
    assert_eq!(empty.time_to_next(before(1)), 11 * SECOND);
    assert_eq!(full.time_to_next(before(1)), 250 * MILLI);
    assert_eq!(full.time_to_next(anchor() - 100 * MILLI), 100 * MILLI);
    assert_eq!(full.time_to_next(anchor()), Duration::ZERO);
    assert_eq!(empty.time_to_next(anchor() + DAY), Duration::ZERO);
}
