//! When an outbox drops its oldest batches.

use std::time::Duration;

/// Permission to drop the oldest batches, those of the lowest-ranked lanes first.
///
/// A batch in flight, the open batch, and lanes that are held or say [`never_trim`](crate::Lane::never_trim)
/// are spared. What is dropped is counted in the same commit, and reported as an [`Event`](crate::Event).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Trim {
    pub(crate) limit: Limit,
    pub(crate) mode: TrimMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Batches { max: u64, to: u64 },
    Bytes { max: u64, to: u64 },
    Age { max: Duration, to: Duration },
}

/// When a [`Trim`]'s limit is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrimMode {
    /// When the outbox starts, before it delivers anything.
    AtStart,
    /// Each time a batch closes, and while a push waits for room.
    OnReady,
    /// At both of those times.
    #[default]
    Both,
    /// Not at all.
    Never,
}

impl Trim {
    /// Above `max` batches, drops down to `trim_to`.
    pub fn batches(max: u64, trim_to: u64) -> Self {
        Self::new(Limit::Batches { max, to: trim_to })
    }

    /// Above `max` bytes of backlog, as stored, drops down to `trim_to`. It also does what
    /// [`when_full`](Self::when_full) does, in case the quota is reached first.
    pub fn bytes(max: u64, trim_to: u64) -> Self {
        Self::new(Limit::Bytes { max, to: trim_to })
    }

    /// Drops a tenth of the backlog whenever a push finds the outbox full. No lane that outranks
    /// the push is touched, but its own may be.
    pub fn when_full() -> Self {
        Self::bytes(u64::MAX, u64::MAX)
    }

    /// Once an item is older than `max`, drops the batches whose items are all older than `trim_to`.
    pub fn age(max: Duration, trim_to: Duration) -> Self {
        Self::new(Limit::Age { max, to: trim_to })
    }

    fn new(limit: Limit) -> Self {
        Self { limit, mode: TrimMode::default() }
    }

    /// When the limit is checked. The default is [`TrimMode::Both`].
    pub fn mode(mut self, mode: TrimMode) -> Self {
        self.mode = mode;
        self
    }

    pub(crate) fn applies(&self, at: TrimMode) -> bool {
        self.mode == at || self.mode == TrimMode::Both
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let (max, to) = match self.limit {
            Limit::Batches { max, to } | Limit::Bytes { max, to } if to > max => {
                (max.to_string(), to.to_string())
            }
            Limit::Age { max, to } if to > max => (format!("{max:?}"), format!("{to:?}")),
            Limit::Batches { max: 0, .. }
            | Limit::Bytes { max: 0, .. }
            | Limit::Age { max: Duration::ZERO, .. } => {
                return Err("the max of a trim must be above 0, got 0".into());
            }
            _ => return Ok(()),
        };
        Err(format!("trim_to must not be above the max of {max}, got {to}"))
    }
}
