//! `Backoff` and `Deadlines`.

use std::time::{Duration, Instant};

use callboard::Deadlines;

use super::support::*;

fn waits(backoff: Backoff) -> Vec<u128> {
    (1..=5).map(|failures| backoff.jitter(0.0).wait(failures).as_millis()).collect()
}

#[test]
fn each_wait_adds_the_multiplier_times_the_last_up_to_the_cap() {
    let backoff = Backoff::new(secs(5), secs(30));
    assert_eq!(waits(backoff), [5000, 10_000, 20_000, 30_000, 30_000]);
    assert_eq!(waits(backoff.multiplier(0.5)), [5000, 7500, 11_250, 16_875, 25_312]);
    assert_eq!(waits(backoff.multiplier(0.0)), [5000; 5]);
}

#[test]
fn extreme_counts_and_waits_do_not_overflow() {
    let wait = |first, cap, failures| Backoff::new(first, cap).jitter(0.0).wait(failures);
    assert_eq!(wait(secs(1), secs(9), 0), secs(1));
    assert_eq!(wait(secs(1), secs(9), u32::MAX), secs(9));
    assert_eq!(wait(secs(0), secs(9), u32::MAX), secs(0));
    assert_eq!(wait(secs(1), Duration::MAX, u32::MAX), Duration::MAX);
}

#[test]
fn jitter_spreads_waits_below_the_cap() {
    let backoff = Backoff::new(secs(1), secs(10));
    let waits: Vec<_> = (0..1000).map(|_| backoff.wait(50)).collect();
    assert!(waits.iter().all(|wait| (secs(8)..=secs(10)).contains(wait)));
    assert!(waits.iter().any(|wait| *wait < secs(9)) && waits.iter().any(|wait| *wait > secs(9)));
}

#[test]
fn deadlines_come_out_when_due_in_order_of_time_and_then_of_insertion() {
    let (start, mut deadlines) = (Instant::now(), Deadlines::default());
    let ids = [(2, 'a'), (1, 'b'), (2, 'c'), (2, 'd'), (3, 'e')]
        .map(|(at, key)| deadlines.insert(start + secs(at), key));
    assert_eq!((deadlines.pop(start), deadlines.next()), (None, Some(start + secs(1))));
    assert_eq!((deadlines.cancel(ids[2]), deadlines.cancel(ids[2])), (Some('c'), None));
    let due: String = std::iter::from_fn(|| deadlines.pop(start + secs(2))).collect();
    assert_eq!((&*due, deadlines.cancel(ids[0])), ("bad", None));
    assert_eq!(deadlines.next(), Some(start + secs(3)));
}
