//! Whose turn it is.
//!
//! Each member has a place on a line of virtual time, and the earliest goes next. A turn moves it
//! on by a stride that is the inverse of its shares. Equal strides give round robin, and strides
//! drawn from an exponential distribution give a weighted draw.

mod line;
mod tournament;

use self::line::{INDEX_BITS, Line, Pace};
use crate::{Order, Priority};

/// The most members of a [`Turns`], and so the most producers of a scheduler: 1,048,576.
pub const MAX_PRODUCERS: usize = 1 << INDEX_BITS;
/// The stride of one share. That of the most shares still has eight digits.
const STRIDE: f64 = (1_u64 << 54) as f64;
/// The longest queue that a change of priority searches for a place in.
const LONGEST_SEARCH: u32 = 256;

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
    priorities: Vec<Priority>,
    vacant: Vec<u32>,
    added: u32,
    line: Line,
}

/// Names a member of a [`Turns`]. Once that has been removed, using this does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    index: u32,
    serial: u32,
}

/// Its priority is kept apart, so that a producer's turn touches one cache line here.
#[derive(Debug)]
#[repr(align(64))]
struct Member<T> {
    serial: u32,
    penalised: bool,
    value: T,
}

impl<T> Turns<T> {
    /// No members yet.
    pub fn new(order: Order) -> Self {
        let seed = if let Order::Random { seed } = order { seed } else { 0 };
        let (members, vacant, draws) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(seed));
        Self { order, draws, members, priorities: Vec::new(), vacant, added: 0, line: Line::new() }
    }

    /// Adds a member, awake. It gets no turns for the time before it came.
    pub fn add(&mut self, priority: impl Into<Priority>, value: T) -> Result<Seat, String> {
        let priority = priority.into();
        priority.check()?;
        if self.len() == MAX_PRODUCERS {
            return Err(format!("there may be at most {MAX_PRODUCERS} producers"));
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.members.push(None);
            self.priorities.push(priority);
            self.members.len() as u32 - 1
        });
        self.added = self.added.wrapping_add(1);
        let member = Member { serial: self.added, penalised: false, value };
        let pace = member.pace(priority, self.order, index);
        self.priorities[index as usize] = priority;
        self.members[index as usize] = Some(member);
        self.join(index, pace, None);
        self.line.wake(index, false);
        Ok(Seat { index, serial: self.added })
    }

    fn join(&mut self, index: u32, pace: Pace, strides: Option<f64>) {
        let strides = strides.unwrap_or_else(|| match self.order {
            Order::Random { .. } => exponential(&mut self.draws),
            // The middle of a stride spreads turns most evenly.
            _ => 0.5,
        });
        self.line.join(index, pace, (pace.stride as f64 * strides) as u128);
    }

    /// Removes a member.
    pub fn remove(&mut self, seat: Seat) -> Option<T> {
        member(&mut self.members, seat)?;
        self.line.leave(seat.index);
        self.vacant.push(seat.index);
        self.members[seat.index as usize].take().map(|member| member.value)
    }

    /// Changes a member's priority, from the next turn on.
    pub fn set_priority(&mut self, seat: Seat, priority: Priority) -> Result<(), String> {
        priority.check()?;
        if let Some(member) = member(&mut self.members, seat)
            && let old = std::mem::replace(&mut self.priorities[seat.index as usize], priority)
            && old != priority
        {
            let same_level = old.level() == priority.level();
            member.penalised &= priority.has_penalty();
            let mut pace = member.pace(priority, self.order, seat.index);
            if self.line.members_at(pace) > LONGEST_SEARCH {
                pace.alone = Some(seat.index);
            }
            // It keeps the part of its wait that is left, so that frequent changes cannot starve it.
            let (awake, strides) = self.line.leave(seat.index);
            self.join(seat.index, pace, same_level.then_some(strides));
            if awake {
                self.line.wake(seat.index, true);
            }
        }
        Ok(())
    }

    /// Whose turn it is, or `None` if all are asleep. It stays theirs until [`gave`](Self::gave),
    /// [`was_empty`](Self::was_empty) or [`sleep`](Self::sleep).
    #[inline]
    pub fn whose(&mut self) -> Option<(Seat, &mut T)> {
        let index = self.line.first()?;
        // Reading ahead in its queue now lets those cache misses overlap with this one's work.
        let later = self.line.after(self.line.after(index));
        std::hint::black_box((
            self.line.after(later),
            self.members[later as usize].as_ref().map(|member| member.serial),
        ));
        let member = self.members[index as usize].as_mut()?;
        Some((Seat { index, serial: member.serial }, &mut member.value))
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
        self.line.step(seat.index, |stride| match self.order {
            Order::Random { .. } => (stride as f64 * exponential(&mut self.draws)) as u128,
            _ => stride,
        });
        let priority = &self.priorities[seat.index as usize];
        let changed = member.penalised != empty && priority.has_penalty();
        if changed {
            member.penalised = empty;
            let pace = member.pace(*priority, self.order, seat.index);
            let (awake, strides) = self.line.leave(seat.index);
            self.join(seat.index, pace, Some(strides));
            if awake {
                self.line.wake(seat.index, false);
            }
        }
        changed
    }

    /// Passes over a member until it is woken.
    pub fn sleep(&mut self, seat: Seat) {
        if member(&mut self.members, seat).is_some() {
            self.line.sleep(seat.index);
        }
    }

    /// Deals to a member again. It gets no turns for the time that it slept.
    pub fn wake(&mut self, seat: Seat) {
        if member(&mut self.members, seat).is_some() {
            self.line.wake(seat.index, false);
        }
    }

    /// A member's value.
    pub fn get(&self, seat: Seat) -> Option<&T> {
        let member = self.members.get(seat.index as usize)?.as_ref()?;
        (member.serial == seat.serial).then_some(&member.value)
    }

    /// A member's value, to change.
    #[inline]
    pub fn get_mut(&mut self, seat: Seat) -> Option<&mut T> {
        member(&mut self.members, seat).map(|member| &mut member.value)
    }

    /// A member's shares, less any penalty in force.
    pub fn shares(&self, seat: Seat) -> Option<f64> {
        let member = self.members.get(seat.index as usize)?.as_ref()?;
        (member.serial == seat.serial)
            .then(|| self.priorities[seat.index as usize].shares_in_force(member.penalised))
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
    fn pace(&self, priority: Priority, order: Order, index: u32) -> Pace {
        let shares = priority.shares_in_force(self.penalised);
        let equal = order == Order::RoundRobin || shares == 0.0;
        Pace {
            level: priority.level(),
            stride: (if equal { STRIDE } else { STRIDE / shares }) as u128,
            alone: matches!(order, Order::Random { .. }).then_some(index),
        }
    }
}
