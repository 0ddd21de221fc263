//! What a shutdown left behind.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{ExitReason, Failure};

/// How long a cell has to answer a kill before its thread is taken to be blocked.
pub(crate) const GRACE: Duration = Duration::from_millis(250);

/// What was left when a system stopped.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// Why the root gave up, if it did.
    pub failure: Option<Failure>,
    /// The actors that have something to report, in the order they stopped.
    pub left: Vec<Leftover>,
}

/// One actor's part of a [`ShutdownReport`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leftover {
    /// The actor's path.
    pub path: Arc<str>,
    /// Messages that it had accepted and did not handle to the end during its stop.
    pub unhandled: u64,
    /// What went wrong as it stopped.
    pub failure: Option<ExitReason>,
    /// What it said with [`Context::leave_note`](crate::Context::leave_note).
    pub note: Option<String>,
}

/// A system that gave up, or that lost messages or cut an actor off as it stopped.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ShutdownError(pub ShutdownReport);

impl ShutdownReport {
    pub(crate) fn into_result(self) -> Result<Self, ShutdownError> {
        let lossless = self.left.iter().all(|left| left.unhandled == 0 && left.failure.is_none());
        if lossless && self.failure.is_none() { Ok(self) } else { Err(ShutdownError(self)) }
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let failure = self.failure.iter().map(|failure| format!("the system gave up: {failure}"));
        let mut parts: Vec<_> =
            failure.chain(self.left.iter().take(SHOWN).map(Leftover::to_string)).collect();
        if self.left.len() > SHOWN {
            parts.push(format!("and {} more actors", self.left.len() - SHOWN));
        }
        if parts.is_empty() {
            f.write_str("nothing was left")
        } else {
            f.write_str(&parts.join("; "))
        }
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unhandled = match self.unhandled {
            0 => None,
            1 => Some("1 message was not handled".to_owned()),
            count => Some(format!("{count} messages were not handled")),
        };
        let parts = [self.failure.as_ref().map(ToString::to_string), unhandled, self.note.clone()];
        write!(f, "{}: {}", self.path, parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
