//! The rows that set alarms and fire them.

pub mod backlog;
mod delay_queue;
mod ours;
mod range;
mod sqlite;

use std::time::Duration;

use callboard::BoxError;

use self::ours::Home;
use crate::measure::{Cost, Row, check, tenfold};

const MILLION: usize = 1_000_000;
/// `DelayQueue` runs on the real clock, so its alarms are spread over a time that can be sat out.
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const BATCH: usize = 1024;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("range", Some(2.0), || range::ours(&offsets(MILLION, range::SPAN)))
            .peer("BinaryHeap", || range::heap(&offsets(MILLION, range::SPAN))),
        tenfold("range-10x", MILLION, |count| range::ours(&offsets(count, range::SPAN))),
        in_bulk("alarms", Some(2.0), SECOND),
        tenfold("alarms-10x", MILLION, |count| {
            ours::in_bulk(Home::Memory, &offsets(count, SECOND))
        }),
        // Only ours are spread over the day, which favours the peer.
        in_bulk("alarms-day", None, DAY),
        Row::new("alarms-single", None, || ours::singly(Home::Memory, &offsets(100_000, SECOND)))
            .peer("DelayQueue in a task", || delay_queue::singly(&offsets(100_000, SECOND))),
        Row::new("alarms-cancel", None, || ours::cancel(&offsets(100_000, DAY)))
            .peer("DelayQueue in a task", || delay_queue::cancel(&offsets(100_000, DAY))),
        Row::new("alarms-late", None, || ours::lateness(Home::Memory))
            .unit("µs")
            .slow()
            .peer("DelayQueue", delay_queue::lateness)
            .reference("ours on a store", || ours::lateness(Home::Store)),
        Row::new("alarms-disk", None, || ours::in_bulk(Home::Store, &offsets(100_000, DAY)))
            .slow()
            .peer("sqlite", || sqlite::set_and_fire(&offsets(100_000, DAY), 4096, 4096)),
        Row::new("alarms-disk-single", None, || ours::singly(Home::Store, &offsets(2000, DAY)))
            .peer("sqlite", || sqlite::set_and_fire(&offsets(2000, DAY), 1, 64)),
        backlog::row(),
    ]
}

fn in_bulk(name: &'static str, target: Option<f64>, spread: Duration) -> Row {
    Row::new(name, target, move || ours::in_bulk(Home::Memory, &offsets(MILLION, spread)))
        .peer("DelayQueue", || delay_queue::in_bulk(&offsets(MILLION, SECOND)))
}

/// Random times within `spread`, in nanoseconds. Each is also its alarm's payload.
fn offsets(count: usize, spread: Duration) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(7);
    (0..count).map(|_| random.u64(..spread.as_nanos() as u64)).collect()
}

/// The payloads that have fired.
#[derive(Default)]
struct Tally {
    count: u64,
    sum: u64,
    last: u64,
    out_of_order: u64,
}

impl Tally {
    #[inline]
    fn add(&mut self, payload: u64) {
        self.out_of_order += u64::from(payload < self.last);
        (self.count, self.sum, self.last) =
            (self.count + 1, self.sum.wrapping_add(payload), payload);
    }

    fn has_all(&self, offsets: &[u64]) -> Result<(), BoxError> {
        check(self.count, offsets.len() as u64)?;
        check(self.sum, offsets.iter().fold(0, |sum, offset| sum.wrapping_add(*offset)))
    }

    fn has_all_in_order(&self, offsets: &[u64]) -> Result<(), BoxError> {
        self.has_all(offsets).and(check(self.out_of_order, 0))
    }
}

/// The waits of the lateness row: far enough apart for the thread to park, and off the timer's grid.
fn idle_waits() -> impl Iterator<Item = Duration> {
    (0..300).map(|n| Duration::from_micros(200_000 + n * 3_370))
}

/// The 99th percentile in microseconds. `None` is an alarm that fired early, which fails the row.
fn percentile_99(lateness: Vec<Option<Duration>>) -> Cost {
    let mut lateness: Vec<_> =
        lateness.into_iter().collect::<Option<_>>().ok_or("an alarm fired early")?;
    check(lateness.len() as u64, idle_waits().count() as u64)?;
    lateness.sort();
    Ok(lateness[lateness.len() * 99 / 100].as_secs_f64() * 1e6)
}
