//! Where batches go.

use std::sync::Arc;

use callboard_runtime::{BoxError, Listener};
use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;

use crate::{Answer, Batch};

/// Makes the transports that a lane's batches are offered to.
///
/// [`Http`](crate::Http) is one. So is any `Listener<Batch>` that is `Clone + Send`, such as the
/// closure `async |batch: Batch| Outcome::Done`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a destination",
    note = "use `Http::post(url)?`, or a closure `async move |batch: Batch| -> Outcome` that is `Clone + Send`; it may also give a `Result`"
)]
pub trait Destination: Send + 'static {
    /// What takes the batches. It stays on the courier's thread, so it need not be `Send`.
    type Transport: Transport;

    /// Called when the courier has no idle transport: at its start, for each further attempt in
    /// flight, and after a panic. For a declared lane, an error at the first start fails the start.
    fn open(&self, origin: Origin) -> Result<Self::Transport, BoxError>;
}

/// Where a lane's settings came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// They were part of the outbox when it was added to its supervisor.
    Declared,
    /// They came from the resolver or were set while running, so a stranger may have chosen the URL.
    Dynamic,
}

/// Makes one attempt at a time. Every `Listener<Batch>` is one.
#[allow(async_fn_in_trait)]
pub trait Transport: 'static {
    /// Offers `batch`. It has no deadline but the transport's own.
    async fn send(&mut self, batch: Batch) -> Answer;
}

impl<L: Listener<Batch>> Transport for L {
    async fn send(&mut self, batch: Batch) -> Answer {
        self.receive(batch).await.into()
    }
}

#[diagnostic::do_not_recommend]
impl<L: Listener<Batch> + Clone + Send> Destination for L {
    type Transport = Self;

    fn open(&self, _: Origin) -> Result<Self, BoxError> {
        Ok(self.clone())
    }
}

/// A destination of any type. The lock only spares it from having to be `Sync`.
pub(crate) type AnyDestination = Arc<Mutex<dyn Opens>>;

pub(crate) trait Opens: Send {
    fn open(&self, origin: Origin) -> Result<Box<dyn Sends>, BoxError>;
}

pub(crate) trait Sends {
    fn send(&mut self, batch: Batch) -> LocalBoxFuture<'_, Answer>;
}

impl<D: Destination> Opens for D {
    fn open(&self, origin: Origin) -> Result<Box<dyn Sends>, BoxError> {
        Ok(Box::new(Destination::open(self, origin)?))
    }
}

impl<T: Transport> Sends for T {
    fn send(&mut self, batch: Batch) -> LocalBoxFuture<'_, Answer> {
        Box::pin(Transport::send(self, batch))
    }
}
