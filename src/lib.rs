//! An actor system that Rust applications embed.

mod error;
mod manual;

#[cfg(feature = "delivery")]
pub use callboard_delivery as delivery;
pub use callboard_runtime::*;
#[cfg(feature = "store")]
pub use callboard_store as store;
pub use error::Error;

/// What most programs need: `use callboard::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "delivery")]
    pub use crate::delivery::{Batch, Batching, Http, Outbox, OutboxHandle};
    #[cfg(feature = "store")]
    pub use crate::store::Store;
    pub use crate::{
        Actor, ActorHandle, Backoff, Blocking, Child, Context, Error, Handle, Outcome, Placement,
        Reply, Restart, Restarts, ServiceHandle, Strategy, Supervisor, System, service,
    };
}
