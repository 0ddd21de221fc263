//! The calls and bytes that an endpoint has in hand, over all its threads.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use callboard_bundle::{Problem, ProblemKind};

use crate::Limits;

/// Calls are counted above this bit and bytes below it, so that one step changes both.
const CALL: u64 = 1 << 40;

pub(crate) struct Budget {
    used: AtomicU64,
    calls: u64,
    bytes: u64,
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        Self {
            used: AtomicU64::new(0),
            calls: limits.outstanding as u64,
            bytes: limits.buffered as u64,
        }
    }

    /// The calls and the bytes in hand.
    pub fn used(&self) -> (u64, u64) {
        let used = self.used.load(Relaxed);
        (used / CALL, used % CALL)
    }

    /// Counts bytes that cannot be refused, until they are [let go](Self::let_go).
    pub fn hold(&self, bytes: usize) {
        self.used.fetch_add(bytes as u64, Relaxed);
    }

    pub fn let_go(&self, bytes: usize) {
        self.used.fetch_sub(bytes as u64, Relaxed);
    }

    pub fn share(&self) -> Share<'_> {
        Share { budget: self, held: Cell::new(0), buffers: Cell::new(0) }
    }
}

/// What one request or one WebSocket holds. Dropping it gives all of that back.
pub(crate) struct Share<'a> {
    budget: &'a Budget,
    held: Cell<u64>,
    buffers: Cell<usize>,
}

impl Share<'_> {
    /// Takes room for one call whose arguments are `bytes` long.
    #[inline]
    pub fn admit(&self, bytes: usize) -> Result<(), Problem> {
        let used = self.add(CALL + bytes as u64);
        let Budget { calls, bytes: most_bytes, .. } = *self.budget;
        if used / CALL <= calls && used % CALL <= most_bytes {
            return Ok(());
        }
        self.release(bytes);
        Err(if used / CALL > calls { busy(calls, "calls") } else { busy(most_bytes, "bytes") })
    }

    /// Has the stream that a call answered with take over that call's place.
    pub fn admit_stream(&self) {
        self.add(CALL);
    }

    #[inline]
    pub fn release(&self, bytes: usize) {
        self.subtract(CALL + bytes as u64);
    }

    /// Notes the size of this connection's buffers. It is an error if they grew past the limit.
    pub fn note_buffers(&self, bytes: usize) -> Result<(), Problem> {
        let before = self.buffers.replace(bytes);
        if bytes < before {
            self.subtract((before - bytes) as u64);
        } else if bytes > before && self.add((bytes - before) as u64) % CALL > self.budget.bytes {
            return Err(busy(self.budget.bytes, "bytes"));
        }
        Ok(())
    }

    fn add(&self, amount: u64) -> u64 {
        self.held.update(|held| held + amount);
        self.budget.used.fetch_add(amount, Relaxed) + amount
    }

    fn subtract(&self, amount: u64) {
        self.held.update(|held| held - amount);
        self.budget.used.fetch_sub(amount, Relaxed);
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        if self.held.get() > 0 {
            self.subtract(self.held.get());
        }
    }
}

#[cold]
pub(crate) fn busy(limit: u64, of: &str) -> Problem {
    Problem::new(ProblemKind::Busy, format!("the endpoint is at its limit of {limit} {of}"))
}
