//! Waiting from code that is not async.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

/// Turns any of Callboard's futures into a blocking call, for plain threads.
pub trait Blocking: IntoFuture + Sized {
    /// Blocks this thread until the operation is over. Timeouts apply as usual.
    ///
    /// In async code, use `.await`: blocking there holds up everything else on the thread. An
    /// actor may block if it has [its own thread](crate::Placement::Own).
    fn blocking(self) -> Self::Output {
        thread_local! {
            static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
        }
        // An enclosing tokio task cannot renew its budget while it is blocked here.
        let mut future = pin!(tokio::task::coop::unconstrained(self.into_future()));
        let waker = WAKER.try_with(Waker::clone);
        let waker = waker.unwrap_or_else(|_| Arc::new(Unpark(thread::current())).into());
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<F: IntoFuture> Blocking for F {}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
