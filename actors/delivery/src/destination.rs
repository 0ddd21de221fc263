//! Where batches go.

use callboard_runtime::{BoxError, Listener};

use crate::Batch;

/// Makes the listener that an outbox's batches are offered to.
///
/// [`Http`](crate::Http) is one. So is any `Listener<Batch>` that is `Clone + Send`, such as the
/// closure `async |batch: Batch| Outcome::Done`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a destination",
    note = "use `Http::post(url)?`, or a closure `async move |batch: Batch| -> Outcome` that is `Clone + Send`"
)]
pub trait Destination: Send + 'static {
    /// What takes the batches. It stays on the courier's thread, so it need not be `Send`.
    type Listener: Listener<Batch>;

    /// Called each time the courier starts. An error at the first start fails the whole start.
    fn open(&self) -> Result<Self::Listener, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<L: Listener<Batch> + Clone + Send> Destination for L {
    type Listener = Self;

    fn open(&self) -> Result<Self, BoxError> {
        Ok(self.clone())
    }
}
