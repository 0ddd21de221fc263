//! A time range beside a list that is sorted afresh at every step.

use callboard::alarms::{Packed, RangeFactory, RangeShape};
use fastrand::Rng;

use super::*;

/// Times are milliseconds from the boundary.
struct Model {
    start: i64,
    last: i64,
    delay: i64,
    timeout: i64,
    merges: bool,
    items: Vec<(i64, u8)>,
}

impl Model {
    fn extract(&mut self, now: i64) -> (Vec<u8>, usize) {
        let mut due: Vec<_> = self.items.extract_if(.., |(time, _)| *time <= now).collect();
        let count = due.len();
        due.sort_by_key(|(time, _)| *time);
        if self.merges {
            due.sort();
            due.dedup();
        }
        (due.iter().map(|(_, item)| *item).collect(), count - due.len())
    }

    fn time_to_next(&self, now: i64) -> i64 {
        let nearest = self.items.iter().map(|(time, _)| *time).min();
        match nearest {
            _ if now < self.start => nearest.unwrap_or(self.start) - now,
            None => (self.last + self.timeout - now).max(0),
            Some(nearest) if now < self.last => match (nearest - now).max(0) {
                wait if wait >= self.delay => wait,
                _ => self.delay.min(self.last - now),
            },
            Some(_) => 0,
        }
    }
}

#[test]
fn a_range_agrees_with_a_sorted_list() {
    let millis = |count: i64| Duration::from_millis(count as u64);
    // Around 1970, so that times on both sides of the epoch are covered.
    let at = |time: i64| SystemTime::UNIX_EPOCH - DAY + millis(DAY.as_millis() as i64 + time);
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let duration = random.i64(1..300) * if random.bool() { 1 } else { -1 };
        let (start, last) = (duration.min(0), duration.max(0));
        let (delay, timeout, merges) = (random.i64(0..20), random.i64(0..20), random.bool());
        let mut model = Model { start, last, delay, timeout, merges, items: Vec::new() };

        let interval = millis(random.i64(1..100));
        let shape = RangeShape::new(SignedDuration::from_millis(duration), interval);
        let shape = shape.delay(millis(delay)).complete_timeout(millis(timeout));
        let factory = RangeFactory::packed(shape).unwrap();
        let factory = if merges { factory.comparator(u8::cmp) } else { factory };
        let mut range = factory.range(at(0)).unwrap();

        let mut now = start - 20;
        for _ in 0..300 {
            if random.u8(..4) > 0 {
                let (time, item) = (random.i64(start - 5..last + 5), random.u8(..3));
                let fits = (start..last).contains(&time);
                model.items.extend(fits.then_some((time, item)));
                assert_eq!(range.add(Packed { time: at(time), item }).is_ok(), fits, "seed {seed}");
            } else {
                now += random.i64(-10..20);
                let fired = range.extract(at(now));
                assert_eq!((fired.results, fired.merged), model.extract(now), "seed {seed}");
            }
            let expired = now >= last + timeout;
            assert_eq!(
                (range.len(), range.is_expired(at(now)), range.is_complete(at(now))),
                (model.items.len(), expired, expired && model.items.is_empty()),
                "seed {seed}"
            );
            assert_eq!(range.time_to_next(at(now)), millis(model.time_to_next(now)), "seed {seed}");
        }
    }
}
