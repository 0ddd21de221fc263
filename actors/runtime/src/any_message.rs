//! Looking into a service's message without knowing its type.

use std::any::Any;

use crate::mailbox::Dropped;
use crate::{CallError, CallErrorKind, Reply};

/// A call of some method. [`service`](crate::service) implements this for its message enum.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the message of a service",
    note = "put `#[service]` on the actor's impl block, or implement `AnyMessage` by hand"
)]
pub trait AnyMessage: Any + Send {
    /// The method's name.
    fn method(&self) -> &str;

    /// The argument called `name`.
    fn argument(&mut self, name: &str) -> Option<&mut dyn Any>;

    /// The way back to the caller.
    fn reply(&mut self) -> &mut dyn AnyReply;
}

/// Hears how a call ended: with its answer, or without one.
pub type AnswerWatcher = Box<dyn FnOnce(Result<&dyn Any, CallErrorKind>) + Send>;

/// A [`Reply`] of any type.
pub trait AnyReply {
    /// Gives the caller `error`. It returns `false` if the message is one-way, so nobody hears.
    #[must_use = "a one-way message that nobody hears of must be logged or counted"]
    fn fail(&mut self, error: CallError) -> bool;

    /// Has `watcher` run just before the answer goes to the caller, on the thread that gives it.
    /// It must not panic, since it also runs when a panic drops the reply.
    fn watch(&mut self, watcher: AnswerWatcher);

    /// Whether nobody ever waited for an answer.
    fn is_one_way(&self) -> bool;
}

impl<T: 'static> AnyReply for Reply<T> {
    fn fail(&mut self, error: CallError) -> bool {
        let heard = !self.is_one_way();
        std::mem::replace(self, Self::none()).fail(error);
        heard
    }

    fn watch(&mut self, watcher: AnswerWatcher) {
        self.add_watcher(|outcome| {
            watcher(match outcome {
                Ok(answer) => Ok(answer),
                Err(Dropped::InPanic) => Err(CallErrorKind::Panicked),
                Err(Dropped::Calmly) => Err(CallErrorKind::Unanswered),
                Err(Dropped::Failed(error)) => Err(error.kind),
            });
        });
    }

    fn is_one_way(&self) -> bool {
        Self::is_one_way(self)
    }
}
