//! How a call by name goes wrong, in terms that are safe to show any caller.

use std::fmt::Display;

use callboard_runtime::{CallError, CallErrorKind, ExitReason, Fault, Refusal};
use serde::de::DeserializeOwned;

/// An error that chooses the status of its reply. Any other error of a service has status 422.
pub trait ServiceError: Display {
    /// From 400 to 599, as in HTTP. Anything else counts as 500.
    fn status(&self) -> u16;
}

pub(crate) const USUAL_ERROR_STATUS: u16 = 422;

impl ServiceError for Fault {
    fn status(&self) -> u16 {
        self.status
    }
}

impl ServiceError for String {
    fn status(&self) -> u16 {
        USUAL_ERROR_STATUS
    }
}

/// Why a call by name gave no value. It holds no path, panic text or other internals.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Problem {
    /// What sort of problem it is, and so whether the call ran.
    pub kind: ProblemKind,
    /// From 400 to 599, as in HTTP.
    pub status: u16,
    /// What is wrong, for a person.
    pub message: String,
    /// The service's own error, in the format of the call.
    pub encoded_error: Option<Vec<u8>>,
}

/// The sorts of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProblemKind {
    /// No such service or method is exposed.
    NotFound,
    /// The request or its arguments cannot be used.
    Invalid,
    /// Authentication or an interceptor turned it down.
    Denied,
    /// There was no room for it.
    Busy,
    /// The service has stopped, or cannot be reached.
    Unavailable,
    /// Its deadline passed before its turn.
    Expired,
    /// It ran, and the service answered with an error.
    Service,
    /// The service failed, or its answer could not be sent. The outcome is unknown.
    Failed,
    /// No answer came in time. The outcome is unknown.
    TimedOut,
}

impl ProblemKind {
    const ALL: [(Self, &str, u16); 9] = [
        (Self::NotFound, "not_found", 404),
        (Self::Invalid, "invalid", 400),
        (Self::Denied, "denied", 403),
        (Self::Busy, "busy", 429),
        (Self::Unavailable, "unavailable", 503),
        (Self::Expired, "expired", 504),
        (Self::Service, "service", USUAL_ERROR_STATUS),
        (Self::Failed, "failed", 500),
        (Self::TimedOut, "timed_out", 504),
    ];

    /// Its name in a reply, such as `not_found`.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The kind with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|known| known.1 == name).map(|known| known.0)
    }

    /// Whether the handler is certain not to have run, so that a retry is safe.
    pub fn never_ran(self) -> bool {
        !matches!(self, Self::Service | Self::Failed | Self::TimedOut)
    }
}

impl Problem {
    /// Messages quote the caller's input, which can be as long as a request.
    const LONGEST_MESSAGE: usize = 1000;

    /// A problem with the usual status for its kind.
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > Self::LONGEST_MESSAGE {
            message =
                format!("{}...", &message[..message.floor_char_boundary(Self::LONGEST_MESSAGE)]);
        }
        Self { kind, status: ProblemKind::ALL[kind as usize].2, message, encoded_error: None }
    }

    /// A request that cannot be used.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Invalid, message)
    }

    /// Replaces the status. One outside 400 to 599 becomes 500.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: if (400..600).contains(&status) { status } else { 500 }, ..self }
    }

    /// The service's own error, from a call that was made in JSON.
    pub fn service_error<E: DeserializeOwned>(&self) -> Option<E> {
        serde_json::from_slice(self.encoded_error.as_ref()?).ok()
    }

    /// Logs a panic in the application's code, and hides its text from the caller.
    pub fn of_panic(reason: &ExitReason) -> Self {
        tracing::error!(%reason, "code that serves a call failed");
        Self::new(ProblemKind::Failed, "the call failed; the outcome is unknown")
    }

    /// What a typed handle's caller at `path` is told of this problem.
    pub fn into_call_error(self, path: std::sync::Arc<str>) -> CallError {
        use CallErrorKind::Refused;
        let kind = match self.kind {
            ProblemKind::NotFound | ProblemKind::Invalid => Refused(Refusal::Invalid),
            ProblemKind::Denied => Refused(Refusal::Vetoed),
            ProblemKind::Busy => Refused(Refusal::Full),
            ProblemKind::Unavailable => Refused(Refusal::Closed),
            ProblemKind::Expired => Refused(Refusal::Expired),
            ProblemKind::Service => CallErrorKind::Unreadable,
            ProblemKind::Failed => CallErrorKind::Unanswered,
            ProblemKind::TimedOut => CallErrorKind::TimedOut,
        };
        CallError::new(path, kind).because(Fault::new(self.status, self.message))
    }
}

/// A veto.
impl From<Fault> for Problem {
    fn from(Fault { status, message }: Fault) -> Self {
        Self::new(ProblemKind::Denied, message).with_status(status)
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        use CallErrorKind::Refused;
        use ProblemKind::{Busy, Expired, Failed, TimedOut, Unavailable};
        let (kind, message) = match (error.kind, &error.fault) {
            (Refused(Refusal::Vetoed), Some(fault)) => return Fault::clone(fault).into(),
            (Refused(Refusal::Invalid), Some(fault)) => {
                return Self::invalid(&fault.message).with_status(fault.status);
            }
            (Refused(Refusal::Full | Refusal::TimedOut), _) => {
                (Busy, "the service has too many calls waiting; the call never ran")
            }
            (Refused(Refusal::Expired), _) => (Expired, "the deadline passed; the call never ran"),
            _ if error.never_ran() => {
                (Unavailable, "the service is not available; the call never ran")
            }
            (CallErrorKind::TimedOut, _) => {
                (TimedOut, "no answer came in time; the outcome is unknown")
            }
            _ => (Failed, "the service failed; the outcome is unknown"),
        };
        Self::new(kind, message)
    }
}
