//! Members' places on the line of virtual time.
//!
//! Members with the same level and stride take their turns in rotation, so they wait in a queue, and
//! only the heads of queues are compared. A turn then costs the same however many members there are.

use std::collections::HashMap;

use super::tournament::{ABSENT, Tournament};

pub(super) const INDEX_BITS: u32 = 20;
const TIME_BITS: u32 = 90;
/// Time is wound back from here. The longest stride is under a quarter of it.
const LATE: u128 = 1 << (TIME_BITS - 1);
const NONE: u32 = u32::MAX;

/// What the members of one queue have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pace {
    /// Lower goes first, whatever the time.
    pub level: u32,
    pub stride: u128,
    /// The only member, if its steps vary and so cannot keep a queue in order, or if its place in
    /// a shared queue would take too long to find.
    pub alone: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    /// When its next turn is.
    time: u128,
    queue: u32,
    /// Whether it is in its queue now.
    awake: bool,
    before: u32,
    after: u32,
}

/// Its members are linked in a ring, so the one before its head is the last.
#[derive(Debug)]
struct Queue {
    pace: Pace,
    clock: u32,
    head: u32,
    /// Asleep or awake.
    members: u32,
}

/// A member is known by its index, and has a place from `join` to `leave`.
#[derive(Debug)]
pub(super) struct Line {
    places: Vec<Place>,
    queues: Vec<Queue>,
    spare_queues: Vec<u32>,
    queue_of_pace: HashMap<Pace, u32>,
    heads: Tournament,
    /// The time of the last turn at each level, which does not move while a higher one has work.
    clocks: Vec<u128>,
    clock_of_level: HashMap<u32, u32>,
}

impl Line {
    pub fn new() -> Self {
        let (places, queues, spare_queues, queue_of_pace, clocks, clock_of_level) =
            Default::default();
        let heads = Tournament::new();
        Self { places, queues, spare_queues, queue_of_pace, heads, clocks, clock_of_level }
    }

    /// Adds a member, asleep, whose turn is `wait` from now.
    pub fn join(&mut self, index: u32, pace: Pace, wait: u128) {
        let clock = *self.clock_of_level.entry(pace.level).or_insert_with(|| {
            self.clocks.push(0);
            self.clocks.len() as u32 - 1
        });
        let queue = *self.queue_of_pace.entry(pace).or_insert_with(|| {
            let queue = Queue { pace, clock, head: NONE, members: 0 };
            let number = self.spare_queues.pop().unwrap_or(self.queues.len() as u32);
            self.heads.make_room_for(number as usize);
            set_or_push(&mut self.queues, number, queue);
            number
        });
        self.queues[queue as usize].members += 1;
        let time = self.clocks[clock as usize] + wait;
        let place = Place { time, queue, awake: false, before: NONE, after: NONE };
        set_or_push(&mut self.places, index, place);
    }

    /// How many members have this pace.
    pub fn members_at(&self, pace: Pace) -> u32 {
        self.queue_of_pace.get(&pace).map_or(0, |queue| self.queues[*queue as usize].members)
    }

    /// Removes a member. Gives whether it was awake, and how many strides away its turn was.
    pub fn leave(&mut self, index: u32) -> (bool, f64) {
        let Place { time, queue: number, awake, .. } = self.places[index as usize];
        self.sleep(index);
        let queue = &mut self.queues[number as usize];
        queue.members -= 1;
        if queue.members == 0 {
            self.queue_of_pace.remove(&queue.pace);
            self.spare_queues.push(number);
        }
        let wait = time.saturating_sub(self.clocks[queue.clock as usize]);
        (awake, wait as f64 / queue.pace.stride as f64)
    }

    #[inline]
    pub fn first(&self) -> Option<u32> {
        let least = Some(self.heads.least()).filter(|least| *least != ABSENT)?;
        Some(self.queues[least as usize % (1 << INDEX_BITS)].head)
    }

    /// The member after this one in its queue.
    #[inline]
    pub fn after(&self, index: u32) -> u32 {
        self.places[index as usize].after
    }

