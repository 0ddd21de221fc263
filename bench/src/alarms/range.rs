//! Adding items to a plain structure, and taking them out as the time moves on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant, SystemTime};

use callboard::alarms::{Packed, RangeFactory, RangeShape};

use super::Tally;
use crate::measure::{Cost, check, nanos_each};

pub const SPAN: Duration = Duration::from_secs(60);
const STEP: Duration = Duration::from_millis(100);

fn steps() -> impl Iterator<Item = Duration> {
    (1..).map(|n| STEP * n).take_while(|elapsed| *elapsed <= SPAN)
}

pub fn ours(offsets: &[u64]) -> Cost {
    let (origin, mut fired) = (SystemTime::now(), Tally::default());
    let pack = |&item: &u64| Packed { time: origin + Duration::from_nanos(item), item };
    let items: Vec<_> = offsets.iter().map(pack).collect();

    let start = Instant::now();
    let mut range = RangeFactory::packed(RangeShape::new(SPAN.try_into()?, STEP))?.range(origin)?;
    let rejected = range.add_all(items.iter().copied());
    for elapsed in steps() {
        range.extract(origin + elapsed).results.into_iter().for_each(|item| fired.add(item));
    }
    let time = start.elapsed();
    check(rejected.len() as u64, 0)?;
    fired.has_all_in_order(offsets)?;
    Ok(nanos_each(time, fired.count))
}

/// Its times are plain integers, which is the heap at its best.
pub fn heap(offsets: &[u64]) -> Cost {
    let (start, mut fired) = (Instant::now(), Tally::default());
    let mut heap = BinaryHeap::new();
    offsets.iter().for_each(|&offset| heap.push(Reverse((offset, offset))));
    for now in steps().map(|elapsed| elapsed.as_nanos() as u64) {
        while heap.peek().is_some_and(|Reverse((due, _))| *due <= now)
            && let Some(Reverse((_, item))) = heap.pop()
        {
            fired.add(item);
        }
    }
    let time = start.elapsed();
    fired.has_all_in_order(offsets)?;
    Ok(nanos_each(time, fired.count))
}
