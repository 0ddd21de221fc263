//! Whose turn it is.
//!
//! Each member has a place on a line of virtual time, and the earliest goes next. A turn moves it
//! on by a stride that is the inverse of its shares. Equal strides give round robin, and strides
//! drawn from an exponential distribution give a weighted draw.

mod tournament;

use std::collections::HashMap;

use self::tournament::{ABSENT, Tournament};
use crate::{Order, Priority};

/// The most members of a [`Turns`], and so the most producers of a scheduler: 1,048,576.
pub const MAX_PRODUCERS: usize = 1 << SEAT_BITS;
const SEAT_BITS: u32 = 20;
const TIME_BITS: u32 = 90;
/// The stride of one share. That of the most shares still has eight digits.
const STRIDE: f64 = (1_u64 << 54) as f64;
/// Time is wound back from here. The longest stride is under a quarter of it.
const LATE: u128 = 1 << (TIME_BITS - 1);

/// Deals turns among members by [`Priority`]. It owns no timer and polls nothing.
///
/// ```
/// # use callboard_priority::{Order, Turns};
/// let mut turns = Turns::new(Order::Smooth);
/// turns.add(2, 'a')?;
/// turns.add(1, 'b')?;
/// let mut dealt = String::new();
/// while let Some((seat, member)) = turns.whose().filter(|_| dealt.len() < 6) {
///     dealt.push(*member);
///     turns.gave(seat);
/// }
/// assert_eq!(dealt, "abaaba");
/// # Ok::<(), String>(())
/// ```
#[derive(Debug)]
pub struct Turns<T> {
    order: Order,
    draws: fastrand::Rng,
    members: Vec<Option<Member<T>>>,
    vacant: Vec<u32>,
    added: u32,
    /// Level, time and seat of each member that is awake.
    awake: Tournament,
    /// The time of the last turn at each level, which does not move while a higher one has work.
    clocks: Vec<u128>,
    clock_of_level: HashMap<u32, u32>,
}

/// Names a member of a [`Turns`]. Once that has been removed, using this does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seat {
    index: u32,
    serial: u32,
}

#[derive(Debug)]
struct Member<T> {
    /// When its next turn is.
    time: u128,
    stride: u128,
    level: u32,
    clock: u32,
    serial: u32,
    awake: bool,
    penalised: bool,
    priority: Priority,
    value: T,
}

impl<T> Turns<T> {
    /// No members yet.
    pub fn new(order: Order) -> Self {
        let seed = if let Order::Random { seed } = order { seed } else { 0 };
        Self {
            order,
            draws: fastrand::Rng::with_seed(seed),
            members: Vec::new(),
            vacant: Vec::new(),
            added: 0,
            awake: Tournament::new(),
            clocks: Vec::new(),
            clock_of_level: HashMap::new(),
        }
    }

