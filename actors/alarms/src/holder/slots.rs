//! Where a holder's alarms lie, and how an id finds one.

use std::collections::HashMap;
use std::hint::black_box;
use std::num::NonZeroU64;
use std::time::SystemTime;

use crate::id::{Form, new_origin};
use crate::{AlarmId, Repeat};

pub(super) struct Entry<T> {
    pub due: SystemTime,
    pub failures: u32,
    pub is_out: bool,
    pub repeat: Option<Repeat>,
    pub payload: T,
}

/// A claim on one state of one slot. Any later change to the slot makes it void.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub slot: u32,
    stamp: u32,
}

struct Slot<T> {
    stamp: u32,
    held: Option<(AlarmId, Entry<T>)>,
}

/// A generated id carries its slot's number, so only chosen ids need a map.
pub(super) struct Slots<T> {
    slots: Vec<Slot<T>>,
    free: Vec<u32>,
    chosen: HashMap<AlarmId, u32>,
    origin: NonZeroU64,
    generated: u32,
}

impl<T> Slots<T> {
    pub fn new() -> Self {
        let (slots, free, chosen) = Default::default();
        Self { slots, free, chosen, origin: new_origin(), generated: 0 }
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub fn find(&self, id: &AlarmId) -> Option<u32> {
        if let Form::Generated { serial, .. } = id.0
            && self.get(serial as u32).is_some_and(|(held, _)| held == id)
        {
            return Some(serial as u32);
        }
        self.chosen.get(id).copied()
    }

    #[inline]
    pub fn get(&self, slot: u32) -> Option<&(AlarmId, Entry<T>)> {
        self.slots.get(slot as usize)?.held.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> Option<&mut (AlarmId, Entry<T>)> {
        self.slots.get_mut(slot as usize)?.held.as_mut()
    }

    #[inline]
    pub fn is_valid(&self, mark: Mark) -> bool {
        self.slots.get(mark.slot as usize).is_some_and(|slot| slot.stamp == mark.stamp)
    }

    /// Pulls a slot into the processor's cache. Alarms fire in no order of their slots, and a tight
    /// loop of these waits for memory once where taking each in turn would wait every time.
    #[inline]
    pub fn warm(&self, mark: Mark) {
        let Slot { stamp, held } = &self.slots[mark.slot as usize];
        black_box((*stamp, held.as_ref().map(|(id, entry)| (id.name().is_some(), entry.due))));
    }

    /// Voids every earlier mark on `slot`.
    #[inline]
    pub fn mark(&mut self, slot: u32) -> Mark {
        let stamp = &mut self.slots[slot as usize].stamp;
        *stamp = stamp.wrapping_add(1);
        Mark { slot, stamp: *stamp }
    }

    /// `id` must not be in use.
    #[inline]
    pub fn insert(&mut self, id: Option<AlarmId>, entry: Entry<T>) -> (AlarmId, u32) {
        let slot = self.free.pop().unwrap_or(self.slots.len() as u32);
        let id = match id {
            Some(id) => {
                self.chosen.insert(id.clone(), slot);
                id
            }
            None => self.generate(slot),
        };
        let held = Some((id.clone(), entry));
        match self.slots.get_mut(slot as usize) {
            Some(free) => free.held = held,
            None => self.slots.push(Slot { stamp: 0, held }),
        }
        (id, slot)
    }

    #[inline]
    fn generate(&mut self, slot: u32) -> AlarmId {
        self.generated = self.generated.wrapping_add(1);
        if self.generated == 0 {
            self.origin = new_origin();
        }
        let serial = u64::from(self.generated) << 32 | u64::from(slot);
        AlarmId(Form::Generated { origin: self.origin, serial })
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) -> Option<(AlarmId, Entry<T>)> {
        let (id, entry) = self.slots.get_mut(slot as usize)?.held.take()?;
        self.mark(slot);
        self.free.push(slot);
        if !self.chosen.is_empty() {
            self.chosen.remove(&id);
        }
        Some((id, entry))
    }

    /// Marks for the alarms that have been taken and not settled.
    pub fn out(&self) -> Vec<Mark> {
        let is_out = |slot: &Slot<T>| slot.held.as_ref().is_some_and(|(_, entry)| entry.is_out);
        let out = (0..).zip(&self.slots).filter(|(_, slot)| is_out(slot));
        out.map(|(number, slot)| Mark { slot: number, stamp: slot.stamp }).collect()
    }
}