    /// Ends a member's turn, and moves it on by what `step` makes of its stride.
    #[inline]
    pub fn step(&mut self, index: u32, step: impl FnOnce(u128) -> u128) {
        let place = &mut self.places[index as usize];
        let Queue { pace, clock, head, .. } = self.queues[place.queue as usize];
        let now = &mut self.clocks[clock as usize];
        *now = place.time.max(*now);
        place.time += step(pace.stride);
        let (is_late, Place { queue, awake, .. }) = (*now >= LATE, *place);
        if awake {
            if head != index {
                self.unlink(index);
                self.link_after(NONE, index);
            }
            // Turning the ring makes its head the last.
            let Place { time, before, after, .. } = self.places[index as usize];
            self.places[index as usize].time = time.max(self.places[before as usize].time);
            self.queues[queue as usize].head = after;
        }
        self.enter(queue);
        if is_late {
            self.wind_back(clock);
        }
    }

    #[cold]
    fn wind_back(&mut self, clock: u32) {
        let by = std::mem::take(&mut self.clocks[clock as usize]);
        for place in &mut self.places {
            if self.queues[place.queue as usize].clock == clock {
                place.time = place.time.saturating_sub(by);
            }
        }
        (0..self.queues.len() as u32).for_each(|queue| self.enter(queue));
    }

    pub fn sleep(&mut self, index: u32) {
        let place = &mut self.places[index as usize];
        if std::mem::take(&mut place.awake) {
            let queue = place.queue;
            self.unlink(index);
            self.enter(queue);
        }
    }

    /// Puts a member in its queue. If it is not due first it goes last, unless its place is to be
    /// `exact`, which takes a search.
    pub fn wake(&mut self, index: u32, exact: bool) {
        let place = &mut self.places[index as usize];
        if std::mem::replace(&mut place.awake, true) {
            return;
        }
        let Queue { pace, clock, head, .. } = self.queues[place.queue as usize];
        // Just ahead of those that are due now, or a short sleep would cost it a whole round.
        place.time = place.time.max(self.clocks[clock as usize].saturating_sub(pace.stride >> 20));
        let Place { time, queue, .. } = *place;
        let is_later = |other: u32| other != NONE && self.places[other as usize].time > time;
        let first = self.places.get(head as usize).filter(|first| first.time <= time);
        let mut before = first.map_or(NONE, |first| first.before);
        while exact && is_later(before) {
            before = self.places[before as usize].before;
        }
        self.link_after(before, index);
        self.enter(queue);
    }

    fn unlink(&mut self, index: u32) {
        let Place { queue, before, after, .. } = self.places[index as usize];
        self.connect(before, after);
        let head = &mut self.queues[queue as usize].head;
        if *head == index {
            *head = if after == index { NONE } else { after };
        }
    }

    /// Also makes the member no earlier than the one before it, so that a queue stays in order.
    fn link_after(&mut self, before: u32, index: u32) {
        let Place { time, queue, .. } = self.places[index as usize];
        let (before, after) = match self.places.get(before as usize) {
            Some(&Place { time: earliest, after, .. }) => {
                self.places[index as usize].time = time.max(earliest);
                (before, after)
            }
            None => match std::mem::replace(&mut self.queues[queue as usize].head, index) {
                NONE => (index, index),
                head => (self.places[head as usize].before, head),
            },
        };
        self.connect(before, index);
        self.connect(index, after);
    }

    fn connect(&mut self, before: u32, after: u32) {
        self.places[before as usize].after = after;
        self.places[after as usize].before = before;
    }

    /// Enters a queue's head in the tournament.
    #[inline]
    fn enter(&mut self, number: u32) {
        let Queue { pace, head, .. } = &self.queues[number as usize];
        let key = self.places.get(*head as usize).map_or(ABSENT, |head| {
            (u128::from(pace.level) << TIME_BITS | head.time) << INDEX_BITS | u128::from(number)
        });
        self.heads.set(number as usize, key);
    }
}

fn set_or_push<T>(list: &mut Vec<T>, index: u32, value: T) {
    match list.get_mut(index as usize) {
        Some(old) => *old = value,
        None => list.push(value),
    }
}
