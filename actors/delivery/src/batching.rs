//! Where batches end.

use std::time::{Duration, Instant};

use callboard_store::queue::Closed;

const MOST_BYTES: usize = 64 << 20;
/// Keeps a batch of empty items, which have no bytes to count, within memory.
const MOST_ITEMS: usize = 10_000_000;
/// Anything longer is as good as never, and cannot overflow an instant.
const LONGEST_AGE: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// When a batch closes: at a count, a size or an age, whichever comes first.
///
/// The default is 1,000 items, 4 MiB or 1 s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Batching {
    count: usize,
    bytes: usize,
    age: Duration,
}

impl Default for Batching {
    fn default() -> Self {
        Self::up_to(1000)
    }
}

impl Batching {
    /// Closes a batch at `count` items, from 1 to 10,000,000.
    pub const fn up_to(count: usize) -> Self {
        Self { count, bytes: 4 << 20, age: Duration::from_secs(1) }
    }

    /// Closes a batch when its oldest item has waited for `age`. The default is 1 s.
    pub const fn within(mut self, age: Duration) -> Self {
        self.age = age;
        self
    }

    /// Keeps a batch's encoded items within `bytes`, not counting separators. A larger item goes
    /// alone. The default is 4 MiB and the most is 64 MiB; a batch is held in memory to be sent.
    pub const fn bytes(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Self { count, bytes, age } = *self;
        if count == 0 {
            Err("batch size must be at least 1, got 0".into())
        } else if count > MOST_ITEMS {
            Err(format!("batch size must be at most {MOST_ITEMS}, got {count}"))
        } else if !(1..=MOST_BYTES).contains(&bytes) {
            Err(format!("batch bytes must be from 1 to {MOST_BYTES}, got {bytes}"))
        } else if age.is_zero() {
            Err("batch age must be longer than 0s, got 0s".into())
        } else {
            Ok(())
        }
    }
}

/// A closed batch: the next `count` items that were in none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cut {
    pub count: u32,
    pub closed: Closed,
}

/// The batch that is being filled.
pub(crate) struct OpenBatch {
    rules: Batching,
    count: usize,
    bytes: usize,
    deadline: Option<Instant>,
}

impl OpenBatch {
    pub fn new(rules: Batching) -> Self {
        Self { rules, count: 0, bytes: 0, deadline: None }
    }

    /// Adds an item of `size` bytes, and any batch that this closes to `cuts`.
    #[inline]
    pub fn push(&mut self, size: usize, now: Instant, cuts: &mut Vec<Cut>) {
        if self.bytes + size > self.rules.bytes {
            cuts.extend(self.close(Closed::Bytes));
        }
        self.deadline.get_or_insert_with(|| now + self.rules.age.min(LONGEST_AGE));
        (self.count, self.bytes) = (self.count + 1, self.bytes + size);
        if self.count == self.rules.count {
            cuts.extend(self.close(Closed::Count));
        } else if self.bytes >= self.rules.bytes {
            cuts.extend(self.close(Closed::Bytes));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn expire(&mut self, now: Instant) -> Option<Cut> {
        self.deadline.filter(|deadline| *deadline <= now).and_then(|_| self.close(Closed::Age))
    }

    pub fn close(&mut self, closed: Closed) -> Option<Cut> {
        let cut = self.deadline.take().map(|_| Cut { count: self.count as u32, closed });
        (self.count, self.bytes) = (0, 0);
        cut
    }
}
