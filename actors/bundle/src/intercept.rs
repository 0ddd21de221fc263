//! Code that runs around every call to a bundle's services, by handle or by name.
//!
//! Implement [`Interceptor`], or make one from a closure with a function of this module.

use std::any::Any;
use std::time::Duration;

use callboard_runtime::{AnyMessage, CallErrorKind, Fault, Metadata};

/// Five points around a call, in the order they are reached. At each point, the bundle's
/// interceptors run in the order they were added, and then the service's.
///
/// An `Err` is a veto: the call does not run, and its caller gets the [`Fault`]. A panic before the
/// call is a veto with status 500. No point may block.
#[allow(unused_variables)]
pub trait Interceptor: Send + Sync + 'static {
    /// Runs on the caller's thread, before the call takes a place in the mailbox.
    fn before_send(&self, call: &mut Invocation<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Runs on the service's thread when the call's turn has come.
    fn before_call(&self, call: &mut Invocation<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// The place to change [arguments](Invocation::argument).
    fn transform(&self, call: &mut Invocation<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Sees the arguments as the service will.
    fn after_transform(&self, call: &mut Invocation<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Runs once for each call that reached its turn, just before its caller hears how it ended.
    fn after_call(&self, call: &Completion<'_>) {}
}

/// A call that has yet to run.
#[non_exhaustive]
pub struct Invocation<'a> {
    /// The service's name, whichever alias was used.
    pub service: &'a str,
    /// The request's metadata. Changes reach later interceptors and the service.
    pub metadata: &'a mut Metadata,
    pub(crate) message: &'a mut dyn AnyMessage,
}

impl Invocation<'_> {
    /// The method's name.
    pub fn method(&self) -> &str {
        self.message.method()
    }

    /// The argument called `name`, if the method has one and it is a `T`.
    pub fn argument<T: Any>(&mut self, name: &str) -> Option<&mut T> {
        self.message.argument(name)?.downcast_mut()
    }

    /// The whole message, if it is an `M`, such as `StockMessage`.
    pub fn message<M: AnyMessage>(&mut self) -> Option<&mut M> {
        (&mut *self.message as &mut dyn Any).downcast_mut()
    }
}

/// A call that has ended.
#[non_exhaustive]
pub struct Completion<'a> {
    /// The service's name.
    pub service: &'a str,
    /// The method's name.
    pub method: &'a str,
    /// The metadata, as the service saw it.
    pub metadata: &'a Metadata,
    /// The time from its turn to its answer.
    pub took: Duration,
    /// The answer, to downcast to the method's return type, or why there is none.
    pub outcome: Result<&'a dyn Any, CallErrorKind>,
}

macro_rules! from_closures {
    ($($point:ident),*) => {$(
        #[doc = concat!("An interceptor that runs `check` at [`Interceptor::", stringify!($point), "`].")]
        pub fn $point(
            check: impl Fn(&mut Invocation<'_>) -> Result<(), Fault> + Send + Sync + 'static,
        ) -> impl Interceptor {
            struct At<F>(F);

            impl<F> Interceptor for At<F>
            where
                F: Fn(&mut Invocation<'_>) -> Result<(), Fault> + Send + Sync + 'static,
            {
                fn $point(&self, call: &mut Invocation<'_>) -> Result<(), Fault> {
                    self.0(call)
                }
            }

            At(check)
        }
    )*};
}

from_closures!(before_send, before_call, transform, after_transform);

/// An interceptor that runs `watch` at [`Interceptor::after_call`].
pub fn after_call(watch: impl Fn(&Completion<'_>) + Send + Sync + 'static) -> impl Interceptor {
    struct After<F>(F);

    impl<F: Fn(&Completion<'_>) + Send + Sync + 'static> Interceptor for After<F> {
        fn after_call(&self, call: &Completion<'_>) {
            self.0(call);
        }
    }

    After(watch)
}
