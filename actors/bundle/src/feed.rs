//! Handing a component's work to a service.

use callboard_runtime::{ActorHandle, Call, IntoOutcome, Listener, Outcome};

/// A [`Listener`] that calls one method of a service, a pool or a remote service.
#[derive(Clone)]
pub struct Feed<H, F> {
    handle: H,
    method: F,
}

/// A listener that gives each piece of work to `method`: `feed(stock, StockHandle::restock)`.
///
/// A call that gets no answer asks for a retry, so the method may see the same work twice.
pub fn feed<H, F, Work, Answer>(handle: H, method: F) -> Feed<H, F>
where
    H: ActorHandle,
    F: for<'a> Fn(&'a H, Work) -> Call<'a, H::Message, Answer>,
{
    Feed { handle, method }
}

impl<H, F, Work, Answer: IntoOutcome> Listener<Work> for Feed<H, F>
where
    H: ActorHandle,
    F: for<'a> Fn(&'a H, Work) -> Call<'a, H::Message, Answer> + 'static,
{
    async fn receive(&mut self, work: Work) -> Outcome {
        (self.method)(&self.handle, work).await.into_outcome()
    }
}
