//! The space: typed entries that workers match by template and take under a lease.
//!
//! A [`Space`] holds [`Entry`] values, in memory or on a store. A [`Template`] picks some, and taking
//! them gives a [`Lease`]. A [`Container`] does that in a loop for a listener.
//!
//! ```
//! use callboard_runtime::{Blocking, Supervisor};
//! use callboard_space::{Entry, Space};
//!
//! #[derive(Entry, serde::Serialize, serde::Deserialize)]
//! # #[entry(crate = callboard_space)]
//! struct Order {
//!     #[entry(id)]
//!     number: u32,
//!     #[entry(index)]
//!     priority: u8,
//! }
//!
//! let mut app = Supervisor::new("shop");
//! let space = app.child("space", Space::in_memory());
//! let system = app.start().blocking()?;
//!
//! space.write_all([Order { number: 1, priority: 2 }, Order { number: 2, priority: 9 }]).blocking()?;
//! let order = space.take(Order::any().highest_first("priority")).blocking()?.unwrap();
//! assert_eq!(order.number, 2);
//! order.complete().blocking()?;
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod condition;
mod container;
mod embedded;
pub mod engine;
mod entry;
mod error;
mod finding;
mod handle;
mod holder;
mod lease;
mod names;
mod selection;
mod template;
mod transfer;
mod value;

pub use callboard_macros::{Entry, Field};
pub use container::{
    Container, ContainerHandle, ContainerStatus, Job, Run, Trigger, Triggered, Turn, Work,
};
pub use embedded::Space;
pub use engine::{SpaceStatus, Terms, partition_of};
pub use entry::{Column, Entry, Keys, MAX_ENTRY_BYTES, Write};
pub use error::SpaceError;
pub use handle::{DeadEntry, SpaceHandle};
pub use lease::Lease;
pub use selection::{Entries, Many, Selection};
pub use template::Template;
pub use value::{Field, Kind, Value};
