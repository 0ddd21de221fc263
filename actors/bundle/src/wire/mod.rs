//! Calls as bytes. `#[service(remote)]` implements these traits, and an endpoint uses them.
//!
//! An application needs nothing here unless it carries calls over a transport of its own.

mod answer;
mod arguments;
mod format;
mod method;
pub mod pack;
#[doc(hidden)]
pub mod probe;
mod shape;
mod text;

pub use answer::{Answer, Begun, Expecting, Receiver, Sent, Terms};
pub use arguments::Arguments;
use callboard_runtime::AnyMessage;
pub use format::{Encode, Format, Raw};
pub use method::{Argument, DeclaredRoute, Method, SchemaOf, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use shape::Classified;
pub use shape::{Items, Payload, Received, Shape, streams};

use crate::Problem;

/// A value that can go over a network, either way.
pub trait Portable: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Portable for T {}

/// A message that can be built from a method's name and encoded arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the message of a remote service",
    note = "write `#[service(remote)]`, or use `add`, which gives only a typed handle"
)]
pub trait Remote: AnyMessage + Sized {
    /// Describes the methods.
    fn methods() -> Vec<Method>;

    /// Decodes the arguments, and sends the message through `to`.
    fn receive(given: &Arguments<'_>, to: Receiver<'_, Self>) -> Result<Begun, Problem>;
}

/// A message that can be taken apart, to be sent to a service elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the message of a remote service",
    note = "write `#[service(remote)]`"
)]
pub trait Forward: AnyMessage + Sized {
    /// Gives `to` the method's name, its named arguments and the way back to the caller.
    fn forward(self, to: impl FnOnce(&str, &[(&str, &dyn Encode)], Expecting));
}
