//! Where a holder's alarms lie, and how an id finds one.

use std::collections::HashMap;
use std::hint::black_box;
use std::iter;
use std::num::NonZeroU64;

use crate::id::{self, Form};
use crate::time::Nanos;
use crate::{AlarmId, Repeat};

/// So many slots are never given back, since that would save little.
const KEPT: usize = 4096;

/// A claim on one state of one slot. Any later change to the slot makes it void.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub slot: u32,
    stamp: u32,
}

/// Its size sets the holder's speed, so what most alarms lack is boxed.
pub(super) struct Slot<T> {
    /// The due time, in 12 bytes.
    due_high: i64,
    due_low: u32,
    pub failures: u32,
    stamp: u32,
    /// How many alarms it held before this one.
    generation: u32,
    extras: Option<Box<Extras>>,
    /// `None` while the slot is free.
    pub payload: Option<T>,
}

struct Extras {
    chosen: Option<AlarmId>,
    repeat: Option<Repeat>,
}

impl<T> Slot<T> {
    #[inline]
    pub fn due(&self) -> Nanos {
        Nanos::from(self.due_high) << 32 | Nanos::from(self.due_low)
    }

    #[inline]
    pub fn start_run(&mut self, due: Nanos) {
        (self.due_high, self.due_low, self.failures) = ((due >> 32) as i64, due as u32, 0);
    }

    #[inline]
    pub fn repeat(&self) -> Option<&Repeat> {
        self.extras.as_ref()?.repeat.as_ref()
    }
}

/// A generated id carries its slot's number, so only chosen ids need a map.
pub(super) struct Slots<T> {
    slots: Vec<Slot<T>>,
    /// It may also name slots that have been trimmed away.
    free: Vec<u32>,
    /// Where a new slot starts counting: past all trimmed ones, so that their ids and marks stay void.
    first_generation: u32,
    first_stamp: u32,
    len: usize,
    chosen: HashMap<AlarmId, u32>,
    origin: NonZeroU64,
}

impl<T> Slots<T> {
    pub fn new() -> Self {
        let (slots, free, chosen) = Default::default();
        Self {
            slots,
            free,
            first_generation: 0,
            first_stamp: 0,
            len: 0,
            chosen,
            origin: id::random(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn find(&self, id: &AlarmId) -> Option<u32> {
        if let Form::Generated { serial, .. } = id.0
            && self.slots.get(serial as u32 as usize).is_some_and(|slot| slot.payload.is_some())
            && self.id(serial as u32) == *id
        {
            return Some(serial as u32);
        }
        self.chosen.get(id).copied()
    }

    #[inline(always)]
    pub fn id(&self, slot: u32) -> AlarmId {
        let Slot { extras, generation, .. } = self.get(slot);
        let serial = u64::from(*generation) << 32 | u64::from(slot);
        match extras.as_deref() {
            Some(Extras { chosen: Some(id), .. }) => id.clone(),
            _ => AlarmId(Form::Generated { origin: self.origin, serial }),
        }
    }

    #[inline]
    pub fn get(&self, slot: u32) -> &Slot<T> {
        &self.slots[slot as usize]
    }

    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> &mut Slot<T> {
        &mut self.slots[slot as usize]
    }

    #[inline]
    pub fn is_valid(&self, mark: Mark) -> bool {
        self.slots.get(mark.slot as usize).is_some_and(|slot| slot.stamp == mark.stamp)
    }

    /// Pulls a slot into the processor's cache. Alarms fire in no order of their slots, and a tight
    /// loop of these waits for memory once where taking each in turn would wait every time.
    #[inline]
    pub fn warm(&self, mark: Mark) {
        let Some(slot) = self.slots.get(mark.slot as usize) else { return };
        black_box(slot.generation ^ slot.due_low ^ u32::from(slot.payload.is_some()));
    }

    /// Voids every earlier mark on `slot`.
    #[inline]
    pub fn mark(&mut self, slot: u32) -> Mark {
        let stamp = &mut self.get_mut(slot).stamp;
        *stamp = stamp.wrapping_add(1);
        Mark { slot, stamp: *stamp }
    }

    /// The `chosen` id must not be in use.
    #[inline(always)]
    pub fn insert(&mut self, chosen: Option<AlarmId>, repeat: Option<Repeat>, payload: T) -> u32 {
        let free = iter::from_fn(|| self.free.pop()).find(|n| (*n as usize) < self.slots.len());
        let number = free.unwrap_or_else(|| {
            let (due_high, due_low, failures, extras, payload) = Default::default();
            let (stamp, generation) = (self.first_stamp, self.first_generation);
            self.slots.push(Slot {
                due_high,
                due_low,
                failures,
                stamp,
                generation,
                extras,
                payload,
            });
            self.slots.len() as u32 - 1
        });
        self.len += 1;
        self.get_mut(number).payload = Some(payload);
        if chosen.is_some() || repeat.is_some() {
            self.chosen.extend(chosen.clone().map(|id| (id, number)));
            self.get_mut(number).extras = Some(Box::new(Extras { chosen, repeat }));
        }
        number
    }

    #[inline(always)]
    pub fn remove(&mut self, number: u32) -> Option<T> {
        let slot = &mut self.slots[number as usize];
        let payload = slot.payload.take()?;
        if let Some(id) = slot.extras.take().and_then(|extras| extras.chosen) {
            self.chosen.remove(&id);
        }
        // A slot that has run out of generations is retired, so that no id is given twice.
        if slot.generation < u32::MAX {
            slot.generation += 1;
            self.free.push(number);
        }
        self.mark(number);
        self.len -= 1;
        Some(payload)
    }

    /// Drops the free slots after the last that is in use, and says whether that gave memory back.
    pub fn trim(&mut self) -> bool {
        // A well-worn slot stays, or it would leave new ones few generations.
        let is_spare =
            |slot: &mut Slot<T>| slot.payload.is_none() && slot.generation < u32::MAX / 2;
        while self.slots.len() > KEPT
            && let Some(slot) = self.slots.pop_if(is_spare)
        {
            self.first_generation = self.first_generation.max(slot.generation);
            self.first_stamp = self.first_stamp.max(slot.stamp);
        }
        let count = self.slots.len();
        let shrinks = self.slots.capacity() > 4 * count.max(KEPT);
        if shrinks {
            self.free.retain(|number| (*number as usize) < count);
            self.free.shrink_to_fit();
            self.slots.shrink_to_fit();
            self.chosen.shrink_to_fit();
        }
        shrinks
    }

    /// The valid mark of each slot, or `None` if it is free.
    pub fn marks(&self) -> Vec<Option<Mark>> {
        let mark = |(slot, held): (u32, &Slot<T>)| {
            held.payload.is_some().then_some(Mark { slot, stamp: held.stamp })
        };
        (0..).zip(&self.slots).map(mark).collect()
    }
}
