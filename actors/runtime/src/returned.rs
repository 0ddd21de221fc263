//! Lets the code that `#[service]` writes find the error in an answer of any type.
//!
//! `Returned(&answer).error()` resolves to the first of these three methods that fits the type, so
//! it sees through aliases, and costs nothing for an answer that is no `Result`.

use std::fmt::Debug;

/// What a method returned.
pub struct Returned<'a, T>(pub &'a T);

impl<'a, T, E: Debug> Returned<'a, Result<T, E>> {
    /// The `Err`, if it is one.
    #[inline]
    pub fn error(self) -> Option<&'a dyn Debug> {
        self.0.as_ref().err().map(|error| error as _)
    }
}

/// For an error that cannot be shown.
pub trait Opaque {
    /// A stand-in for the `Err`, if it is one.
    fn error(self) -> Option<&'static dyn Debug>;
}

impl<T, E> Opaque for Returned<'_, Result<T, E>> {
    #[inline]
    fn error(self) -> Option<&'static dyn Debug> {
        self.0.is_err().then_some(&"an error that has no `Debug`")
    }
}

/// For any other answer.
pub trait Plain {
    /// There is none.
    #[inline]
    fn error(&self) -> Option<&'static dyn Debug> {
        None
    }
}

impl<T> Plain for Returned<'_, T> {}
