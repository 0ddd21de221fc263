//! Why a request got no answer.

use std::io::{self, ErrorKind};

use actix_http::error::ParseError;
use awc::error::{ConnectError, SendRequestError};

/// What kind of trouble kept a request from being answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// There is no route, or no answer from DNS. The request was not sent.
    Offline,
    /// A certificate, the proxy or the rule on private addresses stands in the way.
    Barred,
    /// Anything that may well pass, such as a timeout or a refused connection.
    Passing,
}

/// Carries a cause through awc, inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Known(Cause, String);

pub(crate) fn known(cause: Cause, why: impl Into<String>) -> io::Error {
    io::Error::other(Known(cause, why.into()))
}

/// Says why a request got no answer, as a cause and in words for an operator.
pub fn explain(error: &SendRequestError) -> (Cause, String) {
    use SendRequestError::{Connect, Response, Send, Timeout};
    match error {
        Connect(ConnectError::Io(error)) => (cause_of(error), format!("cannot connect: {error}")),
        Connect(ConnectError::Timeout) => (Cause::Passing, "cannot connect: timed out".into()),
        Connect(ConnectError::Disconnected) => {
            (Cause::Passing, "the connection was closed before an answer".into())
        }
        // In TLS 1.3, a server turns down a client's certificate after the handshake.
        Send(error) | Response(ParseError::Io(error)) => {
            (cause_of(error), format!("the connection failed: {error}"))
        }
        Timeout => (Cause::Passing, "no answer came in time".into()),
        other => (Cause::Passing, other.to_string()),
    }
}

pub(crate) fn cause_of(error: &io::Error) -> Cause {
    use ErrorKind::{AddrNotAvailable, HostUnreachable, NetworkDown, NetworkUnreachable};
    match (error.kind(), error.get_ref()) {
        (NetworkUnreachable | NetworkDown | HostUnreachable | AddrNotAvailable, _) => {
            Cause::Offline
        }
        (_, Some(inner)) if inner.is::<rustls::Error>() => Cause::Barred,
        (_, Some(inner)) => inner.downcast_ref::<Known>().map_or(Cause::Passing, |known| known.0),
        _ => Cause::Passing,
    }
}
