//! Durable batching and delivery.
//!
//! An [`Outbox`] is three actors. The outbox stores each item before it acknowledges it, the
//! batcher decides where batches end, and the courier offers each batch to the [`Destination`] of its
//! [`Lane`]. Delivery is in order and at least once, through any crash. A [`Batcher`] on its own
//! batches in memory.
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
mod event;
mod http;
mod lane;
mod offers;
mod outbox;
mod trim;
mod typed;
mod verdict;

pub use batch::Batch;
pub use batcher::{BatchError, Batched, Batcher, BatcherHandle};
pub use batching::{Batching, Cut};
pub use callboard_net::SetupError;
pub use callboard_store::queue::Closed;
pub use codec::{Codec, Encode, Json, Lines, MessagePack, Ndjson, Single};
pub use destination::{Destination, Origin, Transport};
pub use event::{Event, Size};
pub use http::{Http, Request, Response};
pub use lane::{Backlog, Lane};
pub use offers::{Offer, Offers, offers};
pub use outbox::{
    DeadLetter, LaneHandle, LaneState, LaneStatus, Letters, MAX_ITEM_BYTES, Outbox, OutboxError,
    OutboxHandle, OutboxStatus, PushAllError, PushError,
};
pub use trim::{Trim, TrimMode};
pub use typed::typed;
pub use verdict::{Answer, Verdict};
