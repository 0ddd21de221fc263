//! An actor system that Rust applications embed.

mod error;
mod manual;

pub use callboard_runtime::*;
pub use error::Error;

/// What most programs need: `use callboard::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Actor, ActorHandle, Backoff, Blocking, Child, Context, Error, Handle, Outcome, Placement,
        Reply, Restart, Restarts, ServiceHandle, Strategy, Supervisor, System, service,
    };
}
