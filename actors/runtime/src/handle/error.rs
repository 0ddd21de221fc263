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
    /// A route, an interceptor or a remote endpoint turned it down.
    #[error("it was vetoed")]
    Vetoed,
    /// Its deadline passed before its turn came.
    #[error("its deadline passed first")]
    Expired,
    /// There is no connection to the remote service.
    #[error("the service cannot be reached")]
    Unreachable,
    /// The remote service has no such method, or cannot take these arguments.
    #[error("the service cannot take it")]
    Invalid,
}

/// A reason that is meant for the caller's eyes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[error("{message}")]
pub struct Fault {
    /// The kind of trouble, numbered as in HTTP: from 400 to 599.
    pub status: u16,
    /// What is wrong.
    pub message: String,
}

impl Fault {
    /// A fault with this status and message.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

fn in_brackets(fault: Option<&Fault>) -> String {
    fault.map(|fault| format!(" ({fault})")).unwrap_or_default()
}

/// A one-way send that was refused, with what was not sent.
#[derive(thiserror::Error)]
#[error("{path}: {refusal}{}", in_brackets(.fault.as_deref()))]
#[non_exhaustive]
pub struct SendError<M> {
    /// The actor it was meant for.
    pub path: Arc<str>,
    /// Why it was refused.
    pub refusal: Refusal,
    /// The reason for a veto.
    pub fault: Option<Arc<Fault>>,
    /// The message, or for a bulk send the messages that did not get in.
    pub message: M,
}

impl<M> SendError<M> {
    /// The same error without the message.
    pub fn without_message(self) -> SendError<()> {
        SendError { path: self.path, refusal: self.refusal, fault: self.fault, message: () }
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
#[error("{path}: {kind}{}", in_brackets(.fault.as_deref()))]
#[non_exhaustive]
pub struct CallError {
    /// The actor that was called.
    pub path: Arc<str>,
    /// What went wrong.
    pub kind: CallErrorKind,
    /// The reason that an interceptor or the other end of a connection gave, if any.
    pub fault: Option<Arc<Fault>>,
}

/// What went wrong with a call. [`CallError::never_ran`] says whether a retry is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallErrorKind {
    /// It was turned down before its handler began.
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
    /// It was sent to a remote service, and the connection broke before the answer.
    #[error("the connection was lost; the outcome is unknown")]
    Disconnected,
    /// It ran at a remote service, and the answer does not fit the handle's type.
    #[error("the call ran, but its answer cannot be read")]
    Unreadable,
}

impl CallError {
    /// An error for a component to [fail a reply](crate::Reply::fail) with.
    pub fn new(path: Arc<str>, kind: CallErrorKind) -> Self {
        Self { path, kind, fault: None }
    }

    /// Adds the reason.
    #[must_use]
    pub fn because(self, fault: Fault) -> Self {
        Self { fault: Some(Arc::new(fault)), ..self }
    }

    /// Whether the handler is certain not to have run, now or later, so that a retry is safe.
    pub fn never_ran(&self) -> bool {
        matches!(self.kind, CallErrorKind::Refused(_) | CallErrorKind::Discarded)
    }
}
