//! Durable batching and delivery.
//!
//! An [`Outbox`] is three actors. The outbox stores each item before it acknowledges it, the
//! batcher decides where batches end, and the courier offers each batch to a [`Destination`] until
//! it is taken. Delivery is in order and at least once, through any crash.
//!
//! ```
//! use callboard_delivery::{Batch, Batching, Outbox};
//! use callboard_runtime::{Blocking, Outcome, Supervisor};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("clicks.redb");
//! let (collector, received) = std::sync::mpsc::channel();
//! let collect = async move |batch: Batch| match collector.send(batch.body()) {
//!     Ok(()) => Outcome::Done,
//!     Err(error) => Outcome::Retry(error.to_string()),
//! };
//!
//! let mut app = Supervisor::new("shop");
//! let clicks = app.child("clicks", Outbox::at(path).batch(Batching::up_to(2)).deliver_to(collect));
//! let system = app.start().blocking()?;
//!
//! clicks.push_all(["home", "basket"]).blocking()?; // on disk now
//! assert_eq!(received.recv()?, br#"["home","basket"]"#);
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod batch;
mod batcher;
mod batching;
mod codec;
mod courier;
mod destination;
mod http;
mod outbox;

pub use batch::Batch;
pub use batching::Batching;
pub use callboard_net::SetupError;
pub use callboard_store::queue::Closed;
pub use codec::{Codec, Encode, Json, Lines, MessagePack, Ndjson};
pub use destination::Destination;
pub use http::Http;
pub use outbox::{
    MAX_ITEM_BYTES, Outbox, OutboxError, OutboxHandle, OutboxStatus, PushAllError, PushError,
};
