//! Settings for a whole system.

use std::sync::Arc;
use std::time::Duration;

use crate::Unhandled;
use crate::mailbox::UnhandledHook;

/// Settings for a whole system, for [`Supervisor::start_with`](crate::Supervisor::start_with).
#[must_use]
pub struct SystemOptions {
    pub(super) on_unhandled: Option<UnhandledHook>,
    pub(super) shutdown_within: Duration,
    pub(super) stall_after: Duration,
}

impl Default for SystemOptions {
    fn default() -> Self {
        Self {
            on_unhandled: None,
            shutdown_within: Duration::from_secs(30),
            stall_after: Duration::from_millis(500),
        }
    }
}

impl SystemOptions {
    /// Calls `hook` for each message that was accepted and not handled, besides counting and
    /// logging it. The hook runs on the system's threads, so it must not block.
    pub fn on_unhandled(mut self, hook: impl Fn(Unhandled) + Send + Sync + 'static) -> Self {
        self.on_unhandled = Some(Arc::new(hook));
        self
    }

    /// The deadline for stopping the whole tree. The default is 30 s.
    pub fn shutdown_within(mut self, limit: Duration) -> Self {
        self.shutdown_within = limit;
        self
    }

    /// How long a handler may hold a shared thread before it is logged and counted as a stall. The
    /// default is 500 ms, and the least is 1 ms. One that holds it twice as long is always caught.
    pub fn stall_after(mut self, limit: Duration) -> Self {
        self.stall_after = limit.max(Duration::from_millis(1));
        self
    }
}
