//! Calling the application's listener, whatever it does.

use std::cell::RefCell;
use std::rc::Rc;

use callboard_runtime::{Listener, Outcome, catch_panic};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::Fired;

/// Starts one call. A panic in it comes out as [`Outcome::Retry`].
pub(crate) type Caller<T> = Box<dyn Fn(Vec<Fired<T>>) -> LocalBoxFuture<'static, Outcome>>;

/// Calls clones of `listener`, with the work that `wrap` makes of some alarms.
///
/// A clone serves one call after another, so it keeps its state unless calls overlap or it panics.
pub(crate) fn caller<T: 'static, W: 'static>(
    listener: impl Listener<W> + Clone,
    wrap: fn(Vec<Fired<T>>) -> W,
) -> Caller<T> {
    let shared = Rc::new((listener, RefCell::new(Vec::new())));
    Box::new(move |alarms| {
        let shared = shared.clone();
        let call = async move {
            let (original, idle) = &*shared;
            let spare = idle.borrow_mut().pop();
            let mut listener = spare.unwrap_or_else(|| original.clone());
            let outcome = listener.receive(wrap(alarms)).await;
            idle.borrow_mut().push(listener);
            outcome
        };
        let failed = |panic| Outcome::Retry(format!("the listener {panic}"));
        Box::pin(catch_panic(call).map(move |ended| ended.unwrap_or_else(failed)))
    })
}