    /// Adds a member, awake. It gets no turns for the time before it came.
    pub fn add(&mut self, priority: impl Into<Priority>, value: T) -> Result<Seat, String> {
        let priority = priority.into();
        priority.check()?;
        if self.len() == MAX_PRODUCERS {
            return Err(format!("there may be at most {MAX_PRODUCERS} producers"));
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.awake.make_room_for(self.members.len());
            self.members.push(None);
            self.members.len() as u32 - 1
        });
        self.added = self.added.wrapping_add(1);
        let seat = Seat { index, serial: self.added };
        self.members[index as usize] = Some(Member {
            time: 0,
            stride: 0,
            level: 0,
            clock: 0,
            serial: seat.serial,
            awake: true,
            penalised: false,
            priority,
            value,
        });
        self.set_priority(seat, priority).map(|()| seat)
    }

    /// Removes a member.
    pub fn remove(&mut self, seat: Seat) -> Option<T> {
        member(&mut self.members, seat)?;
        self.awake.set(seat.index as usize, ABSENT);
        self.vacant.push(seat.index);
        self.members[seat.index as usize].take().map(|member| member.value)
    }

    /// Changes a member's priority, from the next turn on.
    pub fn set_priority(&mut self, seat: Seat, priority: Priority) -> Result<(), String> {
        priority.check()?;
        let Some(member) = member(&mut self.members, seat) else { return Ok(()) };
        let is_new = member.stride == 0;
        if !is_new && member.priority == priority {
            return Ok(());
        }
        let stayed = !is_new && member.level == priority.level();
        let old_stride = member.stride;
        (member.priority, member.level) = (priority, priority.level());
        member.penalised &= priority.has_penalty();
        member.set_stride(self.order);
        member.clock = *self.clock_of_level.entry(member.level).or_insert_with(|| {
            self.clocks.push(0);
            self.clocks.len() as u32 - 1
        });
        let now = self.clocks[member.clock as usize];
        // It keeps the part of its wait that is left, so that frequent changes cannot starve it.
        let wait = match self.order {
            _ if stayed => member.time.saturating_sub(now) as f64 / old_stride as f64,
            Order::Random { .. } => exponential(&mut self.draws),
            // The middle of a stride spreads turns most evenly.
            _ => 0.5,
        };
        member.time = now + (member.stride as f64 * wait) as u128;
        self.awake.set(seat.index as usize, member.key(seat));
        Ok(())
    }

    /// Whose turn it is, or `None` if all are asleep. It stays theirs until [`gave`](Self::gave),
    /// [`was_empty`](Self::was_empty) or [`sleep`](Self::sleep).
    #[inline]
    pub fn whose(&mut self) -> Option<(Seat, &mut T)> {
        let least = Some(self.awake.least()).filter(|least| *least != ABSENT)?;
        let index = least as usize % MAX_PRODUCERS;
        let member = self.members[index].as_mut()?;
        Some((Seat { index: index as u32, serial: member.serial }, &mut member.value))
    }

    /// Ends a turn that gave an item. Says whether that lifted a penalty.
    #[inline]
    pub fn gave(&mut self, seat: Seat) -> bool {
        self.end_turn(seat, false)
    }

    /// Ends a turn that gave nothing. Says whether that brought in a penalty.
    pub fn was_empty(&mut self, seat: Seat) -> bool {
        self.end_turn(seat, true)
    }

    #[inline]
    fn end_turn(&mut self, seat: Seat, empty: bool) -> bool {
        let Some(member) = member(&mut self.members, seat) else { return false };
        let changed = member.penalised != empty && member.priority.has_penalty();
        if changed {
            member.penalised = empty;
            member.set_stride(self.order);
        }
        let clock = &mut self.clocks[member.clock as usize];
        *clock = member.time.max(*clock);
        member.time += match self.order {
            Order::Random { .. } => (member.stride as f64 * exponential(&mut self.draws)) as u128,
            _ => member.stride,
        };
        self.awake.set(seat.index as usize, member.key(seat));
        if *clock >= LATE {
            let clock = member.clock;
            self.wind_back(clock);
        }
        changed
    }

    #[cold]
    fn wind_back(&mut self, clock: u32) {
        let by = std::mem::take(&mut self.clocks[clock as usize]);
        for (index, member) in (0..).zip(&mut self.members) {
            if let Some(member) = member.as_mut().filter(|member| member.clock == clock) {
                member.time = member.time.saturating_sub(by);
                self.awake.set(index as usize, member.key(Seat { index, serial: member.serial }));
            }
        }
    }

    /// Passes over a member until it is woken.
    pub fn sleep(&mut self, seat: Seat) {
        if let Some(member) = member(&mut self.members, seat).filter(|member| member.awake) {
            member.awake = false;
            self.awake.set(seat.index as usize, ABSENT);
        }
    }

    /// Deals to a member again. It gets no turns for the time that it slept.
    pub fn wake(&mut self, seat: Seat) {
        if let Some(member) = member(&mut self.members, seat).filter(|member| !member.awake) {
            // Just ahead of those that are due now, or a short sleep would cost it a whole round.
            let now = self.clocks[member.clock as usize].saturating_sub(1);
            (member.awake, member.time) = (true, member.time.max(now));
            self.awake.set(seat.index as usize, member.key(seat));
        }
    }

    /// A member's value.
    #[inline]
    pub fn get_mut(&mut self, seat: Seat) -> Option<&mut T> {
        member(&mut self.members, seat).map(|member| &mut member.value)
    }

    /// A member's shares, less any penalty in force.
    pub fn shares(&self, seat: Seat) -> Option<f64> {
        let member = self.members.get(seat.index as usize)?.as_ref()?;
        (member.serial == seat.serial).then(|| member.priority.shares_in_force(member.penalised))
    }

    /// Every member.
    pub fn iter(&self) -> impl Iterator<Item = (Seat, &T)> {
        (0..).zip(&self.members).filter_map(|(index, member)| {
            member.as_ref().map(|member| (Seat { index, serial: member.serial }, &member.value))
        })
    }

    /// How many members there are.
    pub fn len(&self) -> usize {
        self.members.len() - self.vacant.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[inline]
fn member<T>(members: &mut [Option<Member<T>>], seat: Seat) -> Option<&mut Member<T>> {
    members.get_mut(seat.index as usize)?.as_mut().filter(|member| member.serial == seat.serial)
}

fn exponential(draws: &mut fastrand::Rng) -> f64 {
    -(1.0 - draws.f64()).ln()
}

impl<T> Member<T> {
    fn set_stride(&mut self, order: Order) {
        let shares = self.priority.shares_in_force(self.penalised);
        let equal = order == Order::RoundRobin || shares == 0.0;
        self.stride = (if equal { STRIDE } else { STRIDE / shares }) as u128;
    }

    #[inline]
    fn key(&self, seat: Seat) -> u128 {
        let level = u128::from(self.level) << (TIME_BITS + SEAT_BITS);
        if self.awake { level | self.time << SEAT_BITS | u128::from(seat.index) } else { ABSENT }
    }
}
