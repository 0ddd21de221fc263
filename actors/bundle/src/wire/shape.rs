//! The forms that an answer takes: a value or a stream, perhaps inside a `Result`.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use callboard_runtime::{CallError, CallErrorKind, ExitReason, Fault};
use futures_util::stream::{BoxStream, StreamExt};

use super::{Encode, Format, Portable, Raw};
use crate::problem::USUAL_ERROR_STATUS;
use crate::{Problem, ProblemKind, ServiceError, Streaming};

/// The items of an answer that is a stream, whatever their type.
pub type Items = BoxStream<'static, Result<Box<dyn Encode + Send>, Problem>>;

/// What a remote service answered, in MessagePack whose depth has been checked.
pub enum Received<'a> {
    /// A value.
    Value(&'a [u8]),
    /// The service's own error.
    Error(&'a [u8]),
    /// A stream, and the path to name if an item cannot be read.
    Stream(BoxStream<'static, Result<Vec<u8>, CallError>>, Arc<str>),
}

/// A successful answer: a serde value, or a [`Streaming`] of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the answer of a remote service",
    note = "it needs serde's `Serialize` and `Deserialize`"
)]
pub trait Payload: Sized + Send + 'static {
    /// Whether it is a stream.
    const STREAMS: bool;

    /// Appends a value to `out`, or gives a stream's items.
    fn write(self, format: Format, out: &mut Vec<u8>) -> Result<Option<Items>, Problem>;

    /// The reverse, at the caller.
    fn read(received: Received<'_>) -> Result<Self, String>;
}

pub(super) fn unwritable(why: String) -> Problem {
    tracing::error!(why, "an answer could not be encoded");
    Problem::new(ProblemKind::Failed, "the call ran, but its answer could not be encoded")
}

#[diagnostic::do_not_recommend]
impl<T: Portable> Payload for T {
    const STREAMS: bool = false;

    #[inline]
    fn write(self, format: Format, out: &mut Vec<u8>) -> Result<Option<Items>, Problem> {
        self.encode(format, out).map(|()| None).map_err(unwritable)
    }

    #[inline]
    fn read(received: Received<'_>) -> Result<Self, String> {
        match received {
            Received::Value(bytes) => Raw::Pack(bytes).decode(),
            Received::Error(_) => Err("expected a value, got an error".into()),
            Received::Stream(..) => Err("expected a value, got a stream".into()),
        }
    }
}

impl<T: Portable> Payload for Streaming<T> {
    const STREAMS: bool = true;

    fn write(self, _: Format, _: &mut Vec<u8>) -> Result<Option<Items>, Problem> {
        let items = AssertUnwindSafe(self).catch_unwind().map(|item| match item {
            Ok(item) => Ok(Box::new(item?) as _),
            Err(panic) => Err(Problem::of_panic(&ExitReason::panicked(panic))),
        });
        Ok(Some(items.boxed()))
    }

    fn read(received: Received<'_>) -> Result<Self, String> {
        let Received::Stream(items, path) = received else {
            return Err("expected a stream".into());
        };
        let decode = move |item: Result<Vec<u8>, CallError>| {
            Raw::Pack(&item?).decode().map_err(|why| unreadable(path.clone(), why))
        };
        Ok(Self::fallible(items.map(decode)))
    }
}

pub(super) fn unreadable(path: Arc<str>, why: String) -> CallError {
    CallError::new(path, CallErrorKind::Unreadable).because(Fault::new(502, why))
}

/// How an answer of type `T` is split into success and error.
pub trait Shape<T>: Copy + Send + Unpin + 'static {
    /// What a success holds.
    type Success: Payload;

    /// Gives the success, or the error as a problem whose data is in `format`.
    fn split(answer: T, format: Format) -> Result<Self::Success, Problem>;

    /// The reverse, at the caller.
    fn read(received: Received<'_>) -> Result<T, String>;
}

/// Whether an answer of this shape is a stream.
pub fn streams<T>(shape: impl Shape<T>) -> bool {
    fn of<T, S: Shape<T>>(_: S) -> bool {
        S::Success::STREAMS
    }
    of(shape)
}

/// Not a `Result`.
#[derive(Clone, Copy)]
pub struct Plain;

/// A `Result` whose error says nothing about itself.
#[derive(Clone, Copy)]
pub struct Fallible;

/// A `Result` whose error is a [`ServiceError`].
#[derive(Clone, Copy)]
pub struct Classified;

impl<T: Payload> Shape<T> for Plain {
    type Success = T;

    fn split(answer: T, _: Format) -> Result<T, Problem> {
        Ok(answer)
    }

    fn read(received: Received<'_>) -> Result<T, String> {
        T::read(received)
    }
}

impl<T: Payload, E: Portable> Shape<Result<T, E>> for Fallible {
    type Success = T;

    fn split(answer: Result<T, E>, format: Format) -> Result<T, Problem> {
        let message = "the service answered with an error";
        answer.map_err(|error| of_service(&error, USUAL_ERROR_STATUS, message.into(), format))
    }

    fn read(received: Received<'_>) -> Result<Result<T, E>, String> {
        match received {
            Received::Error(bytes) => Raw::Pack(bytes).decode().map(Err),
            success => T::read(success).map(Ok),
        }
    }
}

impl<T: Payload, E: Portable + ServiceError> Shape<Result<T, E>> for Classified {
    type Success = T;

    fn split(answer: Result<T, E>, format: Format) -> Result<T, Problem> {
        answer.map_err(|error| of_service(&error, error.status(), error.to_string(), format))
    }

    fn read(received: Received<'_>) -> Result<Result<T, E>, String> {
        Fallible::read(received)
    }
}

fn of_service(error: &dyn Encode, status: u16, message: String, format: Format) -> Problem {
    let (problem, mut bytes) = (Problem::new(ProblemKind::Service, message), Vec::new());
    match error.encode(format, &mut bytes) {
        Ok(()) => Problem { encoded_error: Some(bytes), ..problem.with_status(status) },
        Err(why) => unwritable(why),
    }
}
