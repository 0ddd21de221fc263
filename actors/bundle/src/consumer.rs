//! A service that takes calls without knowing their methods ahead.

use std::any::Any;

use callboard_runtime::{Actor, AnyMessage, AnyReply, Context, Fault, Handle, Reply};
use serde_json::Value;

use crate::Problem;
use crate::wire::probe::ANYTHING;
use crate::wire::{Argument, Arguments, Begun, Classified, Method, Receiver, Remote};

/// One call to a [consumer](crate::Service::consumer). Its metadata is
/// [`Metadata::current`](callboard_runtime::Metadata::current).
#[derive(Debug)]
pub struct RawCall {
    /// The method that was asked for.
    pub method: String,
    /// The arguments as they were given, or `Null` if there were none.
    pub arguments: Value,
    /// The way back, which can be kept or passed on.
    pub reply: Reply<Result<Value, Fault>>,
}

impl AnyMessage for RawCall {
    fn method(&self) -> &str {
        &self.method
    }

    fn argument(&mut self, name: &str) -> Option<&mut dyn Any> {
        Some(self.arguments.get_mut(name)?)
    }

    fn reply(&mut self) -> &mut dyn AnyReply {
        &mut self.reply
    }
}

impl Remote for RawCall {
    fn methods() -> Vec<Method> {
        let arguments = vec![Argument::new::<Option<Value>>("arguments", ANYTHING)];
        let docs = "Takes a call of any method.";
        vec![Method {
            name: Method::ANY,
            docs,
            arguments,
            answer: ANYTHING,
            streams: false,
            routes: &[],
        }]
    }

    fn receive(given: &Arguments<'_>, to: Receiver<'_, Self>) -> Result<Begun, Problem> {
        let arguments = given.take::<Option<Value>>(0)?.unwrap_or_default();
        to.call(Classified, |reply| Self { method: given.method().into(), arguments, reply })
    }
}

pub(crate) struct Consuming<F>(pub F);

impl<F: AsyncFnMut(RawCall) + 'static> Actor for Consuming<F> {
    type Message = RawCall;
    type Handle = Handle<RawCall>;

    async fn handle(&mut self, call: RawCall, _: &mut Context<Self>) {
        self.0(call).await;
    }
}
