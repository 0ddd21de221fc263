//! Whether a lane may store more.

/// Lanes up to this size are treated alike.
const SMALL_LANE: f64 = 4096.0;
/// The part of the room that the largest lanes leave to smaller ones.
const RESERVE: f64 = 0.25;

/// The part of the reserve that only a lane which holds nothing may use.
const FOR_EMPTY_LANES: f64 = 0.25;

/// Whose limit a push has met.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Full {
    Lane,
    Outbox,
}

/// An outbox's disk space, in bytes as the store charges them.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub capacity: u64,
    pub used: u64,
    /// Whether there is, or may come to be, more than one lane.
    pub is_shared: bool,
}

impl Room {
    /// Whether a lane that holds `held`, and has this `quota`, may add `size`.
    ///
    /// Each doubling of a lane's size shuts it out of another slice of the reserve. So lanes that get
    /// stuck, in whatever order, leave room for those that are keeping up.
    pub fn admits(&self, held: u64, quota: Option<u64>, size: u64) -> Result<(), Full> {
        if quota.is_some_and(|quota| held >= quota) {
            return Err(Full::Lane);
        }
        let capacity = self.capacity as f64;
        let mut free = self.capacity.saturating_sub(self.used + size) as f64;
        if self.is_shared && free < capacity * RESERVE {
            let doublings = |bytes: f64| (bytes / SMALL_LANE).log2();
            let part = doublings((held + size) as f64) / doublings(capacity).max(1.0);
            let least = if held > 0 { FOR_EMPTY_LANES } else { 0.0 };
            free -= capacity * RESERVE * (least + (1.0 - least) * part.clamp(0.0, 1.0));
        }
        // An empty outbox takes anything, or a large item would wait for ever.
        if free > 0.0 || self.used == 0 { Ok(()) } else { Err(Full::Outbox) }
    }
}
