//! Where batches end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_store::queue::Closed;

const USUAL_BYTES: usize = 4 << 20;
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
    bytes: Option<usize>,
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
        Self { count, bytes: None, age: Duration::from_secs(1) }
    }

    /// Closes a batch when its oldest item has waited for `age`, or sooner at 4 MiB.
    pub const fn every(age: Duration) -> Self {
        Self::up_to(MOST_ITEMS).within(age)
    }

    /// Closes a batch when its oldest item has waited for `age`. The default is 1 s.
    pub const fn within(mut self, age: Duration) -> Self {
        self.age = age;
        self
    }

    /// Keeps a batch's encoded items within `bytes`, not counting separators. A larger item goes
    /// alone. The default is 4 MiB and the most is 64 MiB; a batch is held in memory to be sent.
    pub const fn bytes(mut self, bytes: usize) -> Self {
        self.bytes = Some(bytes);
        self
    }

    pub(crate) fn most_items(&self) -> usize {
        self.count
    }

    pub(crate) fn most_bytes(&self) -> usize {
        self.bytes.unwrap_or(USUAL_BYTES)
    }

    pub(crate) fn names_bytes(&self) -> bool {
        self.bytes.is_some()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let (count, bytes, age) = (self.count, self.most_bytes(), self.age);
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

/// What an application's own rule says of the next item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// It joins the open batch.
    No,
    /// The open batch closes without it, and it begins the next.
    Before,
    /// It is the last of the open batch.
    After,
}

type Rule<T> = Box<dyn FnMut(&T) -> Cut>;

/// A [`Batching`], and what makes the application's own rule for each batch.
pub(crate) struct Rules<T: ?Sized> {
    pub batching: Batching,
    pub own: Option<OwnRule<T>>,
}

pub(crate) type OwnRule<T> = Arc<dyn Fn() -> Rule<T> + Send + Sync>;

pub(crate) fn own_rule<T: ?Sized>(
    rule: impl FnMut(&T) -> Cut + Clone + Send + Sync + 'static,
) -> OwnRule<T> {
    Arc::new(move || Box::new(rule.clone()))
}

impl<T: ?Sized> Clone for Rules<T> {
    fn clone(&self) -> Self {
        Self { batching: self.batching, own: self.own.clone() }
    }
}

/// A closed batch: the next `count` items that were in none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct End {
    pub count: u32,
    pub closed: Closed,
}

/// The batch that is being filled. It counts items, and does not hold them.
pub(crate) struct OpenBatch<T: ?Sized> {
    pub rules: Rules<T>,
    own: Option<Rule<T>>,
    count: usize,
    bytes: usize,
    deadline: Option<Instant>,
}

impl<T: ?Sized> OpenBatch<T> {
    pub fn new(rules: Rules<T>) -> Self {
        Self { rules, own: None, count: 0, bytes: 0, deadline: None }
    }

    /// Adds an item of `size` bytes, and any batch that this closes to `ends`. Only the first item
    /// of a batch asks for the time.
    #[inline]
    pub fn push(
        &mut self,
        item: &T,
        size: usize,
        now: impl FnOnce() -> Instant,
        ends: &mut Vec<End>,
    ) {
        let batching = self.rules.batching;
        if self.bytes.saturating_add(size) > batching.most_bytes() {
            ends.extend(self.close(Closed::Bytes));
        }
        let mut cut = self.ask(item);
        if cut == Cut::Before && self.count > 0 {
            ends.extend(self.close(Closed::Rule));
            cut = self.ask(item);
        }
        self.deadline.get_or_insert_with(|| now() + batching.age.min(LONGEST_AGE));
        (self.count, self.bytes) = (self.count + 1, self.bytes + size);
        if self.count >= batching.count {
            ends.extend(self.close(Closed::Count));
        } else if self.bytes >= batching.most_bytes() {
            ends.extend(self.close(Closed::Bytes));
        } else if cut == Cut::After {
            ends.extend(self.close(Closed::Rule));
        }
    }

    #[inline]
    fn ask(&mut self, item: &T) -> Cut {
        let Some(make) = &self.rules.own else { return Cut::No };
        self.own.get_or_insert_with(|| make())(item)
    }

    /// When it is old enough to close, unless it is empty.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn expire(&mut self, now: Instant) -> Option<End> {
        self.deadline.filter(|deadline| *deadline <= now).and_then(|_| self.close(Closed::Age))
    }

    pub fn close(&mut self, closed: Closed) -> Option<End> {
        let end = self.deadline.take().map(|_| End { count: self.count as u32, closed });
        (self.count, self.bytes, self.own) = (0, 0, None);
        end
    }
}
