//! The application's say in each turn.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::BoxError;

use crate::SpaceHandle;

/// What a trigger is told at each turn.
#[derive(Debug)]
#[non_exhaustive]
pub struct Turn<S> {
    /// The container's own template for this turn.
    pub template: S,
    /// The container's partitions.
    pub local: SpaceHandle,
    /// All partitions.
    pub cluster: SpaceHandle,
}

/// What a trigger makes of a turn. An `Option` converts into it, with `None` for [`Self::Wait`].
#[derive(Debug)]
pub enum Triggered<S> {
    /// Receive by this. If that finds nothing, the next turn comes with the next change.
    Receive(S),
    /// Receive nothing. The next turn comes with any change since this one began, or after 10 s.
    Wait,
    /// The same, but after this long at the latest.
    WaitFor(Duration),
}

impl<S> From<Option<S>> for Triggered<S> {
    fn from(selection: Option<S>) -> Self {
        selection.map_or(Self::Wait, Self::Receive)
    }
}

/// An async closure from a [`Turn`] to a `Result` of a [`Triggered`] or an `Option`. It should not
/// itself wait for entries. An error is reported, and the next turn comes after a backoff.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a trigger",
    note = "use a closure `async move |turn: Turn<{S}>| -> Result<Triggered<{S}>, BoxError>` that is `Send + Sync`"
)]
pub trait Trigger<S>: Send + Sync + 'static {
    /// Decides one turn.
    fn decide(&self, turn: Turn<S>) -> impl Future<Output = Result<Triggered<S>, BoxError>>;
}

impl<S, T: Into<Triggered<S>>, F> Trigger<S> for F
where
    F: AsyncFn(Turn<S>) -> Result<T, BoxError> + Send + Sync + 'static,
{
    async fn decide(&self, turn: Turn<S>) -> Result<Triggered<S>, BoxError> {
        self(turn).await.map(Into::into)
    }
}

type Deciding<S> = Pin<Box<dyn Future<Output = Result<Triggered<S>, BoxError>>>>;
pub(super) type AnyTrigger<S> = Box<dyn Fn(Turn<S>) -> Deciding<S> + Send + Sync>;

pub(super) fn erase<S: 'static>(trigger: impl Trigger<S>) -> AnyTrigger<S> {
    let trigger = Arc::new(trigger);
    Box::new(move |turn| {
        let trigger = trigger.clone();
        Box::pin(async move { trigger.decide(turn).await })
    })
}
