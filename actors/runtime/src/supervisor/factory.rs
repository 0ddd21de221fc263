//! The kinds of function that build an actor.

use std::future::ready;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::{Actor, BoxError};

/// Builds an actor at each start, on the actor's thread.
///
/// This is any `FnMut() + Send` that gives an actor, a `Result` of one, or a future of either.
/// `Kind` only tells those four apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a function that builds an actor",
    note = "pass a closure such as `|| Stock::new()`, so that a restart can build a fresh value",
    note = "what it returns needs `#[service]` on an impl block, or an `impl Actor`"
)]
pub trait Factory<Kind>: Send + 'static {
    /// What it builds.
    type Actor: Actor;

    /// Builds one incarnation.
    fn build(&mut self) -> LocalBoxFuture<'static, Result<Self::Actor, BoxError>>;
}

pub enum Plain {}
pub enum Fallible {}
pub enum Async {}
pub enum AsyncFallible {}

impl<F, A> Factory<Plain> for F
where
    F: FnMut() -> A + Send + 'static,
    A: Actor,
{
    type Actor = A;

    fn build(&mut self) -> LocalBoxFuture<'static, Result<A, BoxError>> {
        Box::pin(ready(Ok(self())))
    }
}

impl<F, A, E> Factory<Fallible> for F
where
    F: FnMut() -> Result<A, E> + Send + 'static,
    A: Actor,
    E: Into<BoxError>,
{
    type Actor = A;

    fn build(&mut self) -> LocalBoxFuture<'static, Result<A, BoxError>> {
        Box::pin(ready(self().map_err(Into::into)))
    }
}

impl<F, Building, A> Factory<Async> for F
where
    F: FnMut() -> Building + Send + 'static,
    Building: Future<Output = A> + 'static,
    A: Actor,
{
    type Actor = A;

    fn build(&mut self) -> LocalBoxFuture<'static, Result<A, BoxError>> {
        Box::pin(self().map(Ok))
    }
}

impl<F, Building, A, E> Factory<AsyncFallible> for F
where
    F: FnMut() -> Building + Send + 'static,
    Building: Future<Output = Result<A, E>> + 'static,
    A: Actor,
    E: Into<BoxError> + 'static,
{
    type Actor = A;

    fn build(&mut self) -> LocalBoxFuture<'static, Result<A, BoxError>> {
        Box::pin(self().map_err(Into::into))
    }
}
