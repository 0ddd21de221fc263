//! Accounting for messages that were accepted and then not handled.

use std::any::Any;
use std::sync::Arc;

use crate::exit::guarded;
use crate::member::Vitals;

pub(crate) type UnhandledHook = Arc<dyn Fn(Unhandled) + Send + Sync>;

/// A message that a mailbox accepted and its actor did not handle to the end.
///
/// See [`SystemOptions::on_unhandled`](crate::SystemOptions::on_unhandled).
#[derive(Debug)]
#[non_exhaustive]
pub struct Unhandled {
    /// The actor it was sent to.
    pub path: Arc<str>,
    /// What became of it.
    pub cause: UnhandledCause,
    /// The message, to downcast to the actor's message type. It is `None` if a handler had taken
    /// it, or if it is out of reach on a blocked thread.
    pub message: Option<Box<dyn Any + Send>>,
}

/// Why a message was not handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnhandledCause {
    /// Its handler had begun when the actor failed or was cut off, or its connection was lost.
    Interrupted,
    /// It was still queued when the actor ended for good. It never ran.
    Discarded,
    /// It was one-way, and a remote service refused it or could not be reached. It never ran.
    Refused,
    /// It was one-way, and its method returned an `Err` that no caller could be given.
    Failed,
}

/// Counts and logs `messages`, and gives each to the system's hook.
pub(super) fn report(
    vitals: &Vitals,
    cause: UnhandledCause,
    messages: impl ExactSizeIterator<Item = Option<Box<dyn Any + Send>>>,
) {
    let count = messages.len();
    if count == 0 {
        return;
    }
    let path = vitals.path();
    vitals.count_unhandled(count as u64);
    tracing::warn!(actor = %path, count, ?cause, "messages were not handled");
    let hook = vitals.system().and_then(|system| system.on_unhandled.lock().clone());
    for message in messages {
        let unhandled = Unhandled { path: path.clone(), cause, message };
        // Both the hook and the message's destructor are the application's code.
        if let Err(reason) = guarded(|| hook.as_ref().map(|hook| hook(unhandled))) {
            tracing::error!(actor = %path, %reason, "disposing of an unhandled message failed");
        }
    }
}
