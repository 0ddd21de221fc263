//! Why a send or a call did not go through.

use std::fmt;
use std::sync::Arc;

/// Why a mailbox did not take a message. The message never ran, so sending it again is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// There was no room, and the sender chose not to wait.
    #[error("the mailbox is full")]
    Full,
    /// There was no room before the timeout.
    #[error("the mailbox stayed full until the timeout")]
    TimedOut,
    /// The actor has ended for good, or is on its way to.
    #[error("the actor has stopped")]
    Closed,
}

/// A one-way send that was refused, with what was not sent.
#[derive(thiserror::Error)]
#[error("{path}: {refusal}")]
#[non_exhaustive]
pub struct SendError<M> {
    /// The actor it was meant for.
    pub path: Arc<str>,
    /// Why it was refused.
    pub refusal: Refusal,
    /// The message, or for a bulk send the messages that did not get in.
    pub message: M,
}

impl<M> SendError<M> {
    /// The same error without the message.
    pub fn without_message(self) -> SendError<()> {
        SendError { path: self.path, refusal: self.refusal, message: () }
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, refusal, .. } = self;
        f.debug_struct("SendError").field("path", path).field("refusal", refusal).finish()
    }
}

/// A call that got no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {kind}")]
#[non_exhaustive]
pub struct CallError {
    /// The actor that was called.
    pub path: Arc<str>,
    /// What went wrong.
    pub kind: CallErrorKind,
}

/// What went wrong with a call. [`CallError::never_ran`] says whether a retry is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallErrorKind {
    /// The mailbox did not take it.
    #[error("{0}; the call never ran")]
    Refused(Refusal),
    /// It was still queued when the actor ended for good.
    #[error("the actor stopped with the call still queued; it never ran")]
    Discarded,
    /// Its handler panicked.
    #[error("the handler panicked; the outcome is unknown")]
    Panicked,
    /// Its reply was dropped: by the handler, or because the actor failed or was cut off.
    #[error("the actor ended or dropped the reply without answering; the outcome is unknown")]
    Unanswered,
    /// The mailbox took it, and no answer came in time. It may still run.
    #[error("no answer came before the timeout; the outcome is unknown")]
    TimedOut,
}

impl CallError {
    /// Whether the handler is certain not to have run, now or later, so that a retry is safe.
    pub fn never_ran(&self) -> bool {
        matches!(self.kind, CallErrorKind::Refused(_) | CallErrorKind::Discarded)
    }
}
