//! The trait that every actor implements.

use std::time::Duration;

use crate::{ActorHandle, BoxError, Context, Direct, Inquiry, Report};

/// State that handles one message at a time. [`service`](crate::service) implements this for you.
///
/// An actor is built on its own thread by its factory, and stays there unless it is
/// [direct](Self::DIRECT), so neither it nor its futures need be `Send`. A panic in any method here,
/// or in its destructor, is a failure: the supervisor builds a fresh value, which carries on with
/// the same mailbox.
///
/// Only [`handle`](Self::handle) is required.
#[allow(async_fn_in_trait, unused_variables)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an actor",
    note = "put `#[service]` on one impl block of `{Self}`, which may be its impl of a service trait"
)]
pub trait Actor: Sized + 'static {
    /// The protocol: everything that can be sent to this actor.
    type Message: Send + 'static;

    /// What its users hold: [`Handle<Self::Message>`](crate::Handle), or a wrapper around that.
    type Handle: ActorHandle<Message = Self::Message>;

    /// How long the mailbox must stay empty before [`idle`](Self::idle) runs. `None` is never.
    const IDLE_AFTER: Option<Duration> = None;

    /// Lets callers run some handlers on their own threads while the actor is idle, as
    /// `#[service(direct)]` does. Such a call is in no batch, and does not put off [`idle`](Self::idle).
    const DIRECT: Option<Direct<Self>> = None;

    /// Handles one message. No other handler or hook of this actor runs until it returns.
    async fn handle(&mut self, message: Self::Message, cx: &mut Context<Self>);

    /// Does what [`handle`](Self::handle) would if that needs no `await`, and otherwise gives the
    /// message back for it. This only saves a few nanoseconds a message, and `#[service]` writes it.
    fn handle_plain(
        &mut self,
        message: Self::Message,
        cx: &mut Context<Self>,
    ) -> Option<Self::Message> {
        Some(message)
    }

    /// Runs before the first message of each incarnation. An error fails the start.
    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Runs before a batch: messages handled back to back, up to
    /// [`Child::batch_size`](crate::Child::batch_size).
    async fn batch_started(&mut self, cx: &mut Context<Self>) {}

    /// Runs after a batch that reached its size with more messages waiting.
    async fn batch_limit(&mut self, cx: &mut Context<Self>) {}

    /// Runs after a batch that left the mailbox empty.
    async fn emptied(&mut self, cx: &mut Context<Self>) {}

    /// Runs once each time no message has come for [`IDLE_AFTER`](Self::IDLE_AFTER), or for the
    /// time given to [`Context::idle_after`].
    async fn idle(&mut self, cx: &mut Context<Self>) {}

    /// Runs at an orderly stop, after the last message. Timers and streams are over; work from
    /// [`Context::spawn`] is waited for next, so cancel here what should not be.
    async fn stopping(&mut self, cx: &mut Context<Self>) {}

    /// Runs last at an orderly stop, when all background work has finished.
    async fn stopped(&mut self, cx: &mut Context<Self>) {}

    /// The actor's own figures and actions, for [`Inspect::report`](crate::Inspect::report).
    fn report(&self) -> Report {
        Report::default()
    }

    /// Carries out an action that [`report`](Self::report) offers.
    async fn act(&mut self, action: &str, cx: &mut Context<Self>) -> Result<(), BoxError> {
        Err(format!("the action {action:?} is not implemented").into())
    }

    /// Answers, now or later, for a [list](Report::list) or an
    /// [action with arguments](Report::action_with) that [`report`](Self::report) offers.
    async fn inquired(&mut self, inquiry: Inquiry, cx: &mut Context<Self>) {
        let missing = format!("{:?} is not implemented", inquiry.name);
        inquiry.answer(Err(missing.into()));
    }
}
